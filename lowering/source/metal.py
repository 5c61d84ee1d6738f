"""The Metal Shading Language 3.2."""

import re
from collections.abc import Sequence
from types import MappingProxyType

from fusec.dtypes import DType
from fusec.lowering.source.c_like import CPP_WORDS, CLike
from fusec.lowering.source.code import Code, Level, call
from fusec.lowering.source.syntax import INDEX, Header, LocalArray, Type

_SPACES = {"global": "device", "local": "threadgroup", "private": "thread"}
_BARRIERS = {
    "local": "threadgroup_barrier(mem_flags::mem_threadgroup);",
    "global": "threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);",
}

# The library's other names may be hidden by a kernel's own.
_RESERVED = r"""
    | (packed_)?(u?(char|short|int|long)|float|double|half|bfloat|bool)(\d+(x\d+)?)?
    | constant|device|thread|object_data|ray_data | (thread|simd)group\w*
    | compute|fragment|kernel|vertex|main|metal | as_type|mem_flags|is_function_constant_defined
    | (atomic|memory_order)_\w+ | numbers|first_task|group_index|thread_index|report_failure
"""

_PREAMBLE = """\
// A kernel takes its buffers and then any status from index 0 on. Its `numbers` are the offsets,
// the named dimensions, and the task with which this launch starts.
#pragma METAL fp math_mode(safe)
#pragma METAL fp contract(off)
#include <metal_stdlib>
using namespace metal;

{index_type}
uint group_index [[threadgroup_position_in_grid]];
uint thread_index [[thread_index_in_threadgroup]];

static inline void report_failure(device atomic_int *status, int code) {{
    int found = 0;
    while (found == 0 && !atomic_compare_exchange_weak_explicit(
        status, &found, code, memory_order_relaxed, memory_order_relaxed)) {{}}
}}
"""


class Metal(CLike):
    """Every pointer names its address space, and numbers reach a kernel only through a buffer.

    Its library lacks `erf`, `expm1` and `log1p`, and may miss our bound for `tanh` and `pow`.
    """

    reserved = re.compile(CPP_WORDS + _RESERVED, re.VERBOSE)
    functions = MappingProxyType({"sqrt": "precise::sqrt"})
    has_maths = False
    task = Code("first_task + group_index", Level.SUM, "+")
    thread = Code("thread_index")
    private = "thread "

    def reinterpret(self, value: Code, source: DType, target: DType) -> Code:
        return call(f"as_type<{self.types[target]}>", value)

    def local_array(self, array: LocalArray) -> str:
        declared = f"{self.types[array.dtype]} {array.name}[{array.size}]"
        return f"alignas({array.alignment}) threadgroup {declared};"

    def barrier(self, fence: str) -> str:
        return _BARRIERS[fence]

    def fail(self, code: int) -> str:
        return f"report_failure(status, {code});"

    def qualified(self, pointer: str, space: str) -> str:
        return f"{_SPACES[space]} {pointer}"

    def kernel(self, header: Header) -> str:
        buffers = [*map(self.buffer, header.buffers)]
        buffers += ["device atomic_int *status"] * header.fails
        parameters = [
            *(f"{each} [[buffer({index})]]" for index, each in enumerate(buffers)),
            f"constant ulong *numbers [[buffer({len(buffers)})]]",
        ]
        size = f"[[max_total_threads_per_threadgroup({header.threads})]]"
        return f"{size}\nkernel void {header.symbol}{self.listed(parameters)}"

    def opening(self, header: Header) -> Sequence[str]:
        numbers: list[tuple[str, Type]] = [
            *((each.offset, DType.U64) for each in header.buffers if each.offset),
            *((dim, INDEX) for dim in header.dims),
            ("first_task", DType.U64),
        ]
        return [
            self.constant(name, type, Code(f"numbers[{position}]"))
            for position, (name, type) in enumerate(numbers)
        ]

    def f16_to_f32(self) -> Sequence[str]:
        return ["return (float)as_type<half>(x);"]

    def f32_to_f16(self) -> Sequence[str]:
        return ["return as_type<ushort>((half)x);"]

    def preamble(self, uses_f64: bool) -> str:
        return _PREAMBLE.format(index_type=self.index_type())
