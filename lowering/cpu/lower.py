"""Lowers a scheduled `nest.kernel` to a function that runs its stages on one tile."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region

from fusec.dialects.base import check
from fusec.dialects.index import Axis, Index, at_most, ceil_div, minimum, product, unflatten
from fusec.dialects.nest import KernelOp
from fusec.dialects.schedule import Loops, RegisterTiles
from fusec.dialects.term import Sweep
from fusec.lowering.builder import Builder
from fusec.lowering.cpu.bands import lower_bands
from fusec.lowering.cpu.contraction import lower_contraction
from fusec.lowering.cpu.frame import Frame
from fusec.lowering.cpu.loops import lower_loops
from fusec.lowering.cpu.sliding import lower_sliding
from fusec.lowering.cpu.sweeps import lower_sweep
from fusec.lowering.cpu.tiles import Box, piece, whole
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
    builder, buffers = Builder(entry), dict(zip(tensors, entry.args, strict=True))

    sizes = dict(zip(kernel.axes.data, kernel.tile.data, strict=True))
    tiles = product(ceil_div(axis.extent, size) for axis, size in sizes.items())
    run = kernel.run.data if kernel.run else 1
    tasks, scratch = ceil_div(tiles, run), 0
    first = builder.bind(builder.task(), tasks, "task") * run
    for step in builder.loop(minimum(run, tiles - first) if kernel.run else 1, "step"):
        number = builder.bind(builder.index(first + step), tiles, "tile") if kernel.run else first
        scratch = _run_stages(Frame(builder, kernel, _tile(builder, sizes, number), buffers))
    entry.add_op(ReturnOp())
    return Lowered(FuncOp(symbol, (entry.arg_types, ()), Region(entry)), tasks, scratch)


def _tile(builder: Builder, sizes: Mapping[Axis, Index], position: Index) -> Box:
    tile = whole(tuple(sizes))
    counts = [ceil_div(axis.extent, size) for axis, size in sizes.items()]
    for axis, count, number in zip(sizes, counts, unflatten(position, counts), strict=True):
        if not (at_most(axis.extent, sizes[axis]) and isinstance(axis.extent, int)):
            number = builder.bind(builder.index(number), count, "tile")
            tile[axis] = piece(builder, tile[axis], sizes[axis], number, even_empty=False)
    return tile


def _run_stages(frame: Frame) -> Index:
    """Returns the bytes of scratch memory that they need."""
    for stage in frame.kernel.stages:
        if isinstance(schedule := stage.schedule, RegisterTiles):
            lower_contraction(frame, stage, schedule)
        elif isinstance(schedule, Loops) and schedule.together > 1:
            lower_sliding(frame, stage, schedule)
        elif isinstance(schedule, Loops) and schedule.band:
            lower_bands(frame, stage, schedule)
        else:
            assert isinstance(schedule, Loops)
            skeleton = lower_sweep if isinstance(stage.nest.body, Sweep) else lower_loops
            skeleton(frame, stage, schedule)
    return frame.scratch_bytes
