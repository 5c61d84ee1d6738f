"""Packs a contraction's operands into scratch memory. Padding, casts and prologues happen here."""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

from fusec.dialects import term
from fusec.dialects.analysis import Contraction, by_stride, largest_read, offset
from fusec.dialects.index import Axis, Index, at_most, flatten, interval, product, round_up, stride
from fusec.dialects.kernel import CACHE_LINE
from fusec.dialects.schedule import Loops
from fusec.dialects.term import Axes, Term
from fusec.lowering.cpu.frame import Frame, row_pitch
from fusec.lowering.cpu.maps import Map
from fusec.lowering.cpu.tiles import Box, Span, capacity_of, place_in, points
from fusec.lowering.cpu.windows import windows
from fusec.lowering.evaluate import Evaluator, Places
from fusec.lowering.points import Place, Point

FOLLOWED_BYTES = 512
ROWS_AHEAD = 16


def offsets_of(operand: Term, places: Places) -> list[Index]:
    if place := places(operand):
        return [place.offset]
    return [place.offset for read in term.reads(operand) if (place := places(read))]


class Packer(NamedTuple):
    frame: Frame
    problem: Contraction
    batch: Point

    def unless_kept(self, operand: Term, box: Box, axes: Axes) -> Iterator[Index]:
        """See `Frame.unless_kept`. The operand spans `axes` and the depth."""
        spans = {axis: box[axis] for axis in (*axes, *self.problem.depth)}
        for axis in operand.axes.intersection(self.problem.batch):
            spans[axis] = Span(self.batch.axes[axis], 1, 1)
        return self.frame.unless_kept(operand, spans)

    def patch(self, tile: Box, loops: Loops, innermost: Axis | None = None) -> Places:
        """The part of a convolution's input that a tile's windows cover, each element once."""
        problem, box = self.problem, dict(tile)
        steps: dict[Axis, Index] = {a: a - tile[a].start for a in problem.down + problem.depth}
        for kept, folded, ratio in windows(problem):
            (start, length, capacity), other = tile[kept], tile[folded]
            reach = abs(ratio) * (other.length - 1)
            before = reach if ratio < 0 else 0
            box[kept] = Span(
                start - before, length + reach, capacity + abs(ratio) * (other.capacity - 1)
            )
            box[folded] = Span(other.start, 1, 1)
            steps[kept] += ratio * steps.pop(folded) + before
        read = largest_read(problem.row)
        axes = loops.order(by_stride(steps, offset(read) if read else 0))
        laid = sorted(axes, key=lambda axis: axis is innermost)
        extents = [box[axis].capacity for axis in laid]
        # A constant pitch makes the taps constant offsets, which need no registers.
        longest = interval(extents[-1])[1]
        extents[-1] = row_pitch(
            int(longest) if isfinite(longest) else extents[-1], problem.row.dtype
        )
        buffer = self.frame.allocate(problem.row.dtype, product(extents))
        place = Place(buffer, flatten([steps[axis] for axis in laid], extents))
        fixed = tuple(axis for axis in problem.down + problem.depth if axis not in steps)
        return self._pack(problem.row, place, box, fixed + axes, loops)

    def rows(self, block: Box, loops: Loops) -> Places:
        """A matrix, or its transpose if the operand is read in vectors down the rows."""
        problem = self.problem
        outer, inner = problem.down, problem.depth
        if any(axis.name == loops.stored for axis in outer):
            outer, inner = inner, outer
        pitch = row_pitch(capacity_of(block, inner), problem.row.dtype)
        buffer = self.frame.allocate(problem.row.dtype, capacity_of(block, outer) * pitch)
        place = Place(buffer, place_in(block, outer) * pitch + place_in(block, inner))
        return self._pack(problem.row, place, block, loops.order(outer + inner), loops)

    def columns(self, block: Box, loops: Loops, lanes: int) -> Places:
        """Panels as wide as the register tile."""
        problem, across, operand = self.problem, self.problem.across, self.problem.column
        depth, column = capacity_of(block, problem.depth), place_in(block, (across,))
        size = round_up(block[across].capacity, lanes) * depth
        step = column // lanes * depth + place_in(block, problem.depth)
        place = Place(
            self.frame.allocate(problem.column.dtype, size), step * lanes + column % lanes
        )
        # Panels are read whole, and stale lanes could hold denormals, which are slow.
        zero, (start, length, capacity) = term.constant(0, operand.dtype), block[across]
        if loops.vector != across.name:
            if length % lanes != 0:
                operand = term.Guard((across.extent - 1 - across,), operand, zero)
            padded = Span(start, round_up(length, lanes), round_up(capacity, lanes))
            self._pack(operand, place, {**block, across: padded}, (across, *problem.depth), loops)
            return {problem.column: place}.get
        offsets, builder = offsets_of(operand, self.frame.place), self.frame.builder
        row_by_row = all(stride(each, across) in (0, 1) for each in offsets)
        axes = (*problem.depth, across) if row_by_row else (across, *problem.depth)
        for point in points(self.batch, block, axes, loops):
            if row_by_row:
                self._prefetch_below(point, operand)
            evaluator = Evaluator(point, self.frame.place)
            value = evaluator.value(operand)
            if point.mask:
                value = builder.apply("where", point.mask, value, evaluator.value(zero))
            Point(builder, point.axes, point.width).store(value, place)
        return {operand: place}.get

    def _prefetch_below(self, point: Point, operand: Term) -> None:
        """No prefetcher of the chip follows a strip whose rows are a page or so apart."""
        builder = self.frame.builder
        for read in term.reads(operand):
            # A read within a word or a lookup has no one place.
            place = self.frame.place(read) if read.axes.issubset(point.axes) else None
            step = stride(place.offset, self.problem.depth[-1]) if place else None
            if place and step and not at_most(step * read.dtype.bytes, FOLLOWED_BYTES):
                ahead = point.first_lane(place.offset) + ROWS_AHEAD * step
                for lane in range(0, point.width, CACHE_LINE // read.dtype.bytes):
                    builder.prefetch(place.buffer, builder.index(ahead + lane))

    def _pack(self, operand: Term, place: Place, box: Box, axes: Axes, loops: Loops) -> Places:
        Map(self.frame, operand, self.frame.place, place, loops).run(self.batch, box, axes)
        return {operand: place}.get
