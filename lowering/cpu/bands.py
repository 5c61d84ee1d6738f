"""Reduces down the columns of a wide matrix a few rows at a time, so that it is read along rows.

A strip of columns from top to bottom would take a few lines from each page, which no prefetcher
follows. This serves a vector times a matrix that is not a weight, and sums over an outer axis.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusec.dialects.analysis import largest_read, offset, typical, volume
from fusec.dialects.index import Index, at_most, ceil_div, minimum, stride
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.schedule import Loops
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Reduce
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame
from fusec.lowering.cpu.maps import epilogue_of
from fusec.lowering.cpu.streams import MOST_STREAMS
from fusec.lowering.cpu.tiles import Box, Span, piece, points
from fusec.lowering.evaluate import Evaluator
from fusec.lowering.points import Place, Point
from fusec.lowering.reductions import LONGEST_CHAIN, accumulate

SHORTEST_COLUMN = 32
BAND_BYTES = 4096
"""The part of each row that a task would like to have."""


def band_height(nest: Nest, schedule: Loops, target: Target) -> int:
    """0 where strips do as well."""
    read = largest_read(nest.reduction) if nest.reduction else None
    if not (read and len(nest.reduced) == 1 and nest.axes):
        return 0
    (down,), along, size = nest.reduced, nest.axes[-1], read.dtype.bytes
    if along.name != schedule.vector or stride(offset(read), along) != 1:
        return 0
    elements = volume(read.axes)
    is_window = typical(elements) > 2 * typical(read.tensor.size)
    far = not (is_window or at_most(elements * size, target.l2_bytes))
    large = typical(down.extent) >= SHORTEST_COLUMN and not at_most(along.extent, schedule.lanes)
    return MOST_STREAMS if far and large else 0


def band_width(stage: ComputeOp, shared: Axes, target: Target) -> Index:
    """The least points in a task's tile."""
    schedule = stage.schedule
    if not (isinstance(schedule, Loops) and schedule.band and stage.nest.axes[-1] in shared):
        return 1
    share = ceil_div(volume(shared), target.threads * schedule.lanes) * schedule.lanes
    return minimum(BAND_BYTES // stage.tensor.dtype.arithmetic.bytes, share)


def lower_bands(frame: Frame, stage: ComputeOp, schedule: Loops) -> None:
    box, nest = frame.begin(stage), stage.nest
    assert nest.reduction is not None
    for point in points(Point(frame.builder), box, nest.axes[:-1], schedule):
        _Line(frame, stage, nest.reduction, schedule, box, point).run()


@dataclass
class _Line:
    """The results along the vector axis, at one point of the others."""

    frame: Frame
    stage: ComputeOp
    node: Reduce
    schedule: Loops
    box: Box
    start: Point

    def __post_init__(self) -> None:
        self.builder, (self.down,) = self.frame.builder, self.node.binds
        self.along, dtype = self.stage.nest.axes[-1], self.node.dtype
        span = self.box[self.along]
        self.total, self.part = (
            Place(self.frame.allocate(dtype, span.capacity), self.along - span.start)
            for _ in range(2)
        )
        self.identity = self.builder.identity(self.node.kind, dtype)

    def run(self) -> None:
        builder, height, whole = self.builder, self.schedule.band, self.box[self.down]
        self._update(self.total, lambda _: self.identity)
        for number in builder.loop(ceil_div(whole.length, LONGEST_CHAIN), "block"):
            block = piece(builder, whole, LONGEST_CHAIN, number, even_empty=False)
            self._update(self.part, lambda _: self.identity)
            for band in builder.loop(ceil_div(block.length, height), "band"):
                rows = piece(builder, block, height, band, even_empty=False)
                self._update(self.part, lambda point, rows=rows: self._with_band(point, rows))
            self._update(self.total, self._with_part)
        builder.fence()
        epilogue = epilogue_of(self.frame, self.stage, self.total, self.schedule)
        epilogue.run(self.start, self.box, (self.along,))

    def _update(self, place: Place, value_at: Callable[[Point], SSAValue]) -> None:
        self.builder.fence()
        for point in points(self.start, self.box, (self.along,), self.schedule):
            point.store(value_at(point), place)

    def _with_part(self, point: Point) -> SSAValue:
        return self.builder.combine(self.node.kind, point.load(self.total), point.load(self.part))

    def _with_band(self, point: Point, rows: Span) -> SSAValue:
        def step(row: Index, sums: Values) -> Values:
            inside = Evaluator(point.at({self.down: rows.start + row}), self.frame.place)
            return [accumulate(inside, self.node.kind, self.node.body, sums[0])]

        before = self.builder.splat(point.load(self.part), point.width)
        return self.builder.repeat(rows.length, [before], step, self.down.name)[0]
