"""WGSL with no extension: one module, with an entry point for each kernel."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from fusec.dtypes import DType
from fusec.lowering.source.code import Code, Level, call, prefix
from fusec.lowering.source.shader import SHADER_WORDS, ZERO_COMMENT, Shader
from fusec.lowering.source.syntax import Access, Header, Type

_RESERVED = r"""
    | alias|const_assert|continuing|diagnostic|enable|fn|let|loop|override|requires|var
    | Self|abstract|alignas|alignof|as|asm_fragment|async|auto|await|become|binding_array|catch
    | co_await|co_return|co_yield|column_major|compile|compile_fragment|concept|const_cast
    | consteval|constexpr|constinit|crate|debugger|decltype|delete|demote|demote_to_helper
    | dynamic_cast|explicit|export|extends|fallthrough|final|finally|friend|from|fxgroup|get
    | groupshared|impl|implements|import|instanceof|interface|macro|macro_rules|match|meta|mod
    | module|move|mut|mutable|new|nil|noexcept|nointerpolation|non_coherent|noncoherent|null
    | nullptr|of|operator|package|packoffset|pass|pixelfragment|premerge|priv|protected|pub|ref
    | regardless|register|reinterpret_cast|require|self|set|snorm|static_assert|static_cast|std
    | super|target|thread_local|throw|trait|try|type|typeid|typename|typeof|unless|unorm|unsafe
    | unsized|use|virtual|wgsl|where|with|yield
    | [fiu](16|32|64) | vec\d\w? | array|atomic|bitcast|select|extractBits|\w+Barrier
    | group_id|group_count|thread_id
"""


class Wgsl(Shader):
    reserved = re.compile(SHADER_WORDS + _RESERVED, re.VERBOSE)
    functions = MappingProxyType({"fabs": "abs", "rint": "round"})
    task = Code("group_id.y * group_count.x + group_id.x", Level.SUM)
    thread = Code("thread_id")
    types = MappingProxyType({x: str(x) for x in (DType.F32, DType.I32, DType.U32, DType.BOOL)})
    suffixes = MappingProxyType({DType.F32: "f", DType.U32: "u"})
    extract = "extractBits"
    selects_lazily = unrolls = False

    def reinterpret(self, value: Code, source: DType, target: DType) -> Code:
        return call(f"bitcast<{self.spelled(target)}>", value)

    def select(self, condition: Code, then: Code, otherwise: Code) -> Code:
        """`a < b, c > d` would open a list of template arguments."""
        sides = (Code(each.at(Level.SUM)) for each in (otherwise, then))
        return call("select", *sides, condition)

    def constant(self, name: str, type: Type, value: Code) -> str:
        return f"let {name} = {value};"

    def vector_constant(self, name: str, dtype: DType, lanes: int, value: Code) -> str:
        return self.constant(name, dtype, value)

    def variable(self, name: str, type: Type, value: Code | None) -> str:
        return f"var {name}: {self.spelled(type)}{'' if value is None else f' = {value}'};"

    def private_array(self, name: str, dtype: DType, size: int) -> str:
        return f"var {name}: array<{self.spelled(dtype)}, {size}>;"

    def vector(self, dtype: DType, lanes: int) -> str:
        return self.spelled(dtype) if lanes == 1 else f"vec{lanes}<{self.spelled(dtype)}>"

    def atomic_load(self, word: Code) -> Code:
        return call("atomicLoad", prefix("&", word))

    def atomic_store(self, word: Code, value: Code) -> str:
        return self.atomic_update("atomicStore", word, value)

    def atomic_update(self, function: str, word: Code, operand: Code) -> str:
        return super().atomic_update(function, prefix("&", word), operand)

    def unroll(self, copies: int | None) -> str:
        return ""

    def barrier(self, fence: str) -> str:
        return "storageBarrier(); " * (fence == "global") + "workgroupBarrier();"

    def fail(self, code: int) -> str:
        """Its compare-and-exchange may fail for no reason."""
        return f"if (atomicLoad(status) == 0) {{ atomicStore(status, {code}); }}"

    def function(self, name: str, parameters: Mapping[str, Type], result: Type) -> str:
        listed = ", ".join(f"{each}: {self.spelled(type)}" for each, type in parameters.items())
        return f"fn {name}({listed}) -> {self.spelled(result)}"

    def sizes(self, header: Header) -> str:
        return f"{header.symbol}_sizes"

    def kernel(self, header: Header) -> str:
        symbol = header.symbol
        bound = [
            f"var<storage, {'read_write' if x.written else 'read'}> "
            f"{x.name}: array<{self._element(x.dtype, x.access)}>"
            for x in header.buffers
        ]
        bound += [f"var<storage, read_write> {symbol}_status: atomic<i32>"] * header.fails
        bound.append(f"var<uniform> {self.sizes(header)}: {symbol}_Sizes")
        dims = "".join(f", {dim}: i32" for dim in header.dims)
        return "\n".join(
            [
                f"struct {symbol}_Sizes {{ tasks: i32, zero: u32{dims} }}",
                *(f"@group(0) @binding({number}) {each};" for number, each in enumerate(bound)),
                *(
                    f"var<workgroup> {x.name}: "
                    f"array<{self._element(x.dtype, x.access)}, {self.vectors_in(x)}>;"
                    for x in header.arrays
                ),
                f"@compute @workgroup_size({header.threads})",
                f"fn {symbol}(",
                "    @builtin(workgroup_id) group_id: vec3<u32>,",
                "    @builtin(num_workgroups) group_count: vec3<u32>,",
                "    @builtin(local_invocation_index) thread_id: u32,",
                ")",
            ]
        )

    def _element(self, dtype: DType, access: Access) -> str:
        return "atomic<u32>" if access.atomic else self.vector(dtype, access.lanes)

    def opening(self, header: Header) -> Sequence[str]:
        """A layout that is derived from the text has only the buffers that it mentions."""
        unused = (x.name for x in header.buffers if not (x.access.loads or x.access.stores))
        status = [f"let status = &{header.symbol}_status;"] * header.fails
        return [*super().opening(header), *status, *(f"_ = {name}[0];" for name in unused)]

    def preamble(self, uses_f64: bool) -> str:
        return f"{ZERO_COMMENT}\nvar<private> zero: u32;\n"
