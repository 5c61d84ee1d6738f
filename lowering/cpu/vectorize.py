"""Chooses each nest's algorithm, loop order and vectors. Costs are in rough cycles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects import term
from fusec.dialects.alike import rewrite_alike
from fusec.dialects.analysis import (
    Contraction,
    by_stride,
    cost,
    is_constant,
    kernels_of,
    largest_read,
    typical,
    volume,
)
from fusec.dialects.index import Axis, Index, axes_of, round_up, stride, total
from fusec.dialects.nest import ComputeOp, KernelOp, Nest, is_shared
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.preferences import Preferences
from fusec.dialects.schedule import Direct, Loops, Patch, RegisterTiles, Schedule
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Change, Read, Slot, Sweep, Term
from fusec.dtypes import DType
from fusec.lowering.cpu.bands import band_height
from fusec.lowering.cpu.frame import is_staged, offset_in
from fusec.lowering.cpu.registers import RegisterTile, best_register_tile
from fusec.lowering.cpu.sliding import with_sliding
from fusec.lowering.cpu.tiles import Box, whole
from fusec.lowering.cpu.windows import overlap, windows

FOLD_CYCLES = 8
MASKED_STORE_CYCLES = 6
TURN_CYCLES = 6
"""For each vector of a square that is transposed."""
LARGE_TERM = 200
"""Beyond this cost, one register at a time keeps the code small."""
FAR = 1024
"""Stands for any stride that takes each lane to another row."""
NEAR_ROWS_BYTES = 512
"""Rows of a matrix this close together stream through the cache as well as packed ones."""
ROWS_TO_REPAY_PACKING = 48

_Strides = Callable[[Axis], Index | None]
_Offsets = Callable[[Term], Index | None]
_cycles = itemgetter(0)


@dataclass(frozen=True)
class Vectorize(Pass):
    name = "vectorize"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        def vectorize(kernel: KernelOp) -> None:
            for stage in kernel.stages:
                Vectorizer(stage, whole(kernel.axes.data), compilation.target, kernel.prefer).run()

        kernels = kernels_of(module)
        rewrite_alike(kernels, vectorize)
        statistics.nodes_modified += sum(len(kernel.stages) for kernel in kernels)


def orientations_of(nest: Nest) -> list[Contraction]:
    """Stages that share rows are all written along those rows."""
    orientations = Contraction.orientations(nest)
    return [each for each in orientations if all(map(is_shared, each.down))] or orientations


@dataclass
class Vectorizer:
    stage: ComputeOp
    tile: Box
    target: Target
    prefer: Preferences

    def __post_init__(self) -> None:
        self.store = self.stage.tensor.offset(self.stage.nest.store)

    def run(self) -> None:
        nest = self.stage.nest
        if options := [self.contraction(each) for each in orientations_of(nest)]:
            best = self.prefer.pick(options, _cycles, orientation=itemgetter(2))
            _, self.stage.nest, self.stage.schedule = best
        else:
            self.stage.nest, self.stage.schedule = self._loops(nest)

    def _offset(self, node: Term) -> Index | None:
        return offset_in(node.value, node.indices, self.tile) if isinstance(node, Read) else None

    def _lanes(self, root: Term) -> int:
        """Indices aside, the widest type fills a register."""
        sizes = [node.dtype.bytes for node in term.walk(root) if node.dtype is not DType.I64]
        return self.target.lanes(max([root.dtype.bytes, *sizes]))

    def _vector_cycles(self, root: Term, axis: Axis, lanes: int, offset: _Offsets) -> float:
        """To evaluate one vector of a term along `axis`."""
        if isinstance(root, term.Word):
            along = root.axis if root.continues_along(axis) else axis
            return root.length * self._vector_cycles(root.body, along, lanes, offset)
        nodes = term.walk(root)
        gathered = {x.axis for x in nodes if isinstance(x, term.Lookup) and axis in x.key.axes}
        cycles = cost(root) / 2
        for node in nodes:
            if (position := offset(node)) is not None:
                scattered = not gathered.isdisjoint(axes_of(position))
                cycles += _access_cycles(None if scattered else stride(position, axis), lanes)
            elif isinstance(node, term.Guard):
                steps = [stride(condition, axis) for condition in node.indices]
                cycles += sum(lanes if step is None else step != 0 for step in steps)
        return cycles

    def _map(
        self, root: Term, axes: Axes, store: _Strides, offset: _Offsets
    ) -> tuple[float, Loops]:
        """The cheapest way to evaluate and store a term, and its cycles for each element."""
        lanes, options = self._lanes(root), [(cost(root) / 2 + 1, Loops())]
        for axis in reversed(axes) if lanes > 1 else ():
            extent = typical(axis.extent)
            step = self._vector_cycles(root, axis, lanes, offset)
            for other in axes if root.dtype.bytes >= 4 and store(axis) not in (1, None) else ():
                if store(other) == 1:
                    waste = _rounded_up(axis, lanes) * _rounded_up(other, lanes)
                    turned = Loops(axis.name, lanes, lanes, turned=other.name)
                    options.append(((step + TURN_CYCLES) / lanes * waste, turned))
            step += _access_cycles(store(axis), lanes) * 1.25
            cycles = step * -(-extent // lanes) + (MASKED_STORE_CYCLES if extent % lanes else 0)
            registers = 4 if cost(root) < LARGE_TERM else 1
            options.append((cycles / extent, self._vectors(axis, lanes, registers)))
        return min(options, key=_cycles)

    def _vectors(self, axis: Axis, lanes: int, registers: int) -> Loops:
        """Up to `registers` at a time, if that leaves no tail or the axis is long."""
        if lanes == 1:
            return Loops()
        extent = typical(axis.extent)
        while registers > 1 and extent % (registers * lanes) and extent < 4 * registers * lanes:
            registers //= 2
        return Loops(axis.name, self.prefer.scaled("lanes", registers) * lanes, lanes)

    def _loops(self, nest: Nest) -> tuple[Nest, Schedule]:
        axes, reduction = by_stride(nest.axes, self.store), nest.reduction
        if isinstance(nest.body, Sweep):
            # Only a scan does the same to every line.
            lines = [a for a in axes if a is not nest.body.line and stride(self.store, a) == 1]
            wide = lines and nest.body.kind == "scan"
            schedule = self._vectors(lines[0], self._lanes(nest.body), 2) if wide else Loops()
            return _ordered(nest, axes, (), schedule), schedule
        if reduction is None:
            _, schedule = self._map(nest.body, axes, self._store_stride, self._offset)
            return _ordered(nest, axes, (), schedule), schedule

        lanes, length = self._lanes(reduction), typical(volume(nest.reduced))
        once = (cost(nest.body) - cost(reduction)) / 2 + 1
        options = [(length * max(cost(reduction), 3) + once, Loops())]
        for axis in (*reversed(nest.reduced), *reversed(axes)) if lanes > 1 else ():
            extent = typical(axis.extent)
            step = self._vector_cycles(reduction, axis, lanes, self._offset)
            share = -(-extent // lanes) / extent
            if axis in nest.reduced:
                cycles = length * step * share + FOLD_CYCLES + once
            else:
                store = _access_cycles(self._store_stride(axis), lanes)
                cycles = (length * step + once + store) * share
            options.append((cycles, self._vectors(axis, lanes, 4)))
        _, schedule = min(options, key=_cycles)
        reduced = self._in_read_order(nest.reduced, reduction)
        nest = _ordered(nest, axes, reduced, schedule)
        sliding = with_sliding(nest, schedule, self.target, self.prefer)
        return nest, sliding or replace(schedule, band=band_height(nest, schedule, self.target))

    def _store_stride(self, axis: Axis) -> Index | None:
        # A staged tensor is laid out along whichever shared axis is chosen.
        return 1 if is_shared(axis) and is_staged(self.stage.result) else stride(self.store, axis)

    def _in_read_order(self, axes: Axes, root: Term) -> Axes:
        read = largest_read(root)
        return by_stride(axes, self._offset(read) or 0) if read else axes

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
        nest = _ordered(self.stage.nest, axes, depth, Loops())
        return cycles * typical(volume(problem.batch)), nest, schedule

    def _row_operand(self, problem: Contraction, down: Axes, depth: Axes) -> tuple[float, Schedule]:
        row = problem.row
        if _is_dense(self._offset(row), depth, 2 * row.dtype.bytes, row.dtype):
            return 0, Direct()
        if windows(problem):
            cycles, loops = self.patch(problem)
            return cycles, Patch(loops)
        innermost = (*down[-1:], depth[-1])
        return self._map(row, down + depth, lambda a: 1 if a in innermost else FAR, self._offset)

    def patch(self, problem: Contraction, innermost: Axis | None = None) -> tuple[float, Loops]:
        """How to pack a patch, and the cycles for each element of the matrix that it stands for."""
        found = windows(problem)
        spans = {k: Axis(k.name, k.extent + abs(ratio) * (f.extent - 1)) for k, f, ratio in found}
        folded = dict.fromkeys((window.folded for window in found), 0)
        axes = by_stride(problem.down, self.store) + self._in_read_order(problem.depth, problem.row)
        axes = tuple(spans.get(axis, axis) for axis in axes if axis not in folded)
        patch = Change({**spans, **folded}, {}).of_term(problem.row)
        store: _Strides = _along(innermost) if innermost else lambda _: 1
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


def _along(innermost: Axis) -> _Strides:
    return lambda axis: 1 if axis is innermost else FAR


def _is_dense(position: Index | None, depth: Axes, limit: int, dtype: DType) -> bool:
    """Whether a read is affine in the depth, and moves at most `limit` bytes a step."""
    if position is None or any(stride(position, axis) is None for axis in depth):
        return False
    step = stride(position, depth[-1])
    return isinstance(step, int) and abs(step) * dtype.bytes <= limit


def _rounded_up(axis: Axis, lanes: int) -> float:
    """How much longer an axis is in whole vectors."""
    return typical(round_up(axis.extent, lanes)) / typical(axis.extent)


def _access_cycles(step: Index | None, lanes: int) -> float:
    if step is None:
        return 3 * lanes
    return {0: 0, 1: 1, -1: 2, 2: 3}.get(step, lanes) if isinstance(step, int) else lanes


def _ordered(nest: Nest, axes: Axes, reduced: Axes, schedule: Loops) -> Nest:
    """With its loops in this order, but the vector one innermost."""
    reduction = nest.reduction
    if reduction is not None:
        reordered = term.reduce(reduction.kind, schedule.order(reduced), reduction.body)
        nest = nest.replaced(lambda node: reordered if node is reduction else None)
    return replace(nest, axes=schedule.order(axes))
