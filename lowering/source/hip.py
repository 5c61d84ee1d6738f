"""HIP C++ that includes no header, for wavefronts of 32 and of 64 alike."""

import re
from collections.abc import Sequence

from fusec.dtypes import DType
from fusec.lowering.source.code import Code, Level, call
from fusec.lowering.source.cuda_like import CUDA_WORDS, CudaLike
from fusec.lowering.source.syntax import Header, PointerSyntax

_PREAMBLE = """\
// Compile with hiprtc and -fno-strict-aliasing. A launch has fewer than 2^32 threads, so a
// kernel's last parameter says with which of its tasks this launch starts.
#pragma clang fp contract(off)

{definitions}
extern __shared__ __align__(16) uchar shared[];
"""


class Hip(CudaLike):
    """A warp is a wavefront of 32, or one half of a wavefront of 64."""

    reserved = re.compile(
        CUDA_WORDS + r"| first_task | hip[A-Z_]\w* | launch_bounds_impl\d", re.VERBOSE
    )
    task = Code("first_task + blockIdx.x", Level.SUM, "+")
    restrict = "__restrict__ "

    def barrier(self, fence: str) -> str:
        return "__syncthreads();"

    def shuffle(self, value: Code, distance: int) -> Code:
        """The distance is under 32, so the other thread is in the same half."""
        return call("__shfl_xor", value, Code(str(distance)))

    def kernel(self, header: Header) -> str:
        first_task = f"const {self.types[DType.U64]} first_task"
        return self.entry_point(header, [first_task])

    def f16_to_f32(self) -> Sequence[str]:
        return ["return (float)__builtin_bit_cast(_Float16, x);"]

    def f32_to_f16(self) -> Sequence[str]:
        return ["return __builtin_bit_cast(ushort, (_Float16)x);"]

    def pow_f32(self) -> Sequence[str]:
        """AMD's own is accurate, and most of its chips are slow in f64."""
        return PointerSyntax.pow_f32(self)

    def preamble(self, uses_f64: bool) -> str:
        return _PREAMBLE.format(definitions=self.definitions())
