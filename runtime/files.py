"""Writes files so that a reader, or a crash, finds either the old contents or the new."""

import os
import secrets
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fusec.errors import FusecError

_DESCRIPTORS = Path("/proc/self/fd")


def as_path(path: object, role: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FusecError(f"{role} must be a path, not {type(path).__name__}")
    text = os.fsdecode(path)  # pyright: ignore[reportUnknownArgumentType]
    with suppress(UnicodeEncodeError):
        if text and b"\0" not in os.fsencode(text):
            return Path(text)
    raise FusecError(f"{role} must be a path, not {text!r}")


@contextmanager
def replacing(path: Path) -> Generator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is complete."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must stay what it is
            with path.open("wb") as file:
                yield file
            return
        destination = Path(os.path.realpath(path))
        draft = destination.with_name(f".fusec-{secrets.token_hex(8)}.tmp")
        try:
            with _drafting(draft) as file:
                _keep_permissions(destination, file.fileno())
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
        _flush_folder(destination.parent)
    except OSError as error:
        raise FusecError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _drafting(draft: Path) -> Generator[BinaryIO]:
    """Where the system can, it gets its name last, so that a killed process leaves nothing."""
    nameless = None
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):  # not on this file system
            nameless = os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    with draft.open("xb") if nameless is None else open(nameless, "wb") as file:
        yield file
        if nameless is not None:
            # Python follows the link only if it is given a folder, which the full path overrides.
            os.link(_DESCRIPTORS / str(nameless), draft, src_dir_fd=nameless)


def _keep_permissions(old: Path, new: int) -> None:
    """As far as this user may, and the file system has them."""
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(new, owner, group)
    with suppress(OSError):
        os.fchmod(new, status.st_mode & 0o777)


def _flush_folder(folder: Path) -> None:
    """So that the new name outlasts a power cut. Some folders cannot be opened or flushed."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
