"""The skeleton for contractions: matrix products, einsum and every convolution.

    for each tile of rows and columns:          its sums stay in L2
        for each block of the depth:
            pack the operands that need it      padding, casts and prologues happen here
            for each panel of columns:          it stays in L1
                for each few rows:
                    sum over the block          in registers
        run the epilogue over the sums

A convolution's rows are its output positions and its depth is its window, so its matrix is never
formed: only a block of it is, if the input cannot be read in place.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.analysis import Contraction, is_weight
from fusec.dialects.index import (
    Axis,
    Index,
    at_most,
    ceil_div,
    minimum,
    round_up,
    stride,
    substitute,
    total,
)
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Direct, Loops, RegisterTiles
from fusec.dialects.term import Axes, Term
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame, row_pitch
from fusec.lowering.cpu.tiles import (
    Box,
    capacity_of,
    length_of,
    place_in,
    point_of,
    points,
    tiles,
)
from fusec.lowering.evaluate import Evaluator, Places
from fusec.lowering.points import Place, Point

UNROLL = 4


def scheduled_contraction(stage: ComputeOp, schedule: RegisterTiles) -> Contraction:
    orientations = Contraction.orientations(stage.nest)
    return next(each for each in orientations if each.across.name == schedule.vector)


def lower_contraction(frame: Frame, stage: ComputeOp, schedule: RegisterTiles) -> None:
    box, nest, builder = frame.begin(stage), stage.nest, frame.builder
    problem = scheduled_contraction(stage, schedule)
    sizes = dict(zip(nest.axes + nest.reduced, schedule.tile, strict=True))
    assert isinstance(schedule.epilogue, Loops)
    for batch in points(Point(builder), box, problem.batch, Loops()):
        for tile in tiles(builder, box, (*problem.down, problem.across), sizes):
            sums = _Sums(frame, problem, schedule, tile)
            for block in tiles(builder, tile, problem.depth, sizes, even_empty=True):
                _Block(frame, problem, schedule, batch, block, sums).run()
            builder.fence()
            axes = schedule.epilogue.order((*problem.down, problem.across))
            for point in points(batch, tile, axes, schedule.epilogue):
                value = Evaluator(point, sums.place).value(nest.body)
                point.store(value, frame.destination(stage))


class _Sums:
    """A tile's sums, padded to whole register tiles so that those need no masks."""

    def __init__(
        self, frame: Frame, problem: Contraction, schedule: RegisterTiles, tile: Box
    ) -> None:
        self.frame, self.problem, self.tile = frame, problem, tile
        dtype = problem.reduction.dtype
        self.pitch = row_pitch(round_up(tile[problem.across].capacity, schedule.lanes), dtype)
        rows = round_up(capacity_of(tile, problem.down), schedule.rows)
        self.buffer = frame.allocate(dtype, rows * self.pitch)

    def of_row(self, row: Index) -> Place:
        return Place(self.buffer, row * self.pitch + place_in(self.tile, (self.problem.across,)))

    def place(self, node: Term) -> Place | None:
        if node is self.problem.reduction:
            return self.of_row(place_in(self.tile, self.problem.down))
        return self.frame.place(node)


@dataclass
class _Block:
    """Adds one block of the depth to a tile's sums."""

    frame: Frame
    problem: Contraction
    schedule: RegisterTiles
    batch: Point
    box: Box
    sums: _Sums

    def run(self) -> None:
        builder, schedule, across = self.frame.builder, self.schedule, self.problem.across
        self.row_places, self.column_places = self._pack_rows(), self._pack_columns()
        builder.fence()
        self.rows = length_of(self.box, self.problem.down)
        self.panels = ceil_div(self.box[across].length, schedule.lanes)
        short = schedule.short_rows if self.rows % schedule.rows != 0 else 0
        # Rows left over take a whole register tile, unless the short one holds them.
        self.full_tiles = (self.rows + schedule.rows - 1 - short) // schedule.rows
        for panel in builder.loop(self.panels, "panel"):
            for number in builder.loop(self.full_tiles, "rows"):
                self._register_tile(panel, number, schedule.rows)
            left_over = minimum(1, self.rows - self.full_tiles * schedule.rows) if short else 0
            if not at_most(left_over, 0):
                for _ in builder.loop(left_over, "rest"):
                    self._register_tile(panel, self.full_tiles, short)

    def _pack(self, operand: Term, place: Place, axes: Axes, loops: Loops, pad: bool) -> Places:
        builder = self.frame.builder
        for point in points(self.batch, self.box, axes, loops):
            value = Evaluator(point, self.frame.place).value(operand)
            if pad and point.mask:
                # Stale lanes could hold denormals, which some chips multiply slowly.
                zero = builder.constant(0, operand.dtype)
                value = builder.apply("where", point.mask, value, zero)
                point = Point(builder, point.axes, point.width)
            point.store(value, place)
        return lambda node: place if node is operand else None

    def _pack_rows(self) -> Places:
        problem, box, loops = self.problem, self.box, self.schedule.row_operand
        if not isinstance(loops, Loops):
            return self.frame.place
        outer, inner = problem.down, problem.depth
        if any(axis.name == loops.vector for axis in outer):
            outer, inner = inner, outer
        pitch = row_pitch(capacity_of(box, inner), problem.row.dtype)
        buffer = self.frame.allocate(problem.row.dtype, capacity_of(box, outer) * pitch)
        place = Place(buffer, place_in(box, outer) * pitch + place_in(box, inner))
        return self._pack(problem.row, place, loops.order(outer + inner), loops, False)

    def _pack_columns(self) -> Places:
        problem, box, loops = self.problem, self.box, self.schedule.column_operand
        if not isinstance(loops, Loops):
            return self.frame.place
        lanes, across = self.schedule.lanes, problem.across
        depth, column = capacity_of(box, problem.depth), place_in(box, (across,))
        size = round_up(box[across].capacity, lanes) * depth
        offset = (column // lanes * depth + place_in(box, problem.depth)) * lanes + column % lanes
        place = Place(self.frame.allocate(problem.column.dtype, size), offset)
        offsets = self._offsets(problem.column, self.frame.place)
        row_by_row = all(stride(each, across) in (0, 1) for each in offsets)
        axes = (*problem.depth, across) if row_by_row else (across, *problem.depth)
        return self._pack(problem.column, place, axes, loops, True)

    @staticmethod
    def _offsets(operand: Term, places: Places) -> list[Index]:
        if place := places(operand):
            return [place.offset]
        return [place.offset for read in term.reads(operand) if (place := places(read))]

    def _register_tile(self, panel: Index, number: Index, height: int) -> None:
        builder, problem, schedule = self.frame.builder, self.problem, self.schedule
        dtype, first = problem.reduction.dtype, number * schedule.rows
        start = self.box[problem.across].start + panel * schedule.lanes
        columns = self.batch.across(problem.across, start, schedule.lanes)
        rows = [self.batch.at(self._row(first + row)) for row in range(height)]
        prefetch = self._prefetcher(columns, panel, number)

        def step(depth: dict[Axis, Index], sums: Values) -> Values:
            right = Evaluator(columns.at(depth), self.column_places).value(problem.column)
            prefetch(depth)
            lefts = (Evaluator(row.at(depth), self.row_places).value(problem.row) for row in rows)
            if dtype.is_float:
                return [builder.apply("fma", x, right, s) for x, s in zip(lefts, sums, strict=True)]
            products = (builder.apply("mul", left, right) for left in lefts)
            return [builder.apply("add", s, p) for p, s in zip(products, sums, strict=True)]

        zero = builder.constant(0.0 if dtype.is_float else 0, dtype, schedule.lanes)
        sums = self._over_depth(self._depth_loops(), {}, [zero] * height, step)
        blocks_before = total(self.box[axis].start for axis in problem.depth)
        for row, value in enumerate(sums):
            place = self.sums.of_row(first + row)
            if blocks_before != 0:
                earlier = self._earlier_sums(columns, place, blocks_before, zero)
                value = builder.apply("add", earlier, value)
            columns.store(value, place)

    def _earlier_sums(self, at: Point, place: Place, before: Index, zero: SSAValue) -> SSAValue:
        return self.frame.builder.apply("where", at.holds(before - 1), at.load(place), zero)

    def _row(self, row: Index) -> dict[Axis, Index]:
        """A row past the end repeats the last one, and its sums are never used."""
        builder = self.frame.builder
        if self.rows % self.schedule.rows != 0 and not at_most(row + 1, self.rows):
            row = builder.bind(builder.index(minimum(row, self.rows - 1)), self.rows, "row")
        return point_of(self.box, self.problem.down, row)

    def _depth_loops(self) -> list[Axes]:
        """Axes share a loop where both operands run on from one to the next."""
        problem, loops = self.problem, [self.problem.depth[-1:]]
        offsets = self._offsets(problem.row, self.row_places)
        offsets += self._offsets(problem.column, self.column_places)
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
    ) -> Values:
        if not loops:
            return step(depth, sums)

        def trip(counter: Index, sums: Values) -> Values:
            deeper = {**depth, **point_of(self.box, loops[0], counter)}
            return self._over_depth(loops[1:], deeper, sums, step)

        trips = length_of(self.box, loops[0])
        unroll = trips if isinstance(trips, int) and trips < 2 * UNROLL else UNROLL
        return self.frame.builder.repeat(trips, sums, trip, "k", 1 if loops[1:] else unroll)

    def _prefetcher(
        self, columns: Point, panel: Index, number: Index
    ) -> Callable[[dict[Axis, Index]], None]:
        """While the rows go through one panel of a weight, they fetch the next from memory."""
        builder, problem, box, lanes = (
            self.frame.builder,
            self.problem,
            self.box,
            self.schedule.lanes,
        )
        reads = term.reads(problem.column)
        direct = isinstance(self.schedule.column_operand, Direct)
        place = self.frame.place(reads[0]) if direct and is_weight(reads[0]) else None
        if place is None:
            return lambda depth: None

        def panel_at(column: Index, depth: dict[Axis, Index]) -> Index:
            return self.batch.at({problem.across: column, **depth}).resolve(place.offset)

        span, length = box[problem.across], length_of(box, problem.depth)
        here = {axis: box[axis].start for axis in problem.depth}
        origin = dict.fromkeys(problem.depth, 0)
        following = builder.index(panel_at(span.start + (panel + 1) * lanes, here))
        next_block = builder.index(panel_at(span.start, here) + length * lanes)
        next_tile = builder.index(panel_at(span.start + self.panels * lanes, {**origin}))
        remaining = total(a.extent - box[a].start - box[a].length for a in problem.depth)
        after = builder.apply("where", columns.holds(remaining - 1), next_block, next_tile)
        base = builder.apply("where", columns.holds(self.panels - panel - 2), following, after)
        pace = ceil_div(lanes, ceil_div(self.rows, self.schedule.rows))
        base = builder.apply("add", base, builder.index(number * length * pace))

        def prefetch(depth: dict[Axis, Index]) -> None:
            done = builder.index(substitute(place_in(box, problem.depth), depth) * pace)
            builder.prefetch(place.buffer, builder.apply("add", base, done))

        return prefetch
