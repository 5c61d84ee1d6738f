"""What is known of this machine without asking LLVM. A "no" only means that LLVM must decide."""

import os
import re
import sys
from contextlib import suppress
from functools import cache

from fusec.runtime.cpu.relocations import MACHINES

_LINUX_NAMES = {"sse3": "pni", "bmi": "bmi1", "lzcnt": "abm", "dotprod": "asimddp"}
"""Of instruction sets, where they differ from LLVM's in more than punctuation."""


def is_for_this_linux(triple: str) -> bool:
    architecture, *rest = triple.split("-")
    return (
        sys.platform == "linux"
        and sys.maxsize > 2**32
        and "linux" in rest
        and architecture == os.uname().machine
        and any(architecture == each.name for each in MACHINES.values())
    )


def surely_has(feature: str) -> bool:
    """Under an emulator Linux describes the real chip, so NumPy, which asks it, may object."""
    numpy = sys.modules.get("numpy._core._multiarray_umath")
    detected: dict[str, bool] = getattr(numpy, "__cpu_features__", {})
    name = _plain(feature)
    return _LINUX_NAMES.get(name, name) in _listed() and detected.get(name.upper(), True)


@cache
def _listed() -> frozenset[str]:
    with suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        for line in lines:
            key, _, names = line.partition(":")
            if key.strip() in ("flags", "Features"):
                return frozenset(_plain(names).split())
    return frozenset()


def _plain(names: str) -> str:
    return re.sub(r"[._-]", "", names)
