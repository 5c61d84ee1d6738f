"""The skeleton for matrix products, and so for every convolution.

Tiles of both operands pass through local memory, in two buffers: one is multiplied while the loads
for the other are in flight. Each thread keeps a block of sums in registers.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from fusec.dialects.analysis import volume
from fusec.dialects.index import Index, at_most, ceil_div, estimate, minimum
from fusec.dialects.products import Product
from fusec.dialects.schedule import Fetch, LocalTiles
from fusec.dialects.term import Term
from fusec.dtypes import DType
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.gpu.frame import Frame
from fusec.lowering.gpu.runs import Run
from fusec.lowering.gpu.staging import Side, Staging, TileRuns
from fusec.lowering.points import Place

STRIP = 4
"""A thread's rows, and its columns, come in strips that one access to local memory can read."""
LONGEST_CHAIN, PART = 16384, 1024
"""A longer sum is added up in parts. That keeps its error small, and doubles its registers."""
WARP_COLUMNS, WARP_ROWS = 8, 4
"""Thirty-two neighbouring threads form a block of this shape, which needs the fewest operands."""


def line(k: Index, size: int) -> Index:
    """Where a tile's `size` values for one step along the depth start.

    The padding spreads the stores of a transposing fetch over the banks.
    """
    return k * (size + STRIP) + k // 8 * 8


def operand_elements(size: int, depth: int) -> int:
    return 2 * estimate(line(depth, size))


def tile_bytes(tiles: LocalTiles, element_bytes: int) -> int:
    return element_bytes * sum(
        operand_elements(n, tiles.depth) for n in (tiles.rows, tiles.columns)
    )


def is_long(depth: Index, dtype: DType) -> bool:
    return dtype.is_float and not at_most(depth, LONGEST_CHAIN)


def lower_contraction(frame: Frame, schedule: LocalTiles) -> None:
    stages = frame.kernel.stages
    nest = next(stage.nest for stage in stages if stage.nest.reduction)
    product = Product.across(nest, schedule.across)
    assert product is not None
    batch, down, across = frame.grid(
        batch=volume(product.batch),
        tile_row=ceil_div(volume(product.rows), schedule.rows),
        tile_column=ceil_div(volume(product.columns), schedule.columns),
    )
    tile = Tile(frame, schedule, product, Run().at(product.batch, batch), down)
    sums = tile.zeros("sums")
    steps, most = ceil_div(volume(product.depth), schedule.depth), PART // schedule.depth
    if is_long(volume(product.depth), sums.dtype):
        for number in frame.builder.loop(ceil_div(steps, most), "part"):
            part, count = tile.zeros("part_sums"), minimum(most, steps - number * most)
            tile.multiply(part, across, number * most, frame.builder.name(count, most + 1, "steps"))
            tile.add(part, sums)
    else:
        tile.multiply(sums, across, 0, steps)
    frame.builder.comment("Finish and store this thread's sums.")
    for run, own in tile.results(across):
        frame.finish(stages, run, {product.reduction: sums.after(own + run.lane)})


@dataclass(frozen=True)
class Strips:
    """A thread's `count` positions along one side of a tile."""

    size: int
    count: int
    thread: Index

    @property
    def width(self) -> int:
        return min(STRIP, self.count)

    @property
    def strips(self) -> int:
        return self.count // self.width

    def piece(self, strip: Index) -> Index:
        """Where a strip lies, counted in strips."""
        return strip * (self.size // self.count) + self.thread

    def each(self, builder: GpuBuilder) -> Iterator[Index]:
        """For a `for` statement over this thread's own positions."""
        for strip in builder.unrolled(self.strips, "strip"):
            for step in builder.unrolled(self.width, "i"):
                yield strip * self.width + step

    def position(self, own: Index) -> Index:
        return self.piece(own // self.width) * self.width + own % self.width


class Tile:
    """The part of a product that the running task computes."""

    def __init__(
        self, frame: Frame, schedule: LocalTiles, product: Product, start: Run, down: Index
    ) -> None:
        self.frame, self.builder, self.schedule = frame, frame.builder, schedule
        self.product, self.start, self.down = product, start, down
        high = schedule.rows // schedule.thread_rows
        wide = schedule.columns // schedule.thread_columns
        thread = self.builder.thread
        row, column = thread // wide, thread % wide
        if wide > WARP_COLUMNS and high >= WARP_ROWS:
            warp, warps = thread // (WARP_COLUMNS * WARP_ROWS), wide // WARP_COLUMNS
            row = warp // warps * WARP_ROWS + thread // WARP_COLUMNS % WARP_ROWS
            column = warp % warps * WARP_COLUMNS + thread % WARP_COLUMNS
        row = self.builder.name(row, high, "thread_row")
        column = self.builder.name(column, wide, "thread_column")
        self.rows = Strips(schedule.rows, schedule.thread_rows, row)
        self.columns = Strips(schedule.columns, schedule.thread_columns, column)

    def zeros(self, hint: str) -> Place:
        """Registers for this thread's block, row by row."""
        size = self.rows.count * self.columns.count
        block = Place(self.builder.array("private", self.product.reduction.dtype, size, hint), 0)
        self.builder.fill(block, size, 0)
        return block

    def add(self, part: Place, sums: Place) -> None:
        builder = self.builder
        for i in builder.unrolled(self.rows.count * self.columns.count, "i"):
            total = builder.apply("add", builder.read(sums.after(i)), builder.read(part.after(i)))
            builder.write(total, sums.after(i))

    def results(self, across: Index) -> Iterator[tuple[Run, Index]]:
        """For a `for` statement: each run of this thread's block, and its offset in the block."""
        rows, columns = self.rows, self.columns
        for row in rows.each(self.builder):
            run = self.start.at(self.product.rows, self.down * rows.size + rows.position(row))
            for strip in self.builder.unrolled(columns.strips, "j"):
                piece = across * (columns.size // columns.width) + columns.piece(strip)
                own = row * columns.count + strip * columns.width
                yield run.at(self.product.columns, piece, columns.width), own

    def multiply(
        self, sums: Place, across: Index, first: Index, steps: Index, left: Place | None = None
    ) -> None:
        """Add up `steps` tiles along the depth. `left` is all of that operand, if it is at hand."""
        builder, product, schedule = self.builder, self.product, self.schedule
        depth, dtype = schedule.depth, product.reduction.dtype
        staged = [(product.right, Side(product.columns, schedule.columns, across), schedule.right)]
        if left is None:
            staged.insert(
                0, (product.left, Side(product.rows, schedule.rows, self.down), schedule.left)
            )
        arrays = [
            builder.array("local", dtype, operand_elements(side.size, depth), hint)
            for (_, side, _), hint in zip(staged, ("left", "right")[-len(staged) :], strict=True)
        ]

        def buffers(step: Index) -> list[Place]:
            return [
                Place(array, step % 2 * line(depth, side.size))
                for array, (_, side, _) in zip(arrays, staged, strict=True)
            ]

        for turn in builder.loop(steps + 1, "step"):
            # Only the branches below use it, and they run while it is in range.
            step = builder.name(turn, steps, "step")
            along = Side(product.depth, depth, first + step)
            loads = [self._staging(*operand, along) for operand in staged]
            for _ in builder.when(steps - 1 - turn):
                builder.comment("Start to load the next tiles.")
                for each in loads:
                    each.load()
            for _ in builder.when(turn - 1):
                builder.comment("Multiply the last ones meanwhile.")
                resident = (
                    [] if left is None else [left.after((turn - 1) * line(depth, schedule.rows))]
                )
                self._multiply_tiles(sums, *resident, *buffers(turn + 1))
            for _ in builder.when(steps - 1 - turn):
                builder.comment("Put the new tiles in the other buffer.")
                for each, tile, (_, side, fetch) in zip(loads, buffers(turn), staged, strict=True):
                    _store(each, tile, side.size, fetch)
            builder.barrier()

    def _staging(self, root: Term, side: Side, fetch: Fetch, along: Side) -> Staging:
        sides = (side, along) if fetch.along_depth else (along, side)
        return Staging(
            self.frame,
            root,
            TileRuns(self.builder, self.builder.crew, self.start, *sides, fetch.lanes),
        )

    def gather(self, strips: Strips, memory: Place, hint: str) -> Place:
        """This thread's positions, from a row of a tile."""
        own = Place(self.builder.array("private", memory.dtype, strips.count, hint), 0)
        run = Run(width=strips.width)
        for strip in range(strips.strips):
            source = memory.after(strips.piece(strip) * strips.width + run.lane)
            run.load(self.builder, source, own.after(strip * strips.width))
        return own

    def _multiply_tiles(self, sums: Place, left: Place, right: Place) -> None:
        builder, rows, columns = self.builder, self.rows, self.columns
        for k in builder.unrolled(self.schedule.depth, "k"):
            a = self.gather(rows, left.after(line(k, rows.size)), "a")
            b = self.gather(columns, right.after(line(k, columns.size)), "b")
            for i in builder.unrolled(rows.count, "i"):
                for j in builder.unrolled(columns.count, "j"):
                    own = sums.after(i * columns.count + j)
                    x, y, total = map(builder.read, (a.after(i), b.after(j), own))
                    builder.write(builder.multiply_add(x, y, total), own)


def _store(staging: Staging, tile: Place, size: int, fetch: Fetch) -> None:
    if fetch.along_depth:
        staging.store(lambda position, k: tile.after(line(k, size) + position))
    else:
        staging.store(lambda k, position: tile.after(line(k, size) + position))
