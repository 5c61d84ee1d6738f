"""Chooses a contraction's register tile, and how its operands are packed."""

from dataclasses import replace
from operator import itemgetter

from fusec.dialects import term
from fusec.dialects.analysis import Contraction, by_stride, is_constant, typical, volume
from fusec.dialects.index import Axis, Index, stride, total
from fusec.dialects.kernel import CACHE_LINE
from fusec.dialects.nest import Nest, is_shared
from fusec.dialects.schedule import Direct, Loops, Patch, RegisterTiles, Schedule
from fusec.dialects.term import Axes, Change, Read, Slot, Term
from fusec.dtypes import DType
from fusec.lowering.cpu.choose_loops import FAR, LoopChooser, Strides
from fusec.lowering.cpu.registers import RegisterTile, best_register_tile
from fusec.lowering.cpu.windows import overlap, windows
from fusec.lowering.reductions import reordered

NEAR_ROWS_BYTES = 512
"""Rows of a matrix this close together stream through the cache as well as packed ones."""
ROWS_TO_REPAY_PACKING = 48
LINE_CYCLES = 0.03
"""Added to each product whose row comes from L2 a line at a time."""


def orientations_of(nest: Nest) -> list[Contraction]:
    """Stages that share rows are all written along those rows."""
    orientations = Contraction.orientations(nest)
    return [each for each in orientations if all(map(is_shared, each.down))] or orientations


class ContractionChooser(LoopChooser):
    """Its packing and its epilogue are maps."""

    def contraction(
        self, problem: Contraction, tile: RegisterTile | None = None
    ) -> tuple[float, Nest, RegisterTiles]:
        across, rows = problem.across, volume(problem.down)
        down = by_stride(problem.down, self.store)
        depth = self._in_read_order(problem.depth, problem.row)
        dtype = problem.reduction.dtype
        tile = tile or best_register_tile(rows, across.extent, dtype, self.target, self.prefer)
        row_cycles, row_operand = self._row_operand(problem, down, depth)
        column_cycles, column_operand = self._column_operand(problem, depth, tile.lanes)
        epilogue_cycles, epilogue = self.epilogue(problem, down)

        if epilogue.vector == epilogue.stored == across.name:
            epilogue = replace(epilogue, lanes=tile.lanes)
        height, width = typical(rows), typical(across.extent)
        step = tile.cycles(height) * -(-width // tile.lanes)
        step += row_cycles * height + column_cycles * width
        cycles = step * typical(volume(depth)) + epilogue_cycles * height * width
        schedule = RegisterTiles(
            across.name,
            tile.lanes,
            tile.rows,
            tile.short_rows,
            row_operand,
            column_operand,
            epilogue,
        )
        axes = (*by_stride(problem.batch, self.store), *down, across)
        nest = reordered(self.stage.nest, axes, depth)
        return cycles * typical(volume(problem.batch)), nest, schedule

    def _row_operand(self, problem: Contraction, down: Axes, depth: Axes) -> tuple[float, Schedule]:
        row = problem.row
        if _is_dense(self._offset(row), depth, 2 * row.dtype.bytes, row.dtype):
            return 0, Direct()
        if windows(problem):
            cycles, loops = self.patch(problem)
            return cycles, Patch(loops)
        options = [self._map(row, down + depth, _along(depth[-1]), self._offset)]
        if down:
            # Packed as its transpose, each step of a register tile takes a cache line of its own.
            cycles, loops = self._map(row, down + depth, _along(down[-1]), self._offset)
            spills = typical(volume(depth)) * CACHE_LINE > self.target.l1_bytes // 2
            options.append((cycles + spills * typical(problem.across.extent) * LINE_CYCLES, loops))
        return min(options, key=itemgetter(0))

    def patch(self, problem: Contraction, innermost: Axis | None = None) -> tuple[float, Loops]:
        """How to pack a patch, and the cycles for each element of the matrix that it stands for."""
        found = windows(problem)
        spans = {k: Axis(k.name, k.extent + abs(ratio) * (f.extent - 1)) for k, f, ratio in found}
        folded = dict.fromkeys((window.folded for window in found), 0)
        axes = by_stride(problem.down, self.store) + self._in_read_order(problem.depth, problem.row)
        axes = tuple(spans.get(axis, axis) for axis in axes if axis not in folded)
        patch = Change({**spans, **folded}, {}).of_term(problem.row)
        store: Strides = _along(innermost) if innermost else lambda _: 1
        cycles, loops = self._map(patch, axes, store, self._offset)
        return cycles * overlap(found), loops

    def _column_operand(
        self, problem: Contraction, depth: Axes, lanes: int
    ) -> tuple[float, Schedule]:
        column, across, position = problem.column, problem.across, self._offset(problem.column)
        whole_vectors = across.extent % lanes == 0 and stride(position or 0, across) == 1
        # A panel with gaps crowds into a few sets of L1, which costs each register tile again.
        spacing = self.target.l1_bytes // typical(volume(depth))
        few = typical(volume(problem.down)) < ROWS_TO_REPAY_PACKING
        near = NEAR_ROWS_BYTES if few else min(NEAR_ROWS_BYTES, spacing)
        near = max(near, lanes * column.dtype.bytes)
        if whole_vectors and _is_dense(position, depth, near, column.dtype):
            return 0, Direct()
        packing = Loops(across.name, lanes, lanes)
        if is_constant(column):
            return 0, packing  # Left to `pack-weights`, which does it once.
        native = self._lanes(column)
        plain = self._vector_cycles(column, across, native, self._offset) / native
        cycles, loops = self._map(column, (depth[-1], across), _along(across), self._offset)
        return (
            (cycles, loops) if loops.turned == across.name and cycles < plain else (plain, packing)
        )

    def epilogue(self, problem: Contraction, down: Axes) -> tuple[float, Loops]:
        nest = self.stage.nest
        sums = Read(Slot(0, problem.reduction.dtype), nest.axes)
        body = term.replace(nest.body, lambda node: sums if node is problem.reduction else None)

        def offset(node: Term) -> Index | None:
            return problem.across + total(down) * FAR if node is sums else self._offset(node)

        return self._map(body, (*down, problem.across), self._store_stride, offset)


def _along(innermost: Axis) -> Strides:
    return lambda axis: 1 if axis is innermost else FAR


def _is_dense(position: Index | None, depth: Axes, limit: int, dtype: DType) -> bool:
    """Whether a read is affine in the depth, and moves at most `limit` bytes a step."""
    if position is None or any(stride(position, axis) is None for axis in depth):
        return False
    step = stride(position, depth[-1])
    return isinstance(step, int) and abs(step) * dtype.bytes <= limit
