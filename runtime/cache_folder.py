"""The cache's folder: which files are its entries, how they get there, and which make room."""

import fcntl
import grp
import os
import pwd
import re
import stat
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SECTIONS = {
    "plans": "compiled models",
    "sources": "what each model reads and needs",
    "opencl": "drivers' binaries",
    "vulkan": "SPIR-V that glslang built",
    "cuda": "kernels that NVRTC built",
    "tuning": "measured schedules",
}
_DEAREST = "tuning"
"""Small, and slow to make again, so it is evicted last."""

_SUFFIX = ".fusec"
_ENTRY = re.compile(rf"(?:(?P<title>.+)-)?[0-9a-f]{{64}}{re.escape(_SUFFIX)}")
"""The folder may also hold a user's own files."""
_BARE_BINARY = re.compile("opencl/[0-9a-f]{64}")
"""As earlier releases named them. They are not read, but they count, and are deleted."""
_BLOCK = 4096
"""What even the smallest file takes of a disk."""
_REFILL = 0.9
"""Eviction leaves a tenth of the room free, so that one scan serves many stores."""
_PATIENCE_SECONDS = 10
"""With a lock, whose holder may have been suspended."""


class Entry(NamedTuple):
    path: Path
    section: str
    title: str | None
    size: int
    used_ns: int


@dataclass(frozen=True)
class CacheFolder:
    """Processes share it. An entry appears by a rename, so readers take no lock."""

    root: Path
    bound: int

    @property
    def _office(self) -> Path:
        """Holds the locks, the running total and the drafts."""
        return self.root / ".fusec"

    def path_of(self, section: str, name: str) -> Path:
        """A name is 64 hexadecimal digits, perhaps after a title and a dash."""
        assert section in SECTIONS, f"the section '{section}' would never be evicted"
        return self.root / section / (name + _SUFFIX)

    def distrust(self) -> str | None:
        """Why it must not be used: whoever can write to it can have us run their code."""
        for path in (self.root, self._office, *(self.root / each for each in SECTIONS)):
            with suppress(OSError):
                status = path.stat()
                if status.st_uid not in (0, os.geteuid()):
                    problem = f"{path} belongs to another user;"
                elif path.is_dir() and _lets_others_write(status):
                    problem = f"others can write to {path}; run `chmod go-w` on it, or"
                else:
                    continue
                return f"fusec's cache is not used, because {problem} set FUSEC_CACHE_DIR"
        return None

    def entries(self) -> Iterator[Entry]:
        for section in SECTIONS:
            for path in _files_in(self.root / section):
                match = _ENTRY.fullmatch(path.name)
                if match or _BARE_BINARY.fullmatch(f"{section}/{path.name}"):
                    with suppress(FileNotFoundError):
                        status, title = path.lstat(), match["title"] if match else None
                        size = _on_disk(status.st_size)
                        yield Entry(path, section, title, size, status.st_mtime_ns)

    @contextmanager
    def draft(self) -> Generator[Path]:
        """Where to write an entry, for `admit`."""
        drafts = self._office / "drafts"
        for each in (self.root, self._office, drafts):
            each.mkdir(0o700, parents=True, exist_ok=True)
        self.sweep()
        with _locked(self._office / "writers", fcntl.LOCK_SH):
            path = drafts / os.urandom(8).hex()
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def sweep(self) -> None:
        """Deletes the drafts of killed writers, unless any writer is at work."""
        with suppress(OSError), _locked(self._office / "writers", fcntl.LOCK_EX, patience=0):
            for path in _files_in(self._office / "drafts"):
                path.unlink()

    def admit(self, draft: Path, section: str, name: str) -> None:
        """The total may count too much, as after a kill, which only brings the next scan nearer."""
        size, path = _on_disk(draft.stat().st_size), self.path_of(section, name)
        if size > self.bound:
            return
        path.parent.mkdir(0o700, exist_ok=True)
        draft.chmod(0o600)
        mark_used(draft)
        with _locked(self._office / "total", fcntl.LOCK_EX) as ledger:
            recorded = os.pread(ledger, 20, 0)
            if recorded.isdigit() and int(recorded) + size <= self.bound:
                total = int(recorded)
            else:
                total = self._evict(room=self.bound - size)
            os.pwrite(ledger, b"%020d" % (total + size), 0)
            draft.replace(path)

    def _evict(self, room: int) -> int:
        """Returns the size of what stays."""
        entries = sorted(self.entries(), key=lambda x: (x.section == _DEAREST, x.used_ns))
        total = sum(entry.size for entry in entries)
        for entry in entries:
            if total <= room * _REFILL:
                break
            entry.path.unlink(missing_ok=True)
            total -= entry.size
        return total


def mark_used(path: Path) -> None:
    now = time.time_ns()  # finer than the file system's own clock
    os.utime(path, ns=(now, now))


def _lets_others_write(status: os.stat_result) -> bool:
    """Many systems give each user a group of their own, and a umask that lets it write."""
    if status.st_mode & stat.S_IWGRP and not status.st_mode & stat.S_IWOTH:
        with suppress(KeyError):
            user, group = pwd.getpwuid(status.st_uid), grp.getgrgid(status.st_gid)
            names = {group.gr_name, *group.gr_mem}
            # Some platforms put every container's user in the group 0.
            return not group.gr_gid or user.pw_gid != group.gr_gid or names != {user.pw_name}
    return bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def _on_disk(size: int) -> int:
    return max(1, -(-size // _BLOCK)) * _BLOCK


def _files_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as found:
            return [Path(each) for each in found if each.is_file(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []


@contextmanager
def _locked(path: Path, mode: int, patience: float = _PATIENCE_SECONDS) -> Generator[int]:
    """The system releases it if the process dies."""
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.002)
        try:
            yield file
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing would leave it to a forked child.
    finally:
        os.close(file)
