"""Tells one state of fusec's own code from another, for the keys of caches."""

from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path

_PARTS = "compiler", "dialects", "lowering", "runtime"
_SUFFIXES = ".fg", ".h", ".lark", ".ll", ".py"


@cache
def fingerprint() -> str:
    """Of the contents, since a checkout changes while its version number stays."""
    root = Path(__file__).parent
    files = {path.relative_to(root): path for path in root.rglob("*")}
    for part in _PARTS:  # links in a checkout, which `rglob` does not follow
        (folder,) = map(Path, import_module(f"fusec.{part}").__path__)
        files |= {part / path.relative_to(folder): path for path in folder.rglob("*")}
    digest = sha256()
    for name in sorted(name for name in files if name.suffix in _SUFFIXES):
        digest.update(bytes(name) + sha256(files[name].read_bytes()).digest())
    return digest.hexdigest()
