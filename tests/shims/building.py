"""Builds a language's kernels for the emulator's machine."""

from functools import cache
from pathlib import Path

from tests.emulator import toolchain

HERE = Path(__file__).parent


def library(text, header, macros, translate):
    return toolchain.build_library(text, HERE / header, macros, translate, header + _version())


@cache
def _version():
    return "".join((HERE / name).read_text() for name in ("hip.h", "metal.h", "msl.py"))
