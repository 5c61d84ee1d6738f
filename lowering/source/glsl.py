"""GLSL for Vulkan. A shader has one entry point, so a macro picks the kernel to compile."""

import re
from collections.abc import Mapping
from types import MappingProxyType

from fusec.dtypes import DType
from fusec.lowering.source.code import Code, Level, call, choice
from fusec.lowering.source.shader import SHADER_WORDS, ZERO_COMMENT, Shader
from fusec.lowering.source.syntax import Buffer, Header, Type

_TYPES = {
    DType.F32: "float",
    DType.F64: "double",
    DType.I32: "int",
    DType.U32: "uint",
    DType.I64: "int64_t",
    DType.U64: "uint64_t",
    DType.BOOL: "bool",
}
"""Only the functions of f64 use integers of 64 bits."""
_SUFFIXES = {DType.F32: "f", DType.F64: "lf", DType.U32: "u", DType.I64: "l", DType.U64: "ul"}
_VECTORS = {DType.F32: "vec", DType.F64: "dvec", DType.I32: "ivec", DType.U32: "uvec"}

_RESERVED = r"""
    | buffer|centroid|flat|in|inout|invariant|out|sample|void|float|double|u?int|long|short|half
    | fixed|unsigned|superp|input|output|interface|main|defined|barrier|packed|row_major|length
    | \w+_t | \w*(vec|mat)\d(x\d)? | \w*([sS]ampler|[iI]mage|[tT]exture|subpassInput)([A-Z\d]\w*)?
    | \w+(EXT|KHR|NV|AMD|ARM|QCOM) | \w+coherent|nonprivate|nontemporal|spirv_\w+|demote
    | \w+BitsTo\w+|bitfieldExtract|memoryBarrierBuffer|Sizes|Status|Buffer\d+
"""

_PREAMBLE = """\
#version 450
// Compile each kernel with -DKERNEL_<its name>, and with the macros below that the device allows.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require
{f64}
#ifdef FUSEC_KEEP_NAN  // shaderSignedZeroInfNanPreserveFloat32
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);
#endif
#ifdef FUSEC_KEEP_SUBNORMALS  // shaderDenormPreserveFloat32
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4464], 4459, 32);
#endif

{comment}
uint zero;
"""
_FOR_F64 = """\
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#ifdef FUSEC_KEEP_NAN_F64  // shaderSignedZeroInfNanPreserveFloat64
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 64);
#endif
"""


class Glsl(Shader):
    """Whatever holds a float is `precise`, so no operation that leads to it is fused or moved."""

    reserved = re.compile(SHADER_WORDS + _RESERVED, re.VERBOSE)
    functions = MappingProxyType({"fabs": "abs", "rint": "roundEven"})
    task = Code("gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x", Level.SUM)
    thread = Code("gl_LocalInvocationID.x")
    types, suffixes, extract, closing = _TYPES, _SUFFIXES, "bitfieldExtract", "#endif\n"

    def reinterpret(self, value: Code, source: DType, target: DType) -> Code:
        if not (source.is_float or target.is_float):
            return self.convert(value, target)
        old, new = (self.spelled(each).removesuffix("_t") for each in (source, target))
        return call(f"{old}BitsTo{new.capitalize()}", value)

    def select(self, condition: Code, then: Code, otherwise: Code) -> Code:
        return choice(condition, then, otherwise)

    def _declared(self, type: Type, lanes: int = 1) -> str:
        return "precise " * self.held(type).is_float + self.vector(self.held(type), lanes)

    def constant(self, name: str, type: Type, value: Code) -> str:
        return self.variable(name, type, value)

    def vector_constant(self, name: str, dtype: DType, lanes: int, value: Code) -> str:
        return f"{self.vector(dtype, lanes)} {name} = {value};"

    def variable(self, name: str, type: Type, value: Code | None) -> str:
        return f"{self._declared(type)} {name}{'' if value is None else f' = {value}'};"

    def private_array(self, name: str, dtype: DType, size: int) -> str:
        return f"{self._declared(dtype)} {name}[{size}];"

    def vector(self, dtype: DType, lanes: int) -> str:
        return self.spelled(dtype) if lanes == 1 else f"{_VECTORS[dtype]}{lanes}"

    def unroll(self, copies: int | None) -> str:
        return {None: "[[unroll]]", 1: "[[dont_unroll]]"}.get(copies, "")

    def barrier(self, fence: str) -> str:
        return "memoryBarrierBuffer(); " * (fence == "global") + "barrier();"

    def fail(self, code: int) -> str:
        return f"atomicCompSwap(status, 0, {code});"

    def function(self, name: str, parameters: Mapping[str, Type], result: Type) -> str:
        listed = ", ".join(f"{self.spelled(type)} {each}" for each, type in parameters.items())
        return f"{self._declared(result)} {name}({listed})"

    def sizes(self, header: Header) -> str:
        return "sizes"

    def kernel(self, header: Header) -> str:
        bound = [self._block(number, each) for number, each in enumerate(header.buffers)]
        bound += ["buffer Status { int status; }"] * header.fails
        dims = "".join(f" int {dim};" for dim in header.dims)
        return "\n".join(
            [
                f"#ifdef KERNEL_{header.symbol}",
                f"layout(local_size_x = {header.threads}) in;",
                *(f"layout(std430, binding = {n}) {each};" for n, each in enumerate(bound)),
                f"layout(push_constant) uniform Sizes {{ int tasks; uint zero;{dims} }} sizes;",
                *(
                    f"shared {self._declared(x.dtype, x.access.lanes)} "
                    f"{x.name}[{self.vectors_in(x)}];"
                    for x in header.arrays
                ),
                "void main()",
            ]
        )

    def _block(self, number: int, buffer: Buffer) -> str:
        access = buffer.access
        kind = ("coherent" if access.loads else "restrict") if access.stores else "readonly"
        member = f"{self._declared(buffer.dtype, access.lanes)} {buffer.name}[];"
        return f"{kind} buffer Buffer{number} {{ {member} }}"

    def preamble(self, uses_f64: bool) -> str:
        return _PREAMBLE.format(f64=_FOR_F64 * uses_f64, comment=ZERO_COMMENT)
