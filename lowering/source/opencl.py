"""OpenCL C 1.2, with no extension but `cl_khr_fp64` for programs that use it."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from fusec.dtypes import DType
from fusec.lowering.source.code import Code, call, choice, element, prefix
from fusec.lowering.source.syntax import INDEX, Buffer, Copy, Header, Syntax, Type

_TYPES: dict[Type, str] = {
    DType.F16: "ushort",
    DType.BF16: "ushort",
    DType.F32: "float",
    DType.F64: "double",
    DType.I8: "char",
    DType.I16: "short",
    DType.I32: "int",
    DType.I64: "long",
    DType.U8: "uchar",
    DType.U16: "ushort",
    DType.U32: "uint",
    DType.U64: "ulong",
    DType.BOOL: "bool",
    INDEX: "index_t",
}
_SUFFIXES: dict[Type, str] = {DType.I64: "L", DType.U32: "u", DType.U64: "UL", DType.F32: "f"}
_FENCES = {"local": "CLK_LOCAL_MEM_FENCE", "global": "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"}

_RESERVED = r"""
    (u?(char|short|int|long|longlong)|float|double|half|quad|bool)(\d+(x\d+)?)? | \w{3,}_t
    | asm|auto|break|case|complex|const|constant|continue|default|do|else|enum|extern|false|for
    | generic|global|goto|if|imaginary|inline|kernel|local|pipe|private|read_only|read_write
    | register|restrict|return|signed|sizeof|static|struct|switch|true|typedef|typeof|uniform
    | union|unsigned|vec_step|void|volatile|while|write_only
    | linux|unix|i386 | (cl|cles|clk|as|atom|atomic|get)_\w+ | \w*(memory_order|memory_scope)\w*
    | aligned|barrier|status|unroll
"""

_HALF_BYTES = "uchar bytes[2] __attribute__((aligned(2)))"
"""Only bytes may alias a half. With a ushort, PoCL moves the read before the write."""
_PREAMBLE = """\
#ifdef FUSEC_WIDE_INDEX
typedef long index_t;
#else
typedef int index_t;
#endif
"""


class OpenCL(Syntax):
    reserved = re.compile(_RESERVED, re.VERBOSE)
    functions = MappingProxyType({})
    task = Code("get_group_id(0)")
    thread = Code("get_local_id(0)")

    def integer(self, number: int, type: Type, hexadecimal: bool) -> Code:
        return Code(f"{number:{'#x' if hexadecimal else 'd'}}{_SUFFIXES.get(type, '')}")

    def real(self, digits: str, dtype: DType) -> Code:
        if macro := {"inf": "INFINITY", "nan": "NAN"}.get(digits):
            return Code(macro) if dtype is DType.F32 else self.convert(Code(macro), dtype)
        return Code(digits + _SUFFIXES.get(dtype, ""))

    def convert(self, value: Code, type: Type) -> Code:
        return prefix(f"({_TYPES[type]})", value)

    def reinterpret(self, value: Code, source: DType, target: DType) -> Code:
        return call(f"as_{_TYPES[target]}", value)

    def select(self, condition: Code, then: Code, otherwise: Code) -> Code:
        return choice(condition, then, otherwise)

    def lane(self, vector: str, position: int) -> Code:
        return Code(f"{vector}.s{position}")

    def address(self, array: str, offset: Code) -> Code:
        return Code(array) if offset.text == "0" else prefix("&", element(array, offset))

    def constant(self, name: str, type: Type, value: Code) -> str:
        return f"const {self.variable(name, type, value)}"

    def variable(self, name: str, type: Type, value: Code | None) -> str:
        return f"{_TYPES[type]} {name}{'' if value is None else f' = {value}'};"

    def array(self, name: str, dtype: DType, size: int, space: str) -> str:
        array = f"{_TYPES[dtype]} {name}[{size}]"
        return f"__local {array} __attribute__((aligned(16)));" if space == "local" else f"{array};"

    def unroll(self, copies: int | None) -> str:
        return "#pragma unroll" if copies is None else f"#pragma unroll {copies}"

    def barrier(self, fence: str) -> str:
        return f"barrier({_FENCES[fence]});"

    def fail(self, code: int) -> str:
        return f"atomic_cmpxchg(status, 0, {code});"

    def type_name(self, type: Type) -> str:
        return _TYPES[type]

    def pointer(self, dtype: DType, space: str, written: bool) -> str:
        return f"__{space} {'' if written else 'const '}{_TYPES[dtype]} *"

    def function(self, name: str, parameters: Mapping[str, Type], result: Type) -> str:
        listed = ", ".join(f"{_TYPES[type]} {each}" for each, type in parameters.items())
        return f"static inline {_TYPES[result]} {name}({listed})"

    def kernel(self, header: Header) -> str:
        parameters = [
            *map(_buffer, header.buffers),
            *(f"const ulong {each.offset}" for each in header.buffers if each.offset),
            *(f"const index_t {dim}" for dim in header.dims),
            *(["__global int *status"] if header.fails else []),
        ]
        listed = ",".join(f"\n    {each}" for each in parameters)
        size = f"__attribute__((reqd_work_group_size({header.threads}, 1, 1)))"
        return f"__kernel {size}\nvoid {header.symbol}({listed}\n)"

    def advance(self, buffer: Buffer) -> str:
        return f"{buffer.name} += {buffer.offset} / sizeof({_TYPES[buffer.dtype]});"

    # These cast the pointer, because vloadn and vstoren promise only an element's alignment.

    def load_function(self, name: str, copy: Copy) -> tuple[str, str]:
        type, vector, space = _TYPES[copy.dtype], _vector(copy), f"__{copy.space}"
        return (
            f"static inline void {name}({type} *to, {space} const {type} *from)",
            f"const {vector} words = *({space} const {vector} *)from;",
        )

    def store_function(self, name: str, copy: Copy, words: Sequence[Code]) -> tuple[str, str]:
        type, vector, space = _TYPES[copy.dtype], _vector(copy), f"__{copy.space}"
        return (
            f"static inline void {name}({space} {type} *to, const {type} *from)",
            f"*({space} {vector} *)to = {call(f'({vector})', *words)};",
        )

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
        """NVIDIA's is off by 6 ULP."""
        precise = "return (float)pow((double)x, (double)y);"
        return ["#ifdef cl_khr_fp64", precise, "#else", *super().pow_f32(), "#endif"]

    def preamble(self, uses_f64: bool) -> str:
        f64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" if uses_f64 else ""
        return f"{f64}#pragma OPENCL FP_CONTRACT OFF\n\n{_PREAMBLE}"


def _buffer(buffer: Buffer) -> str:
    const, restrict = "" if buffer.written else "const ", "restrict " if buffer.exclusive else ""
    return f"__global {const}{_TYPES[buffer.dtype]} *{restrict}{buffer.name}"


def _vector(copy: Copy) -> str:
    return f"{_TYPES[copy.word]}{copy.lanes if copy.lanes > 1 else ''}"
