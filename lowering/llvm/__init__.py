"""From the kernel dialect to LLVM IR and machine code, for AVX2, AVX-512 and NEON.

The emitter is imported on first use: naming a chip, as the cache does, needs no xDSL.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fusec.lowering.llvm.chips import ARCHITECTURES, Chip, find_chip

if TYPE_CHECKING:
    from fusec.lowering.llvm.module import Emitted, assembly, compile_object, emit, emit_parts

__all__ = [
    "ARCHITECTURES",
    "Chip",
    "Emitted",
    "assembly",
    "compile_object",
    "emit",
    "emit_parts",
    "find_chip",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module("fusec.lowering.llvm.module"), name)
