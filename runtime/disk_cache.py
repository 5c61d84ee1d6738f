"""Keeps what is slow to make between processes. Whatever goes wrong on disk is only a miss."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

from fusec.errors import FusecError
from fusec.runtime.cache_folder import CacheFolder, mark_used

DEFAULT_BOUND = "4G"
_DIGEST_BYTES = 32
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?) ?(?:([KMGT])(?:i?B)?|B?)", re.ASCII | re.I)


def folder() -> Path:
    if chosen := os.environ.get("FUSEC_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))

    from platformdirs import user_cache_path

    try:
        return user_cache_path("fusec", appauthor=False)
    except RuntimeError:
        raise FusecError("there is no home directory for a cache; set FUSEC_CACHE_DIR") from None


def bound() -> int:
    """In bytes, over all sections."""
    text = os.environ.get("FUSEC_CACHE_SIZE") or DEFAULT_BOUND
    if not (match := _SIZE.fullmatch(text.strip())):
        raise FusecError(
            f"FUSEC_CACHE_SIZE must be a size such as 500M or 2G, or 0 for no cache, not {text!r}"
        )
    return int(Decimal(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))


def warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)  # From one line, it shows once.


def opened(report: Callable[[str], None] = warn) -> CacheFolder | None:
    """None where the cache is off, has no place, or cannot be trusted."""
    if not (most := bound()):
        return None
    try:
        cache = CacheFolder(folder(), most)
    except FusecError:
        return None
    if reason := cache.distrust():
        report(reason)
        return None
    return cache


def find(section: str, name: str) -> Path | None:
    """The file of an entry, which its reader must check. It now counts as used."""
    if cache := opened():
        path = cache.path_of(section, name)
        with suppress(OSError):  # A read-only cache still serves.
            mark_used(path)
        if os.path.isfile(path):
            return path
    return None


def add(section: str, name: str, write: Callable[[Path], object]) -> bool:
    """`write` makes the file of an entry, or raises `FusecError` to leave the cache as it is."""
    if cache := opened():
        with suppress(OSError, FusecError), cache.draft() as draft:
            write(draft)
            cache.admit(draft, section, name)
            return True
    return False


def load(section: str, key: Sequence[str]) -> bytes | None:
    """Only an intact entry: a driver may crash on a damaged binary."""
    name = _name(key)
    if path := find(section, name):
        with suppress(OSError):
            contents = path.read_bytes()
            data = contents[_DIGEST_BYTES:]
            if contents[:_DIGEST_BYTES] == _digest(name, data):
                return data
    return None


def store(section: str, key: Sequence[str], data: bytes) -> bool:
    name = _name(key)
    return add(section, name, lambda draft: draft.write_bytes(_digest(name, data) + data))


def _name(key: Sequence[str]) -> str:
    return sha256(ascii(tuple(key)).encode()).hexdigest()


def _digest(name: str, data: bytes) -> bytes:
    return sha256(name.encode() + data).digest()
