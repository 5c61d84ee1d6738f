"""The skeleton for contractions: matrix products, einsum and every convolution.

    for each tile of rows and columns:
        for each block of the depth:            its rows and a panel stay in L2
            pack the operands that need it
            for each panel of columns:
                for each few rows:
                    sum over the block          in registers
                    after the last block, run the epilogue

A convolution's rows are its output positions and its depth is its window, so its matrix is never
formed: the register tiles read windows of the input, or of a padded patch of it.
"""

from dataclasses import dataclass
from functools import partial

from fusec.dialects import term
from fusec.dialects.analysis import Contraction, is_weight, volume
from fusec.dialects.index import Axis, Index, at_most, minimum, round_up, stride, total
from fusec.dialects.kernel import CACHE_LINE
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Direct, Loops, Patch, RegisterTiles, Winograd
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame, is_staged, row_pitch
from fusec.lowering.cpu.maps import epilogue_of
from fusec.lowering.cpu.masks import largest_in, where_needed
from fusec.lowering.cpu.operands import Packer
from fusec.lowering.cpu.panels import Ahead, Block, Piece
from fusec.lowering.cpu.tiles import (
    Box,
    Span,
    capacity_of,
    length_of,
    place_in,
    point_of,
    points,
    tiles,
)
from fusec.lowering.cpu.winograd.skeleton import WinogradTile
from fusec.lowering.evaluate import Places
from fusec.lowering.points import Place, Point

STORING_DEPTH = 16


def waits_for_stores(problem: Contraction) -> bool:
    """Whether its sums are so short that storing them takes longer than making them."""
    return at_most(volume(problem.depth), STORING_DEPTH)


def scheduled_contraction(stage: ComputeOp, schedule: RegisterTiles) -> Contraction:
    orientations = Contraction.orientations(stage.nest)
    return next(each for each in orientations if each.across.name == schedule.vector)


def lower_contraction(frame: Frame, stage: ComputeOp, schedule: RegisterTiles) -> None:
    box, nest, builder = frame.begin(stage), stage.nest, frame.builder
    problem = scheduled_contraction(stage, schedule)
    sizes = dict(zip(nest.axes + nest.reduced, schedule.tile, strict=True))
    for batch in points(Point(builder), box, problem.batch, Loops()):
        for tile in tiles(builder, box, (*problem.down, problem.across), sizes):
            if isinstance(schedule.row_operand, Winograd):
                WinogradTile(frame, stage, problem, schedule, batch, tile).run()
            else:
                _Tile(frame, stage, problem, schedule, batch, tile, sizes).run()


@dataclass
class _Tile:
    frame: Frame
    stage: ComputeOp
    problem: Contraction
    schedule: RegisterTiles
    batch: Point
    box: Box
    sizes: dict[Axis, Index]

    def __post_init__(self) -> None:
        problem, schedule, box = self.problem, self.schedule, self.box
        self.builder, dtype = self.frame.builder, problem.reduction.dtype
        self.is_eager = schedule.epilogue.vector == schedule.epilogue.stored == schedule.vector
        """Whether each register tile is finished at once, so its stores overlap the next's sums."""
        one_block = all(at_most(box[axis].capacity, self.sizes[axis]) for axis in problem.depth)
        self.keeps_sums = not (self.is_eager and one_block)
        few_rows = at_most(capacity_of(box, problem.down), schedule.rows)
        self.only_stores = few_rows and waits_for_stores(problem)
        """The chip follows stores along a few rows, so prefetches and calls only hold them up."""
        # Padded to whole register tiles, so that those need no masks.
        rows, self.pitch = schedule.rows, schedule.lanes
        if self.keeps_sums:
            rows = round_up(capacity_of(box, problem.down), rows)
            self.pitch = row_pitch(round_up(box[problem.across].capacity, self.pitch), dtype)
        self.sums = self.frame.allocate(dtype, rows * self.pitch)

    def run(self) -> None:
        frame, problem, schedule = self.frame, self.problem, self.schedule
        packer, rows, columns = Packer(frame, problem, self.batch), frame.place, frame.place
        if isinstance(schedule.row_operand, Patch):
            for _ in packer.unless_kept(problem.row, self.box, problem.down):
                rows = packer.patch(self.box, schedule.row_operand.loops)
        for box in tiles(self.builder, self.box, problem.depth, self.sizes, even_empty=True):
            if isinstance(schedule.row_operand, Loops):
                for _ in packer.unless_kept(problem.row, box, problem.down):
                    rows = packer.rows(box, schedule.row_operand)
            if isinstance(schedule.column_operand, Loops):
                for _ in packer.unless_kept(problem.column, box, (problem.across,)):
                    columns = packer.columns(box, schedule.column_operand, schedule.lanes)
            widen = partial(self._widened, packer, box) if schedule.widens else None
            outline = not self.only_stores
            self._add(Block(problem, schedule, self.batch, box, rows, columns, widen, outline))
        if not self.is_eager:
            self.builder.fence()
            axes = schedule.epilogue.order((*problem.down, problem.across))
            offset = place_in(self.box, problem.down) * self.pitch + self._column
            epilogue = epilogue_of(frame, self.stage, Place(self.sums, offset), schedule.epilogue)
            epilogue.run(self.batch, self.box, axes)

    def _widened(self, packer: Packer, box: Box, part: Piece) -> Places:
        """The first register tile of a panel makes the copy."""
        across, lanes, places = self.problem.across, self.schedule.lanes, self.frame.place
        panel = {**box, across: Span(part.columns.start, lanes, lanes)}
        for _ in self.builder.loop(1 - minimum(part.number, 1), "first"):
            places = packer.columns(panel, Loops(across.name, lanes, lanes), lanes)
        self.builder.fence()
        return places

    def _add(self, block: Block) -> None:
        depth, box = self.problem.depth, block.box
        before = total(box[axis].start for axis in depth)
        remaining = total(axis.extent - box[axis].start - box[axis].length for axis in depth)
        for part in block.pieces():
            ahead = None if self.only_stores else self._next_panel(block, part.panel, remaining)
            multiply = partial(
                block.multiply, part, partial(self._sums_of, part), ahead, before - 1
            )
            self.builder.choose(self._use_of(part), multiply)
            if self.is_eager and remaining == 0:
                self._finish_rows(part)
            elif self.is_eager:
                is_last = self.builder.holds(-remaining)
                self.builder.branch(is_last, partial(self._finish_rows, part), tuple)

    def _use_of(self, part: Piece) -> Index:
        """Less than zero if a mask, such as causal attention's, hides all of a register tile."""
        if len(self.problem.down) != 1 or self.schedule.widens:  # The first tile has to widen.
            return 0
        (down,) = self.problem.down
        rows = part.rows._replace(start=self.box[down].start + part.rows.start)
        spans = {down: rows, self.problem.across: part.columns}
        return self.batch.resolve(largest_in(spans, where_needed(self.stage.nest)))

    def _sums_of(self, part: Piece, row: Index) -> Place:
        across = self.problem.across
        if not self.keeps_sums:
            return Place(self.sums, row * self.pitch + across - part.columns.start)
        return Place(self.sums, (part.rows.start + row) * self.pitch + self._column)

    @property
    def _column(self) -> Index:
        return place_in(self.box, (self.problem.across,))

    def _finish_rows(self, part: Piece) -> Values:
        problem, across = self.problem, self.problem.across
        self.builder.fence()
        for row in self.builder.loop(part.rows.length, "row"):
            start = self.batch.at(point_of(self.box, problem.down, part.rows.start + row))
            if not self.only_stores:
                self._prefetch_row(part.rows.start + row + self.schedule.rows, part.columns.start)
            sums, loops = self._sums_of(part, row), self.schedule.epilogue
            epilogue = epilogue_of(self.frame, self.stage, sums, loops)
            epilogue.run(start, {across: part.columns}, (across,))
        return ()

    def _prefetch_row(self, row: Index, column: Index) -> None:
        """What the next register tile's epilogue will read and write."""
        problem, nest = self.problem, self.stage.nest
        at = self.batch.at({**point_of(self.box, problem.down, row), problem.across: column})
        by_row = [
            (read.value, read.indices)
            for read in nest.reads
            if not read.axes.isdisjoint(problem.down) and read.axes.issubset(nest.axes)
        ]
        for value, indices in (*by_row, (self.stage.result, nest.store)):
            place = self.frame.element(value, indices)
            if not is_staged(value) and stride(place.offset, problem.across) == 1:
                for step in range(0, self.schedule.lanes, CACHE_LINE // place.dtype.bytes):
                    offset = self.builder.index(at.resolve(place.offset) + step)
                    self.builder.prefetch(place.buffer, offset)

    def _next_panel(self, block: Block, panel: Index, remaining: Index) -> Ahead | None:
        """Of a weight, which comes from memory."""
        builder, problem, box, lanes = self.builder, self.problem, block.box, self.schedule.lanes
        reads = term.reads(problem.column)
        direct = isinstance(self.schedule.column_operand, Direct)
        place = self.frame.place(reads[0]) if direct and is_weight(reads[0]) else None
        if place is None:
            return None

        def panel_at(column: Index, depth: dict[Axis, Index]) -> Index:
            return self.batch.at({problem.across: column, **depth}).resolve(place.offset)

        span, length = box[problem.across], length_of(box, problem.depth)
        here = {axis: box[axis].start for axis in problem.depth}
        following = builder.index(panel_at(span.start + (panel + 1) * lanes, here))
        if remaining == 0:
            return Ahead(place.buffer, following)
        origin: dict[Axis, Index] = dict.fromkeys(problem.depth, 0)
        next_block = builder.index(panel_at(span.start, here) + length * lanes)
        next_tile = builder.index(panel_at(span.start + block.panels * lanes, origin))
        after = builder.apply("where", builder.holds(remaining - 1), next_block, next_tile)
        within = builder.holds(block.panels - panel - 2)
        return Ahead(place.buffer, builder.apply("where", within, following, after))
