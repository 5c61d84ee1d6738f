"""The skeleton for maps that transpose: each tile is turned in local memory."""

from collections.abc import Sequence

from fusec.dialects.analysis import offset, volume
from fusec.dialects.index import Axis, ceil_div, stride
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Transposing
from fusec.dialects.term import Read
from fusec.lowering.gpu.frame import Frame
from fusec.lowering.gpu.names import hint_for
from fusec.lowering.gpu.runs import Run, guarded_reads
from fusec.lowering.gpu.staging import Side, Staging, TileRuns
from fusec.lowering.points import Place


def turned_reads(stages: Sequence[ComputeOp], turned: Axis, stored: Axis) -> list[Read]:
    """The reads that are contiguous along `turned`, where the results are along `stored`."""
    found = (each for stage in stages for each in guarded_reads(stage.nest.body).items())
    return [
        read
        for read, conditions in dict.fromkeys(found)
        if not conditions
        and read.value.owner not in stages
        and stride(offset(read), turned) in (1, -1)
        and stored in read.axes
    ]


def tile_elements(size: int) -> int:
    """An odd pitch spreads a column over the banks."""
    return size * (size + 1)


def lower_transposing(frame: Frame, schedule: Transposing) -> None:
    builder, stages, size, lanes = frame.builder, frame.kernel.stages, schedule.size, schedule.lanes
    *others, stored = frame.kernel.axes.data
    turned = next(axis for axis in others if axis.name == schedule.turned)
    batch = tuple(axis for axis in others if axis is not turned)
    number, down, across = frame.grid(
        batch=volume(batch),
        tile_row=ceil_div(turned.extent, size),
        tile_column=ceil_div(stored.extent, size),
    )
    start, tiles = Run().at(batch, number), dict[Read, Place]()
    sides = Side((stored,), size, across), Side((turned,), size, down)
    for read in turned_reads(stages, turned, stored):
        array = builder.array(
            "local", read.dtype, tile_elements(size), hint_for(read.value, "tile")
        )
        tile = tiles[read] = Place(array, 0)
        staging = Staging(frame, read, TileRuns(builder, builder.crew, start, *sides, lanes))
        staging.load()
        staging.store(lambda column, row, tile=tile: tile.after(row * (size + 1) + column))
    builder.barrier()

    pieces = size // lanes
    rows = builder.threads // pieces
    first = builder.name(builder.thread // pieces, rows, "thread_row")
    piece = builder.name(builder.thread % pieces, pieces, "thread_column")
    for trip in builder.unrolled(size // rows, "trip"):
        row = trip * rows + first
        run = start.at((turned,), down * size + row)
        run = run.at((stored,), across * pieces + piece, lanes)
        inside = row * (size + 1) + piece * lanes + run.lane
        frame.finish(stages, run, {read: tile.after(inside) for read, tile in tiles.items()})
