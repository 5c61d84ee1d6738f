"""CUDA C++ that includes no header, so that NVRTC alone compiles it."""

import re
from collections.abc import Sequence

from fusec.lowering.source.code import Code, call
from fusec.lowering.source.cuda_like import CUDA_WORDS, CudaLike
from fusec.lowering.source.syntax import Header

_PREAMBLE = """\
// Compile with --fmad=false: a product is fused into a sum only where the text says fma.

{definitions}
struct __align__(64) TensorMap {{ uchar opaque[128]; }};
extern __shared__ __align__(1024) uchar shared[];

// A kernel is launched while the ones before it still run, and so is the next.
static __device__ __forceinline__ void ptx_follow_earlier_kernels() {{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}}
"""


class Cuda(CudaLike):
    """No pointer is `__restrict__`, which would let a load pass the wait for earlier kernels."""

    reserved = re.compile(CUDA_WORDS + r"| TensorMap | (cuda|ptx_)\w+", re.VERBOSE)
    task = Code("blockIdx.x")

    def barrier(self, fence: str) -> str:
        return "__syncwarp();" if fence == "warp" else "__syncthreads();"

    def shuffle(self, value: Code, distance: int) -> Code:
        return call("__shfl_xor_sync", Code("0xffffffffu"), value, Code(str(distance)))

    def local_address(self, pointer: str) -> str:
        return f"(uint)__cvta_generic_to_shared({pointer})"

    def kernel(self, header: Header) -> str:
        maps = [f"const __grid_constant__ TensorMap {name}" for name in header.maps]
        return self.entry_point(header, maps)

    def opening(self, header: Header) -> Sequence[str]:
        ahead = (f'asm volatile("prefetch.tensormap [%0];" :: "l"(&{x}));' for x in header.maps)
        return [*ahead, "ptx_follow_earlier_kernels();"]

    def f16_to_f32(self) -> Sequence[str]:
        return ["float y;", 'asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));', "return y;"]

    def f32_to_f16(self) -> Sequence[str]:
        return ["ushort y;", 'asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));', "return y;"]

    def faster(self, function: str, portable: Sequence[str]) -> Sequence[str]:
        if function not in _SINCE_SM_80:
            return portable
        return ["#if __CUDA_ARCH__ >= 800", *_SINCE_SM_80[function], "#else", *portable, "#endif"]

    def preamble(self, uses_f64: bool) -> str:
        return _PREAMBLE.format(definitions=self.definitions())


_SINCE_SM_80 = {
    "f32_to_bf16": ["ushort y;", 'asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));', "return y;"],
    **{
        f"{name}imum_f32": [
            "float y;",
            f'asm("{name}.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));',
            "return y;",
        ]
        for name in ("max", "min")
    },
}
