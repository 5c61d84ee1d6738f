"""The innermost loops of every contraction: register tiles that go through panels of columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from fusec.dialects.analysis import Contraction
from fusec.dialects.index import (
    Axis,
    Index,
    at_most,
    ceil_div,
    maximum,
    minimum,
    product,
    stride,
    substitute,
)
from fusec.dialects.kernel import CACHE_LINE, element_of
from fusec.dialects.schedule import RegisterTiles
from fusec.dialects.term import Axes, Dot
from fusec.lowering.builder import Values
from fusec.lowering.cpu.operands import offsets_of
from fusec.lowering.cpu.streams import in_streams
from fusec.lowering.cpu.tiles import Box, Span, length_of, piece, place_in, point_of
from fusec.lowering.evaluate import Evaluator, Places
from fusec.lowering.points import Place, Point

UNROLL = 4
FULLY_UNROLLED = 9


class Ahead(NamedTuple):
    """Where the panel that comes next starts."""

    buffer: SSAValue
    offset: SSAValue


class Piece(NamedTuple):
    """One register tile's part of a block."""

    panel: Index
    number: Index
    columns: Span
    rows: Span
    """Counted in row-major order from the block's first."""


@dataclass
class Block:
    """A box of a contraction whose operands are ready to be read."""

    problem: Contraction
    schedule: RegisterTiles
    batch: Point
    box: Box
    row_places: Places
    column_places: Places
    widen: Callable[[Piece], Places] | None = None
    """Gives the copy of a panel that tall register tiles read."""
    outline: bool = True
    """Whether a register tile is a function, which has the registers to itself."""

    def __post_init__(self) -> None:
        self.builder = self.batch.builder
        self.rows = length_of(self.box, self.problem.down)
        self.panels = ceil_div(self.box[self.problem.across].length, self.schedule.lanes)

    def pieces(self) -> Iterator[Piece]:
        """Loops over the panels, and over the rows within each."""
        builder, schedule, span = self.builder, self.schedule, self.box[self.problem.across]
        every_row = Span(0, self.rows, self.rows)
        builder.fence()
        for panel in builder.loop(self.panels, "panel"):
            columns = piece(builder, span, schedule.lanes, panel, even_empty=False)
            for number in builder.loop(ceil_div(self.rows, schedule.rows), "rows"):
                rows = piece(builder, every_row, schedule.rows, number, even_empty=False)
                yield Piece(panel, number, columns, rows)

    def multiply(
        self, part: Piece, sums: Callable[[Index], Place], ahead: Ahead | None, resumes: Index = -1
    ) -> Values:
        """Store each row's sums, or add them to those in memory if `resumes` is zero or more."""
        builder, tall, short = self.builder, self.schedule.rows, self.schedule.short_rows

        def tile(height: int) -> Values:
            widen = self.widen if height == tall else None
            block = replace(self, column_places=widen(part)) if widen else self
            for _ in builder.loop(1, "tile", outline=self.outline):
                block._register_tile(part, height, sums, ahead, resumes)
            return ()

        fits_short = short - part.rows.length if short else -1
        return builder.choose(fits_short, lambda: tile(short), lambda: tile(tall))

    def _register_tile(
        self,
        part: Piece,
        height: int,
        place_of: Callable[[Index], Place],
        ahead: Ahead | None,
        resumes: Index,
    ) -> None:
        builder, problem, lanes = self.builder, self.problem, self.schedule.lanes
        dtype, first = problem.reduction.dtype, part.rows.start
        columns = self.batch.across(problem.across, part.columns.start, lanes)
        rows = [self.batch.at(self._row(first + row, height)) for row in range(height)]
        alone = height < self.schedule.rows or at_most(self.rows, height)
        streams = self.schedule.streams if alone else 1

        def step(depth: dict[Axis, Index], sums: Values) -> Values:
            right = Evaluator(columns.at(depth), self.column_places).value(problem.column)
            if ahead and streams == 1:
                self._prefetch(ahead, part.number, depth)
            lefts = (Evaluator(row.at(depth), self.row_places).value(problem.row) for row in rows)
            return [self._add_product(x, right, s) for x, s in zip(lefts, sums, strict=True)]

        zero = builder.constant(0.0 if dtype.is_float else 0, dtype, lanes)
        sums = self._over_depth(self._depth_loops(), {}, [zero] * height, step, streams)

        def store(add: bool) -> Values:
            for row, value in enumerate(sums):
                place = place_of(row)
                columns.store(
                    builder.apply("add", columns.load(place), value) if add else value, place
                )
            return ()

        if at_most(resumes, -1):
            store(add=False)
        else:
            builder.branch(columns.holds(resumes), lambda: store(True), lambda: store(False))

    def _add_product(self, row: SSAValue, column: SSAValue, total: SSAValue) -> SSAValue:
        builder, body = self.builder, self.problem.reduction.body
        if isinstance(body, Dot):
            words = (row, column) if body.children[0] is self.problem.row else (column, row)
            return builder.dot(words, body.factors, total)
        return builder.multiply_add(row, column, total)

    def _row(self, row: Index, height: int) -> dict[Axis, Index]:
        """A row past the end repeats the last one, and its sums are never used."""
        rest = self.rows % self.schedule.rows
        fits = rest == 0 or rest == self.schedule.short_rows
        if not (fits or at_most(row + 1, self.rows)):
            row = self.builder.bind(
                self.builder.index(minimum(row, self.rows - 1)), self.rows, "row"
            )
        return point_of(self.box, self.problem.down, row)

    def _depth_loops(self) -> list[Axes]:
        """Axes share a loop where both operands run on from one to the next."""
        problem, loops = self.problem, [self.problem.depth[-1:]]
        offsets = offsets_of(problem.row, self.row_places)
        offsets += offsets_of(problem.column, self.column_places)
        for axis in reversed(problem.depth[:-1]):
            joined = (axis, *loops[0])
            counter = Axis("depth", length_of(self.box, joined))
            moved = [substitute(each, point_of(self.box, joined, counter)) for each in offsets]
            if all(stride(each, counter) is not None for each in moved):
                loops[0] = joined
            else:
                loops.insert(0, (axis,))
        return loops

    def _over_depth(
        self,
        loops: list[Axes],
        depth: dict[Axis, Index],
        sums: Values,
        step: Callable[[dict[Axis, Index], Values], Values],
        streams: int = 1,
    ) -> Values:
        if not loops:
            return step(depth, sums)

        def trip(counter: Index, sums: Values) -> Values:
            deeper = {**depth, **point_of(self.box, loops[0], counter)}
            return self._over_depth(loops[1:], deeper, sums, step)

        trips = length_of(self.box, loops[0])
        steps = product(length_of(self.box, axes) for axes in loops)
        if isinstance(trips, int) and at_most(steps, FULLY_UNROLLED):
            return self.builder.repeat(trips, sums, trip, "k", trips)
        if streams > 1:
            return in_streams(self.builder, trips, streams, sums, trip)
        return self.builder.repeat(trips, sums, trip, "k", 1 if loops[1:] else UNROLL)

    def _prefetch(self, ahead: Ahead, number: Index, depth: dict[Axis, Index]) -> None:
        """While the rows go through one panel, each register tile fetches its part of the next."""
        builder, axes = self.builder, self.problem.depth
        schedule = self.schedule
        fetching = self.rows - schedule.short_rows if schedule.streams > 1 else self.rows
        pace = ceil_div(schedule.lanes, ceil_div(maximum(fetching, 1), schedule.rows))
        own = builder.index(number * length_of(self.box, axes) * pace)
        done = builder.index(substitute(place_in(self.box, axes), depth) * pace)
        start = builder.apply("add", ahead.offset, own)
        here, line = builder.apply("add", start, done), CACHE_LINE // element_of(ahead.buffer).bytes
        for step in range(0, pace if isinstance(pace, int) else 1, line):
            builder.prefetch(ahead.buffer, builder.apply("add", here, builder.index(step)))
