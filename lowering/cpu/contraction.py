"""The skeleton for contractions: matrix products, einsum and every convolution.

    for each tile of rows and columns:          its sums stay in L2
        for each block of the depth:
            pack the operands that need it
            for each panel of columns:          it stays in L1
                for each few rows:
                    sum over the block          in registers
        run the epilogue over the sums

A convolution's rows are its output positions and its depth is its window, so its matrix is never
formed: the register tiles read windows of the input, or of a padded patch of it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from fusec.dialects import term
from fusec.dialects.analysis import Contraction, is_weight
from fusec.dialects.index import (
    Axis,
    Index,
    at_most,
    ceil_div,
    minimum,
    product,
    round_up,
    stride,
    substitute,
    total,
)
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Direct, Loops, Patch, RegisterTiles
from fusec.dialects.term import Axes, Term
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame, row_pitch
from fusec.lowering.cpu.operands import Packer, offsets_of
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
FULLY_UNROLLED = 9


def scheduled_contraction(stage: ComputeOp, schedule: RegisterTiles) -> Contraction:
    orientations = Contraction.orientations(stage.nest)
    return next(each for each in orientations if each.across.name == schedule.vector)


def lower_contraction(frame: Frame, stage: ComputeOp, schedule: RegisterTiles) -> None:
    box, nest, builder = frame.begin(stage), stage.nest, frame.builder
    problem = scheduled_contraction(stage, schedule)
    sizes = dict(zip(nest.axes + nest.reduced, schedule.tile, strict=True))
    for batch in points(Point(builder), box, problem.batch, Loops()):
        for tile in tiles(builder, box, (*problem.down, problem.across), sizes):
            sums = _Sums(frame, problem, schedule, tile)
            packer, rows, columns = Packer(frame, problem, batch), frame.place, frame.place
            if isinstance(schedule.row_operand, Patch):
                rows = packer.patch(tile, schedule.row_operand.loops)
            for block in tiles(builder, tile, problem.depth, sizes, even_empty=True):
                if isinstance(schedule.row_operand, Loops):
                    rows = packer.rows(block, schedule.row_operand)
                if isinstance(schedule.column_operand, Loops):
                    columns = packer.columns(block, schedule.column_operand)
                _Block(frame, problem, schedule, batch, block, sums, rows, columns).run()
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
    row_places: Places
    column_places: Places

    def run(self) -> None:
        builder, schedule, across = self.frame.builder, self.schedule, self.problem.across
        builder.fence()
        self.rows = length_of(self.box, self.problem.down)
        self.panels = ceil_div(self.box[across].length, schedule.lanes)
        short = schedule.short_rows if self.rows % schedule.rows != 0 else 0
        # Rows left over take a whole register tile, unless the short one holds them.
        self.full_tiles = (self.rows + schedule.rows - 1 - short) // schedule.rows
        for panel in builder.loop(self.panels, "panel", outline=True):
            for number in builder.loop(self.full_tiles, "rows"):
                self._register_tile(panel, number, schedule.rows)
            left_over = minimum(1, self.rows - self.full_tiles * schedule.rows) if short else 0
            if not at_most(left_over, 0):
                for _ in builder.loop(left_over, "rest"):
                    self._register_tile(panel, self.full_tiles, short)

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

        def store(add: bool) -> Values:
            for row, value in enumerate(sums):
                place = self.sums.of_row(first + row)
                columns.store(
                    builder.apply("add", columns.load(place), value) if add else value, place
                )
            return ()

        if blocks_before == 0:
            store(add=False)
        else:
            builder.branch(
                columns.holds(blocks_before - 1), lambda: store(True), lambda: store(False)
            )

    def _row(self, row: Index) -> dict[Axis, Index]:
        """A row past the end repeats the last one, and its sums are never used."""
        builder = self.frame.builder
        if self.rows % self.schedule.rows != 0 and not at_most(row + 1, self.rows):
            row = builder.bind(builder.index(minimum(row, self.rows - 1)), self.rows, "row")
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
    ) -> Values:
        if not loops:
            return step(depth, sums)

        def trip(counter: Index, sums: Values) -> Values:
            deeper = {**depth, **point_of(self.box, loops[0], counter)}
            return self._over_depth(loops[1:], deeper, sums, step)

        trips = length_of(self.box, loops[0])
        steps = product(length_of(self.box, axes) for axes in loops)
        if isinstance(trips, int) and at_most(steps, FULLY_UNROLLED):
            return self.frame.builder.repeat(trips, sums, trip, "k", trips)
        return self.frame.builder.repeat(trips, sums, trip, "k", 1 if loops[1:] else UNROLL)

    def _prefetcher(
        self, columns: Point, panel: Index, number: Index
    ) -> Callable[[dict[Axis, Index]], None]:
        """While the rows go through one panel of a weight, they fetch the next from memory."""
        builder, problem, box = self.frame.builder, self.problem, self.box
        lanes = self.schedule.lanes
        reads = term.reads(problem.column)
        direct = isinstance(self.schedule.column_operand, Direct)
        place = self.frame.place(reads[0]) if direct and is_weight(reads[0]) else None
        if place is None:
            return lambda depth: None

        def panel_at(column: Index, depth: dict[Axis, Index]) -> Index:
            return self.batch.at({problem.across: column, **depth}).resolve(place.offset)

        span, length = box[problem.across], length_of(box, problem.depth)
        here = {axis: box[axis].start for axis in problem.depth}
        origin: dict[Axis, Index] = dict.fromkeys(problem.depth, 0)
        following = builder.index(panel_at(span.start + (panel + 1) * lanes, here))
        next_block = builder.index(panel_at(span.start, here) + length * lanes)
        next_tile = builder.index(panel_at(span.start + self.panels * lanes, origin))
        remaining = total(a.extent - box[a].start - box[a].length for a in problem.depth)
        after = builder.apply("where", columns.holds(remaining - 1), next_block, next_tile)
        base = builder.apply("where", columns.holds(self.panels - panel - 2), following, after)
        pace = ceil_div(lanes, ceil_div(self.rows, self.schedule.rows))
        base = builder.apply("add", base, builder.index(number * length * pace))

        def prefetch(depth: dict[Axis, Index]) -> None:
            done = builder.index(substitute(place_in(box, problem.depth), depth) * pace)
            builder.prefetch(place.buffer, builder.apply("add", base, done))

        return prefetch
