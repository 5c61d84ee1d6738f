"""What CUDA C++ and HIP C++ spell alike."""

from collections.abc import Sequence

from fusec.dtypes import DType
from fusec.lowering.source.c_like import CPP_WORDS, CLike
from fusec.lowering.source.code import Code, call
from fusec.lowering.source.syntax import Copy, Header, LocalArray, Type

_TYPES: dict[Type, str] = {
    **CLike.types,
    DType.I8: "signed char",
    DType.I64: "long long",
    DType.U64: "unsigned long long",
}
_SUFFIXES: dict[Type, str] = {**CLike.suffixes, DType.I64: "LL", DType.U64: "ULL"}
_WORDS = {DType.I64: "longlong", DType.U64: "ulonglong"}
_BITS = {DType.F32: "float", DType.F64: "double", DType.U32: "uint", DType.U64: "longlong"}

CUDA_WORDS = rf"""{CPP_WORDS}
    | (u?(char|short|int|long|longlong)|float|double|bool|dim)\d*
    | (thread|block)Idx|(block|grid)Dim|warpSize|atomicCAS|shared
"""

_DEFINITIONS = """\
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
{index_type}
#ifndef INFINITY
#define INFINITY __uint_as_float(0x7f800000u)
#define NAN __uint_as_float(0x7fc00000u)
#endif
"""


class CudaLike(CLike):
    """Local arrays are parts of `shared`, whose size the launch gives."""

    thread = Code("threadIdx.x")
    types, suffixes, inline = _TYPES, _SUFFIXES, "static __device__ __forceinline__"
    external = "__device__ "

    def reinterpret(self, value: Code, source: DType, target: DType) -> Code:
        bits = call(f"__{_BITS[source]}_as_{_BITS[target]}", value)
        return self.convert(bits, target) if target is DType.U64 else bits

    def local_array(self, array: LocalArray) -> str:
        return self.view(array.name, array.dtype, f"&shared[{array.offset}]")

    def fail(self, code: int) -> str:
        return f"atomicCAS(status, 0, {code});"

    def vector(self, copy: Copy) -> str:
        return f"{_WORDS[copy.word]}{copy.lanes}" if copy.word in _WORDS else super().vector(copy)

    def entry_point(self, header: Header, last: Sequence[str]) -> str:
        bounds = f"{header.threads}, {header.resident}" if header.resident else header.threads
        parameters = self.parameters(header, last)
        return (
            f'extern "C" __global__ __launch_bounds__({bounds})\nvoid {header.symbol}{parameters}'
        )

    def definitions(self) -> str:
        """Of what a header would bring."""
        return _DEFINITIONS.format(index_type=self.index_type())
