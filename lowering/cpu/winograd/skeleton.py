"""The skeleton for one tile of a convolution.

    pack the patch of input under the tile
    spread each block of it over the points
    for each panel of columns:
        for each point: multiply the blocks by that point's weights, in register tiles
        gather each block's products into its sums
        if a sum is not finite, compute the panel's sums directly
        run the epilogue

The transforms would smear a NaN or an infinity over its block, and so the direct way is kept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from fusec.dialects import term
from fusec.dialects.analysis import Contraction
from fusec.dialects.index import Axis, Index, ceil_div, flatten, substitute
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Loops, RegisterTiles, Winograd
from fusec.dtypes import DType
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame, row_pitch
from fusec.lowering.cpu.maps import epilogue_of
from fusec.lowering.cpu.operands import Packer
from fusec.lowering.cpu.panels import Ahead, Block, Piece
from fusec.lowering.cpu.tiles import (
    Box,
    Span,
    capacity_of,
    length_of,
    piece,
    place_in,
    point_of,
    points,
    whole,
)
from fusec.lowering.cpu.winograd.problem import Convolution
from fusec.lowering.cpu.winograd.transforms import Transform
from fusec.lowering.points import Place, Point

_Grid = Callable[[Sequence[Index]], Place]
"""Where each element of one block is, given its place along each filter."""


@dataclass
class WinogradTile:
    frame: Frame
    stage: ComputeOp
    problem: Contraction
    schedule: RegisterTiles
    batch: Point
    box: Box

    def __post_init__(self) -> None:
        problem, frame, lanes = self.problem, self.frame, self.schedule.lanes
        assert isinstance(self.schedule.row_operand, Winograd)
        self.builder, self.method = frame.builder, self.schedule.row_operand
        convolution = self.convolution = Convolution.of(problem, self.method.outputs)
        self.transforms = [each.transform for each in convolution.filters]
        self.blocks: dict[Axis, Span] = {}
        self.padded = {**self.box}
        """The tile, rounded up to whole blocks."""
        for axis, size in convolution.block.items():
            start, length, capacity = self.box[axis]
            count = self.blocks[axis] = Span(0, ceil_div(length, size), ceil_div(capacity, size))
            self.padded[axis] = Span(start, count.length * size, count.capacity * size)

        most = capacity_of(self.blocks, problem.down)
        self.products = self._planes(most + self.schedule.rows - 1, lanes)
        sums = frame.allocate(DType.F32, capacity_of(self.padded, problem.down) * lanes)
        self.sums = Place(sums, place_in(self.padded, problem.down) * lanes)
        self.between = frame.allocate(DType.F32, 2 * convolution.points * self.method.lanes)
        self.spoilt = Place(frame.allocate(DType.BOOL, 1), 0)

    def _planes(self, rows: Index, pitch: Index) -> Callable[[Index, Index], Place]:
        """A matrix for each point. The result gives the start of a point's row."""
        plane = row_pitch(rows * pitch, DType.F32)
        buffer = self.frame.allocate(DType.F32, self.convolution.points * plane)
        return lambda point, row: Place(buffer, point * plane + row * pitch)

    def run(self) -> None:
        problem, builder, lanes = self.problem, self.builder, self.schedule.lanes
        most, channels = capacity_of(self.blocks, problem.down), self.convolution.channel.extent
        packer = Packer(self.frame, problem, self.batch)
        for _ in packer.unless_kept(problem.row, self.box, problem.down):
            self.patch = self._patch()
            self.spread = self._planes(most, row_pitch(channels, DType.F32))
            self._spread()
        span = self.box[problem.across]
        for panel in builder.loop(ceil_div(span.length, lanes), "panel"):
            columns = piece(builder, span, lanes, panel, even_empty=False)
            self._multiply(columns)
            self.batch.store(builder.constant(False, DType.BOOL), self.spoilt)
            self._gather(columns.start)
            builder.branch(self.batch.load(self.spoilt), partial(self._directly, columns), tuple)
            self._finish(columns)

    def _patch(self) -> Place:
        """Blocks that hang over the edge see zeros there."""
        row, ends = self.problem.row, list[Index]()
        for position, tap, transform in self.convolution.filters:
            if position.extent % transform.outputs != 0:
                ends.append(position.extent + tap.extent - 2 - position - tap)
        # `term.guard` would find that these always hold, as they do but for the overhang.
        row = term.Guard(tuple(ends), row, term.constant(0, row.dtype)) if ends else row
        packer = Packer(self.frame, replace(self.problem, row=row), self.batch)
        place = packer.patch(self.padded, self.method.loops, self.convolution.channel)(row)
        assert place is not None
        return place

    def _vectors(self, axis: Axis, span: Span) -> Iterator[tuple[Point, Index, Index]]:
        """Each block's first position, with the block's number and the lane along `axis`."""
        down, width = self.problem.down, self.method.lanes
        self.builder.fence()
        for counted in points(self.batch, self.blocks, down, Loops()):
            number = counted.resolve(place_in(self.blocks, down))
            sizes = self.convolution.block.items()
            corner = counted.at({a: self.box[a].start + counted.axes[a] * n for a, n in sizes})
            for point in points(corner, {axis: span}, (axis,), Loops(axis.name, width, width)):
                yield point, number, (axis - span.start) % width

    def _spread(self) -> None:
        channel, filters, patch = self.convolution.channel, self.convolution.filters, self.patch

        def inputs(steps: Sequence[Index]) -> Place:
            taps = {each.tap: step for each, step in zip(filters, steps, strict=True)}
            return Place(patch.buffer, substitute(patch.offset, taps))

        for point, number, lane in self._vectors(channel, whole((channel,))[channel]):
            spread = partial(self._at_point, self.spread, number, channel)
            self._transform(point, lane, inputs, spread, gathering=False)

    def _gather(self, first: Index) -> None:
        across, lanes = self.problem.across, self.schedule.lanes

        def sums(steps: Sequence[Index]) -> Place:
            pairs = zip(self.convolution.filters, steps, strict=True)
            moved = {each.position: each.position + step for each, step in pairs}
            return Place(self.sums.buffer, substitute(self.sums.offset, moved) + across - first)

        for point, number, lane in self._vectors(across, Span(first, lanes, lanes)):
            products = partial(self._at_point, self.products, number, across - first)
            self._transform(point, lane, products, sums, gathering=True)
        self.builder.fence()

    def _at_point(
        self,
        planes: Callable[[Index, Index], Place],
        row: Index,
        column: Index,
        at: Sequence[Index],
    ) -> Place:
        return planes(flatten(at, [each.points for each in self.transforms]), row).after(column)

    def _transform(
        self, point: Point, lane: Index, source: _Grid, target: _Grid, gathering: bool
    ) -> None:
        """One vector of one block, along each filter in turn."""
        shape = [each.points for each in self.transforms]

        def between(half: int, at: Sequence[Index]) -> Place:
            vector = flatten([half, *at], [2, *(each.points for each in self.transforms)])
            return Place(self.between, vector * self.method.lanes + lane)

        step = Transform.gather if gathering else Transform.spread
        for number, transform in enumerate(self.transforms):
            is_last = number == len(shape) - 1
            written = target if is_last else partial(between, number % 2)
            self.builder.fence()
            for at in self._lines(shape, number):
                values = [point.load(source(at(n))) for n in range(transform.points)]
                results = step(transform, self.builder, values)
                for n, value in enumerate(results):
                    point.store(value, written(at(n)))
                if is_last and gathering:
                    self._note_if_spoilt(results)
            source, shape[number] = written, transform.outputs if gathering else transform.points

    def _lines(self, shape: list[int], along: int) -> Iterator[Callable[[int], list[Index]]]:
        """Loops over the lines of a block. Each is a function from a step to a place in it."""
        axes = tuple(Axis(f"line{n}", 1 if n == along else size) for n, size in enumerate(shape))
        for line in points(self.batch, whole(axes), axes, Loops()):
            yield lambda step, at=line.axes: [step if a is axes[along] else at[a] for a in axes]

    def _note_if_spoilt(self, sums: Values) -> None:
        builder = self.builder
        total = reduce(partial(builder.apply, "add"), sums)
        spoilt = builder.any(builder.apply("isnan", builder.apply("sub", total, total)))

        def note() -> Values:
            self.batch.store(builder.constant(True, DType.BOOL), self.spoilt)
            return ()

        builder.branch(spoilt, note, tuple)

    def _multiply(self, columns: Span) -> None:
        problem, convolution, lanes = self.problem, self.convolution, self.schedule.lanes
        channel, across, count = convolution.channel, problem.across, convolution.points
        block = Axis("block", capacity_of(self.blocks, problem.down))
        products = term.Reduce("sum", (channel,), problem.reduction.body)
        at_point = replace(problem, reduction=products, down=(block,))
        rows = Span(0, length_of(self.blocks, problem.down), block.extent)
        box = {block: rows, across: columns, **whole((channel,))}
        weight = problem.column
        assert isinstance(weight, term.Read)

        def sums_of(point: Index, part: Piece, row: Index) -> Place:
            return self.products(point, part.rows.start + row).after(across - columns.start)

        for point in self.builder.loop(count, "point"):
            indices = (*weight.indices[:-3], across // lanes * count + point, *weight.indices[-2:])
            weights = self.frame.element(weight.value, indices)
            places = {problem.row: self.spread(point, block).after(channel), weight: weights}
            start = self.batch.at({across: columns.start, channel: 0}).resolve(weights.offset)
            ahead = Ahead(weights.buffer, self.builder.index(start + channel.extent * lanes))
            matrices = Block(at_point, self.schedule, self.batch, box, places.get, places.get)
            for part in matrices.pieces():
                matrices.multiply(part, partial(sums_of, point, part), ahead)

    def _directly(self, columns: Span) -> Values:
        problem, box = self.problem, {**self.box, self.problem.across: columns}
        by_row = replace(self.schedule, rows=1, short_rows=0)
        block = Block(
            problem, by_row, self.batch, box, {problem.row: self.patch}.get, self.frame.place
        )
        for part in block.pieces():
            offset = substitute(self.sums.offset, point_of(box, problem.down, part.rows.start))
            sums = Place(self.sums.buffer, offset + problem.across - columns.start)
            block.multiply(part, lambda _, sums=sums: sums, None)
        return ()

    def _finish(self, columns: Span) -> None:
        problem, loops = self.problem, self.schedule.epilogue
        self.builder.fence()
        sums = self.sums.after(problem.across - columns.start)
        epilogue = epilogue_of(self.frame, self.stage, sums, loops)
        box = {**self.box, problem.across: columns}
        epilogue.run(self.batch, box, loops.order((*problem.down, problem.across)))
