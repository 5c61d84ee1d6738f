"""The files that a compilation reads, each as it was just before it was first read."""

import mmap
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.parallel import mapped

_PIECE = 1 << 20


class _Stamp(NamedTuple):
    """It can show that a file has changed, and never stands in for its contents."""

    inode: tuple[int, int]
    written: tuple[int, int]
    touched_ns: int


class _State(NamedTuple):
    stamp: _Stamp | None
    """None for a missing file."""
    places: tuple[str, ...]
    """Where links lead the file and its folder. Imports and external data depend on both."""
    digest: bytes | None


class Snapshot:
    """A pickled one takes along the contents of the files that are mapped, and needs no disk."""

    def __init__(self, *, hashed: bool = False) -> None:
        self.is_hashed = hashed
        self._states: dict[Path, _State] = {}
        self._contents: dict[Path, mmap.mmap | bytes] = {}
        self._is_detached = False

    @property
    def paths(self) -> list[Path]:
        return list(self._states)

    def copy(self) -> "Snapshot":
        other = Snapshot(hashed=self.is_hashed)
        other._states, other._contents = dict(self._states), dict(self._contents)
        return other

    def note(self, path: Path) -> None:
        """For a file that is about to be read by its path."""
        if path not in self._states:
            self._states[path] = _state(path, self.is_hashed)

    def holds(self, path: Path) -> bool:
        return path in self._contents

    def map(self, path: Path) -> Array:
        """A mapping costs no memory, and outlives the file's name."""
        if not self.holds(path):
            self.note(path)
            try:
                with path.open("rb") as file:
                    if os.fstat(file.fileno()).st_size:
                        self._contents[path] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                    else:  # an empty file, or a pipe
                        self._contents[path] = file.read()
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", error)
                raise FusecError(f"cannot read {path}: {reason}") from error
        contents = self._contents[path]
        return np.ndarray(len(contents), np.uint8, contents)

    @contextmanager
    def reading(self, path: Path) -> Generator[memoryview]:
        """What `map` gives, to copy from. It leaves none of the mapping's pages resident."""
        yield self.map(path).data
        if isinstance(contents := self._contents[path], mmap.mmap):
            with suppress(OSError):
                contents.madvise(mmap.MADV_DONTNEED)

    def read(self, path: Path) -> bytes:
        with self.reading(path) as contents:
            return bytes(contents)

    def identity(self) -> list[tuple[Path, tuple[str, ...], bytes | None]] | None:
        """None if some file's contents are unknown, as a pipe's are."""
        states = list(self._states.items())
        if not self.is_hashed or any(x.stamp and x.digest is None for _, x in states):
            return None
        return [(path, state.places, state.digest) for path, state in states]

    def is_current(self) -> bool:
        """Whether all that was read so far is what `identity` says.

        Digests show a write within one tick of the clock, and stamps one that was undone.
        """
        return self._is_detached or all(
            _state(path, self.is_hashed) == state for path, state in list(self._states.items())
        )

    def check_unchanged(self) -> None:
        """A file that is written over shows through its mapping. One that is replaced does not."""
        for path, contents in list(self._contents.items()):
            if isinstance(contents, mmap.mmap) and _is_written_over(self._states[path], contents):
                raise FusecError(f"{path} has changed since the model was read; compile it again")

    def __getstate__(self) -> dict[str, Any]:
        self.check_unchanged()
        contents = {path: self.read(path) for path in list(self._contents)}
        return vars(self) | {"_contents": contents, "_is_detached": True}


def _is_written_over(state: _State, contents: mmap.mmap) -> bool:
    if state.stamp is None or contents.size() != len(contents):
        return True
    now = _stamp(Path(state.places[0]))
    if now == state.stamp:
        return False
    if state.digest is not None:
        return _digest(len(contents), lambda at: contents[at : at + _PIECE]) != state.digest
    return now is not None and now.inode == state.stamp.inode and now.written != state.stamp.written


def _state(path: Path, hashed: bool) -> _State:
    if (stamp := _stamp(path)) is None:
        return _State(None, (), None)
    digest = None
    if hashed and path.is_file():
        with suppress(OSError), path.open("rb", buffering=0) as file:
            digest = _digest(os.fstat(file.fileno()).st_size, partial(_read_piece, file.fileno()))
    return _State(stamp, (os.path.realpath(path), os.path.realpath(path.parent)), digest)


def _digest(size: int, piece_at: Callable[[int], bytes]) -> bytes:
    """Of the digests of the pieces, which threads share."""
    digests = mapped(lambda start: sha256(piece_at(start)).digest(), range(0, size or 1, _PIECE))
    return sha256(b"".join(digests)).digest()


def _read_piece(descriptor: int, start: int) -> bytes:
    piece = b""
    while more := os.pread(descriptor, _PIECE - len(piece), start + len(piece)):
        piece += more
    return piece


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    inode = status.st_dev, status.st_ino
    return _Stamp(inode, (status.st_size, status.st_mtime_ns), status.st_ctime_ns)
