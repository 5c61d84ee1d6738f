"""Chooses the tile that each task covers, and the cache blocks of contractions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.alike import rewrite_alike
from fusec.dialects.analysis import cost, kernels_of, offset, typical, volume, work
from fusec.dialects.attributes import Sizes
from fusec.dialects.index import (
    Axis,
    Index,
    at_most,
    ceil_div,
    maximum,
    minimum,
    product,
    round_up,
    stride,
    total,
)
from fusec.dialects.nest import AxesAttr, ComputeOp, KernelOp, is_shared
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.preferences import Preferences
from fusec.dialects.schedule import Loops, Patch, RegisterTiles, Schedule
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Term
from fusec.lowering.cpu.contraction import scheduled_contraction
from fusec.lowering.cpu.frame import CACHE_LINE, is_staged
from fusec.lowering.cpu.operands import overlap, windows
from fusec.lowering.cpu.registers import SAMPLED_EXTENTS, RegisterTile

Sizing = dict[Axis, Index]

TASK_WORK = 30_000
"""Scalar instructions below which a task is not worth handing out."""
TASK_CYCLES = 400
NEGLIGIBLE_CYCLES = 30_000
"""Added to every estimate, so that a size that is quick either way does not decide."""
CYCLES_PER_FAR_BYTE = 0.03
"""What prefetching fails to hide of a trip beyond L2."""
IDLE_TASKS = 0.5
"""Threads start and run unevenly, so they wait for a part of the last task."""
DEEPEST_BLOCK = 1024
"""A block's products are added one after another, so its length bounds their rounding error."""
TRANSPOSED_SIDE = 64
MOST_SYMBOLIC_SIZES = 2


@dataclass(frozen=True)
class Tile(Pass):
    name = "tile"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        kernels = kernels_of(module)
        rewrite_alike(kernels, lambda kernel: _tile_kernel(kernel, compilation.target))
        statistics.nodes_modified += len(kernels)


def fill(axes: Axes, budget: Index, granules: Mapping[Axis, int] | None = None) -> Sizing:
    """A box of about `budget` points: inner axes whole, then one cut, then single steps."""
    sizes: Sizing = {}
    for axis in reversed(axes):
        granule, extent = (granules or {}).get(axis, 1), axis.extent
        most = maximum(budget // granule, 1)
        if isinstance(extent, int) and isinstance(most, int):
            pieces = max(1, -(-extent // (most * granule)))
            size = round_up(-(-extent // pieces), granule) if pieces > 1 else max(extent, 1)
        elif most == 1 or (axis is axes[0] and not isinstance(extent, int)):
            size = most * granule
        else:
            size = maximum(minimum(ceil_div(extent, granule), most), 1) * granule
        sizes[axis] = size
        # Each symbolic size contains those before it, so they would grow exponentially.
        symbolic = sum(not isinstance(each, int) for each in sizes.values())
        budget = budget // size if symbolic < MOST_SYMBOLIC_SIZES else 0
    return sizes


def _tile_kernel(kernel: KernelOp, target: Target) -> None:
    stages = kernel.stages
    contractions = {
        stage: _Blocking(stage, schedule, target, kernel.prefer)
        for stage in stages
        if isinstance(schedule := stage.schedule, RegisterTiles)
    }
    lead = max(contractions or stages, key=lambda stage: typical(work(stage.nest)))
    shared = tuple(axis for axis in lead.nest.axes if is_shared(axis))
    granules = {axis: math.lcm(*(_granule(stage, axis) for stage in stages)) for axis in shared}
    if contractions:
        sizes = contractions[lead].best(granules, _bytes_per_point(kernel, staged_only=True))
        batch = tuple(axis for axis in contractions[lead].problem.batch if is_shared(axis))
        tile_work = typical(_work_per_point(kernel) * product(sizes[a] for a in shared))
        sizes |= fill(batch, TASK_WORK // tile_work, granules)
    else:
        sizes = _map_tile(kernel, lead, shared, granules, target)
        if len(stages) > 1 and isinstance(lead.schedule, Loops):
            # Otherwise memory would be idle in all but the first stage and the last.
            far = not at_most(volume(shared) * _bytes_per_point(kernel, False), target.l2_bytes)
            prefetch = kernel.prefer.nth("prefetch", far, not far)
            lead.schedule = replace(lead.schedule, prefetch=prefetch and lead.schedule.lanes > 1)
    kernel.axes, kernel.tile = AxesAttr(shared), Sizes(tuple(sizes[axis] for axis in shared))
    for stage, blocking in contractions.items():
        own = sizes if stage is lead else blocking.best(granules, 0)
        blocks = {**own, **{axis: sizes[axis] for axis in shared}, **blocking.depth}
        tile = tuple(blocks[axis] for axis in stage.nest.axes + stage.nest.reduced)
        stage.schedule = replace(blocking.schedule, tile=tile)


def _granule(stage: ComputeOp, axis: Axis) -> int:
    """Tiles start on whole vectors, and on whole panels."""
    schedule = stage.schedule
    if isinstance(schedule, Loops | RegisterTiles) and schedule.vector == axis.name:
        return schedule.lanes
    return 1


def _per_point(amount: Index, kernel: KernelOp) -> Index:
    points = volume(kernel.axes.data)
    return maximum(amount // points, 1) if points != 0 else 1


def _work_per_point(kernel: KernelOp) -> Index:
    return _per_point(total(work(stage.nest) for stage in kernel.stages), kernel)


def _bytes_per_point(kernel: KernelOp, staged_only: bool) -> Index:
    sizes: dict[SSAValue, Index] = {
        stage.result: stage.tensor.bytes
        for stage in kernel.stages
        if is_staged(stage.result) or not staged_only
    }
    for read in (read for stage in kernel.stages for read in stage.nest.reads):
        if not staged_only and read.axes.issuperset(kernel.axes.data):
            sizes[read.value] = volume(read.axes) * read.dtype.bytes
    return _per_point(total(sizes.values()), kernel) if sizes else 0


def _map_tile(
    kernel: KernelOp, lead: ComputeOp, shared: Axes, granules: Mapping[Axis, int], target: Target
) -> Sizing:
    """Stages meet in L1, beside the next tile. A single stage only streams."""
    cache = (target.l1_bytes if len(kernel.stages) > 1 else target.l2_bytes) // 2
    budget = cache // _bytes_per_point(kernel, staged_only=False)
    points = volume(shared)
    if isinstance(points, int):
        budget = minimum(budget, ceil_div(points, 4 * target.threads))
    else:
        budget = minimum(budget, 8 * TASK_WORK // _work_per_point(kernel))
    budget = kernel.prefer.scaled("tile", maximum(budget, TASK_WORK // _work_per_point(kernel)))

    # Where a read runs along another axis than the store, a square tile uses whole cache lines.
    crossing = [
        axis
        for read in lead.nest.reads
        for axis in shared[:-1]
        if stride(offset(read), axis) == 1 and stride(offset(read), shared[-1]) != 0
    ]
    if not crossing:
        return fill(shared, budget, granules)
    square = fill(shared[-1:], kernel.prefer.scaled("columns", TRANSPOSED_SIDE), granules)
    others = (*(axis for axis in shared[:-1] if axis is not crossing[0]), crossing[0])
    return square | fill(others, maximum(budget // square[shared[-1]], 16), granules)


class _Blocking:
    """The cache blocks of one contraction."""

    def __init__(
        self, stage: ComputeOp, schedule: RegisterTiles, target: Target, prefer: Preferences
    ) -> None:
        self.schedule, self.target, self.prefer = schedule, target, prefer
        self.problem = problem = scheduled_contraction(stage, schedule)
        self.element = problem.reduction.dtype.bytes
        vectors = schedule.lanes // target.lanes(self.element)
        self.registers = RegisterTile(schedule.rows, vectors, schedule.lanes)
        self.share = overlap(windows(problem)) if isinstance(schedule.row_operand, Patch) else 1
        panel_steps = target.l2_bytes // 2 // (self.element * schedule.lanes)
        steps = prefer.scaled("depth", min(DEEPEST_BLOCK, panel_steps))
        line = {problem.depth[-1]: CACHE_LINE // self.element}
        self.depth = fill(problem.depth, round_up(steps, CACHE_LINE // self.element), line)

    def best(self, granules: Mapping[Axis, int], staged_bytes: Index) -> Sizing:
        problem, rows, lanes = self.problem, self.schedule.rows, self.schedule.lanes
        granules = {**granules, problem.across: math.lcm(lanes, granules.get(problem.across, 1))}
        if problem.down:
            inner = problem.down[-1]
            granules[inner] = math.lcm(rows, granules.get(inner, 1))
        options = [
            {
                **dict.fromkeys(problem.batch, 1),
                **fill(problem.down, height * rows, granules),
                **fill((problem.across,), width * lanes, granules),
            }
            for height in (48, 32, 24, 16, 12, 8, 4, 2)
            for width in (32, 24, 16, 12, 8, 6, 4, 2, 1)
        ]
        distinct = list({tuple(sizes.values()): sizes for sizes in options}.values())
        costs = [
            [self._cycles(sizes, staged_bytes, extent) for sizes in distinct]
            for extent in SAMPLED_EXTENTS
        ]
        regrets = [sum(each[n] / min(each) for each in costs) for n in range(len(distinct))]

        def magnitude(axes: Axes, number: int) -> int:
            return typical(product(distinct[number][axis] for axis in axes)).bit_length()

        height, width = partial(magnitude, problem.down), partial(magnitude, (problem.across,))
        numbers = range(len(distinct))
        return distinct[self.prefer.pick(numbers, regrets.__getitem__, tile=height, columns=width)]

    def _cycles(self, sizes: Sizing, staged_bytes: Index, extent: int) -> float:
        """Until the last thread is done."""
        problem, schedule, target = self.problem, self.schedule, self.target

        def count(axes: Axes) -> int:
            return math.prod(
                -(-typical(a.extent, extent) // typical(sizes[a], extent)) for a in axes
            )

        def size(axes: Axes) -> int:
            return math.prod(
                min(typical(a.extent, extent), typical(sizes[a], extent)) for a in axes
            )

        across = (problem.across,)
        rows, columns = size(problem.down), size(across)
        depth = typical(volume(problem.depth), extent)
        block = min(depth, typical(product(self.depth.values()), extent))
        step = self.registers.cycles(rows) * -(-columns // schedule.lanes)
        step += rows * self.share * self._operand_cycles(problem.row, schedule.row_operand)
        step += columns * self._operand_cycles(problem.column, schedule.column_operand)

        row_length = depth * self.share if self.share < 1 else block
        resident = self.element * (rows * columns + rows * row_length + block * columns)
        resident += typical(staged_bytes, extent) * rows * (columns if is_shared(across[0]) else 1)
        overflow = max(0.0, resident / target.l2_bytes - 0.75)
        cycles = step * depth * (1 + min(overflow, 2) / 8) + TASK_CYCLES

        axes = (*problem.batch, *problem.down, *across)
        tasks = count(tuple(axis for axis in axes if is_shared(axis)))
        filled = typical(volume(axes), extent) / (count(axes) * size(axes))
        turns = -(-tasks // target.threads) * filled + (target.threads > 1) * IDLE_TASKS
        return cycles * count(axes) / tasks * max(turns, 1) + NEGLIGIBLE_CYCLES

    def _operand_cycles(self, operand: Term, packing: Schedule) -> float:
        """To bring in one element."""
        fetched = sum(read.dtype.bytes for read in term.reads(operand)) * CYCLES_PER_FAR_BYTE
        packing = packing.loops if isinstance(packing, Patch) else packing
        if not isinstance(packing, Loops):
            return fetched
        vector = {axis for axis in operand.axes if axis.name == packing.vector}
        strided = sum(
            stride(offset(read), axis) not in (0, 1)
            for read in term.reads(operand)
            for axis in vector
        )
        return fetched + strided + (cost(operand) / 2 + 2) / self.target.lanes(self.element)
