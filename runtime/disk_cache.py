"""Keeps what is slow to make between processes. Whatever goes wrong here is only a miss."""

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from fusec.errors import FusecError
from fusec.runtime.files import replacing

_DIGEST_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("FUSEC_CACHE_DIR"):
        return Path(chosen)

    from platformdirs import user_cache_path

    return user_cache_path("fusec", appauthor=False)


def load(section: str, key: Sequence[str]) -> bytes | None:
    """Only an intact entry: a driver may crash on a damaged binary."""
    path = _path(section, key)
    with suppress(OSError):
        contents = path.read_bytes()
        data = contents[_DIGEST_BYTES:]
        if contents[:_DIGEST_BYTES] == _digest(path, data):
            return data
    return None


def store(section: str, key: Sequence[str], data: bytes) -> None:
    path = _path(section, key)
    with suppress(OSError, FusecError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(_digest(path, data) + data)


def _path(section: str, key: Sequence[str]) -> Path:
    return folder() / section / sha256(ascii(tuple(key)).encode()).hexdigest()


def _digest(path: Path, data: bytes) -> bytes:
    return sha256(path.name.encode() + data).digest()
