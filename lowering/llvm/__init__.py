"""From the kernel dialect to LLVM IR and machine code, for AVX2, AVX-512 and NEON."""

from fusec.lowering.llvm.chips import ARCHITECTURES, Chip, find_chip

__all__ = ["ARCHITECTURES", "Chip", "find_chip"]
