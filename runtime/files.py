"""Writes files so that a reader, or a crash, finds either the old contents or the new."""

import os
import secrets
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fusec.errors import FusecError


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
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FusecError(f"cannot write {path}: {error.strerror}") from None
