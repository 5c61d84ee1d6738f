"""From the kernel dialect to LLVM IR and machine code, for AVX2, AVX-512 and NEON."""

from fusec.lowering.llvm.chips import ARCHITECTURES, Chip, find_chip
from fusec.lowering.llvm.module import Emitted, assembly, compile_object, emit

__all__ = ["ARCHITECTURES", "Chip", "Emitted", "assembly", "compile_object", "emit", "find_chip"]
