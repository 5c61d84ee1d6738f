"""Tells one state of fusec's own code from another, for the keys of caches."""

import os
import time
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path

_PARTS = "compiler", "dialects", "lowering", "runtime"
_SUFFIXES = ".fg", ".h", ".lark", ".ll", ".py"
_IMPORTED_NS = time.time_ns()


@cache
def fingerprint() -> str:
    """Of the contents, since a checkout changes while its version number stays."""
    if not _has_sources():
        return os.urandom(32).hex()  # Nothing tells it from another release, so it matches none.
    digest = sha256()
    for name, path in sorted(_files().items()):
        digest.update(bytes(name) + sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def is_of_running_code() -> bool:
    """Not after an edit or an upgrade under this process, which may then run a mixture."""
    try:
        changes = [path.stat().st_ctime_ns for path in _files().values()]
    except OSError:
        return False
    return _has_sources() and max(changes) < _IMPORTED_NS


def _has_sources() -> bool:
    """Not in a zip file, or as bytecode alone."""
    return Path(__file__) in _files().values()


@cache
def _files() -> dict[Path, Path]:
    root = Path(__file__).parent
    files = {path.relative_to(root): path for path in root.rglob("*")}
    for part in _PARTS:  # links in a checkout, which `rglob` does not follow
        (folder,) = map(Path, import_module(f"fusec.{part}").__path__)
        files |= {part / path.relative_to(folder): path for path in folder.rglob("*")}
    return {name: path for name, path in files.items() if name.suffix in _SUFFIXES}
