"""OpenCL C 1.2, with no extension but `cl_khr_fp64` for programs that use it."""

import re
from collections.abc import Sequence

from fusec.dtypes import DType
from fusec.lowering.source.c_like import C_WORDS, CLike
from fusec.lowering.source.code import Code, call
from fusec.lowering.source.syntax import Header, LocalArray, PointerSyntax

_BARRIERS = {
    "warp": 'asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");',
    "local": "barrier(CLK_LOCAL_MEM_FENCE);",
    "global": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
}

_RESERVED = r"""
    | (u?(char|short|int|long|longlong)|float|double|half|quad|bool)(\d+(x\d+)?)?
    | complex|constant|generic|global|imaginary|kernel|local|pipe|private|read_only|read_write
    | uniform|vec_step|write_only | aligned|barrier
    | (cl|cles|clk|as|atom|atomic|get|ptx)_\w+ | \w*(memory_order|memory_scope)\w*
"""

_HALF_BYTES = "uchar bytes[2] __attribute__((aligned(2)))"
"""Only bytes may alias a half. With a ushort, PoCL moves the read before the write."""


class OpenCL(CLike):
    reserved = re.compile(C_WORDS + _RESERVED, re.VERBOSE)
    task = Code("get_group_id(0)")
    thread = Code("get_local_id(0)")
    restrict = "restrict "

    def reinterpret(self, value: Code, source: DType, target: DType) -> Code:
        return call(f"as_{self.types[target]}", value)

    def lane(self, vector: str, position: int) -> Code:
        return Code(f"{vector}.s{position}")

    def local_array(self, array: LocalArray) -> str:
        declared = f"{self.types[array.dtype]} {array.name}[{array.size}]"
        return f"__local {declared} __attribute__((aligned({array.alignment})));"

    def barrier(self, fence: str) -> str:
        return _BARRIERS[fence]

    def fail(self, code: int) -> str:
        return f"atomic_cmpxchg(status, 0, {code});"

    def qualified(self, pointer: str, space: str) -> str:
        return f"__{space} {pointer}"

    def assemble(self, vector: str, words: Sequence[Code]) -> str:
        return call(f"({vector})", *words).text

    def local_address(self, pointer: str) -> str:
        return f"(uint)(size_t){pointer}"

    def kernel(self, header: Header) -> str:
        size = f"__attribute__((reqd_work_group_size({header.threads}, 1, 1)))"
        return f"__kernel {size}\nvoid {header.symbol}{self.parameters(header)}"

    def f16_to_f32(self) -> Sequence[str]:
        halves = "{as_uchar2(x).s0, as_uchar2(x).s1}"
        return [f"{_HALF_BYTES} = {halves};", "return vload_half(0, (const half *)bytes);"]

    def f32_to_f16(self) -> Sequence[str]:
        return [
            f"{_HALF_BYTES};",
            "vstore_half_rte(x, 0, (half *)bytes);",
            "return as_ushort((uchar2)(bytes[0], bytes[1]));",
        ]

    def pow_f32(self) -> Sequence[str]:
        return [
            "#ifdef cl_khr_fp64",
            *super().pow_f32(),
            "#else",
            *PointerSyntax.pow_f32(self),
            "#endif",
        ]

    def preamble(self, uses_f64: bool) -> str:
        f64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" if uses_f64 else ""
        return f"{f64}#pragma OPENCL FP_CONTRACT OFF\n\n{self.index_type()}"
