"""Wraps a user's source in a kernel that works out its arguments and calls it."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region, SSAValue

from fusec.dialects.attributes import Int
from fusec.dialects.index import Index, Shape, estimate, round_up
from fusec.dialects.kernel import ForeignOp
from fusec.dtypes import DType
from fusec.lowering.builder import Builder
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.launches import Lowered, entry_for


class Foreign(NamedTuple):
    operation: str
    source: str
    writes: int
    tasks: Index
    sizes: Shape
    scratch: Index
    threads: int | None
    """On a GPU."""


def lower_foreign(foreign: Foreign, tensors: Sequence[SSAValue], symbol: str) -> Lowered:
    entry = entry_for(tensors)
    builder = GpuBuilder(entry, foreign.threads) if foreign.threads else Builder(entry)
    task = builder.bind(builder.task(), foreign.tasks, "task")
    numbers = [builder.cast(builder.index(each), DType.I64) for each in (*foreign.sizes, task)]
    scratch: list[SSAValue] = []
    if foreign.scratch != 0 and isinstance(builder, GpuBuilder):
        scratch = [builder.array("local", DType.U8, estimate(foreign.scratch), "scratch")]
    elif foreign.scratch != 0:
        scratch = [builder.scratch(0, DType.U8)]
    call = ForeignOp.make(
        [*entry.args, *numbers, *scratch],
        operation=foreign.operation,
        reads=len(tensors) - foreign.writes,
        source=foreign.source,
    )
    entry.add_ops([call, ReturnOp()])
    function = FuncOp(symbol, (entry.arg_types, ()), Region(entry))
    if not isinstance(builder, GpuBuilder):
        return Lowered(function, foreign.tasks, round_up(foreign.scratch, 64))
    function.attributes["threads"] = Int(builder.threads)
    return Lowered(function, foreign.tasks, reach=builder.reach)
