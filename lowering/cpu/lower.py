"""Lowers a scheduled `nest.kernel` to a function that runs its stages on one tile."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region

from fusec.dialects.base import check
from fusec.dialects.index import at_most, ceil_div, product, unflatten
from fusec.dialects.nest import KernelOp
from fusec.dialects.schedule import Loops, RegisterTiles
from fusec.dialects.term import Sweep
from fusec.lowering.builder import Builder
from fusec.lowering.cpu.contraction import lower_contraction
from fusec.lowering.cpu.frame import Frame
from fusec.lowering.cpu.loops import lower_loops
from fusec.lowering.cpu.sweeps import lower_sweep
from fusec.lowering.cpu.tiles import piece, whole
from fusec.lowering.launches import Lowered, Lowering, entry_for


@dataclass(frozen=True)
class LowerToCpu(Lowering):
    name = "lower-to-cpu"

    def lower(self, kernel: KernelOp, symbol: str) -> Lowered:
        return _lower(kernel, symbol)


def _lower(kernel: KernelOp, symbol: str) -> Lowered:
    scheduled = kernel.tile and all(stage.schedule for stage in kernel.stages)
    check(scheduled, "a kernel is vectorized and tiled before it is lowered")
    assert kernel.tile is not None
    tensors = [*kernel.inputs, *kernel.yielded]
    entry = entry_for(tensors)
    builder, tile = Builder(entry), whole(kernel.axes.data)

    sizes = dict(zip(tile, kernel.tile.data, strict=True))
    counts = [ceil_div(axis.extent, size) for axis, size in sizes.items()]
    task = builder.bind(builder.task(), product(counts), "task")
    for axis, count, number in zip(sizes, counts, unflatten(task, counts), strict=True):
        if not (at_most(axis.extent, sizes[axis]) and isinstance(axis.extent, int)):
            number = builder.bind(builder.index(number), count, "tile")
            tile[axis] = piece(builder, tile[axis], sizes[axis], number, even_empty=False)

    frame = Frame(builder, kernel, tile, dict(zip(tensors, entry.args, strict=True)))
    for stage in kernel.stages:
        if isinstance(schedule := stage.schedule, RegisterTiles):
            lower_contraction(frame, stage, schedule)
        else:
            assert isinstance(schedule, Loops)
            skeleton = lower_sweep if isinstance(stage.nest.body, Sweep) else lower_loops
            skeleton(frame, stage, schedule)
    entry.add_op(ReturnOp())
    function = FuncOp(symbol, (entry.arg_types, ()), Region(entry))
    return Lowered(function, product(counts), frame.scratch_bytes)
