"""Chooses the cache blocks of a contraction."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from fusec.dialects import term
from fusec.dialects.analysis import cost, offset, typical, volume
from fusec.dialects.index import (
    Axis,
    Index,
    ceil_div,
    maximum,
    minimum,
    product,
    round_up,
    stride,
)
from fusec.dialects.memo import cached_property
from fusec.dialects.nest import ComputeOp, is_shared
from fusec.dialects.preferences import Preferences
from fusec.dialects.schedule import Loops, Patch, RegisterTiles, Schedule, Winograd
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Term
from fusec.lowering.cpu.contraction import scheduled_contraction
from fusec.lowering.cpu.frame import CACHE_LINE
from fusec.lowering.cpu.operands import overlap, windows
from fusec.lowering.cpu.registers import RegisterTile, samples_for
from fusec.lowering.cpu.vectorize import TURN_CYCLES

Sizing = dict[Axis, Index]

TASK_CYCLES = 400
NEGLIGIBLE_CYCLES = 30_000
"""Added to every estimate, so that a size that is quick either way does not decide."""
CYCLES_PER_FAR_BYTE = 0.03
"""What prefetching fails to hide of a trip beyond L2."""
IDLE_TASKS = 0.5
"""Threads start and run unevenly, so they wait for a part of the last task."""
DEEPEST_BLOCK = 1024
"""A block's products are added one after another, so its length bounds their rounding error."""
MOST_SYMBOLIC_SIZES = 2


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


class Blocking:
    """The cache blocks of one contraction."""

    def __init__(
        self, stage: ComputeOp, schedule: RegisterTiles, target: Target, prefer: Preferences
    ) -> None:
        self.schedule, self.target, self.prefer = schedule, target, prefer
        self.problem = problem = scheduled_contraction(stage, schedule)
        self.element = problem.reduction.dtype.bytes
        vectors = schedule.lanes // target.lanes(self.element)
        self.registers = RegisterTile(schedule.rows, vectors, schedule.lanes)
        self.share = (
            overlap(windows(problem)) if isinstance(schedule.row_operand, Patch | Winograd) else 1
        )

    @cached_property
    def depth(self) -> Sizing:
        panel_steps = self.target.l2_bytes // 2 // (self.element * self.schedule.lanes)
        steps = self.prefer.scaled("depth", min(DEEPEST_BLOCK, panel_steps))
        axes, line = self.problem.depth, CACHE_LINE // self.element
        return fill(axes, round_up(steps, line), {axes[-1]: line})

    @property
    def block(self) -> dict[Axis, int]:
        """The positions that make one row of a register tile."""
        return dict.fromkeys(self.problem.down, 1)

    def fitted(self, sizes: Sizing) -> RegisterTiles:
        """With a short register tile for just the rows that are left over, if those are known."""
        down, schedule = self.problem.down, self.schedule
        counts = (product(minimum(sizes[axis], axis.extent) for axis in down), volume(down))
        rest = next((x for count in counts if (x := count % schedule.rows) != 0), 0)
        return replace(schedule, short_rows=rest) if isinstance(rest, int) else schedule

    def _row_options(self, granules: Mapping[Axis, int]) -> list[Sizing]:
        down, rows = self.problem.down, self.schedule.rows
        granules = {**granules, **{a: math.lcm(rows, granules.get(a, 1)) for a in down[-1:]}}
        return [fill(down, height * rows, granules) for height in (48, 32, 24, 16, 12, 8, 4, 2)]

    def best(self, granules: Mapping[Axis, int], staged_bytes: Index) -> Sizing:
        problem, across, lanes = self.problem, self.problem.across, self.schedule.lanes
        panel = {across: math.lcm(lanes, granules.get(across, 1))}
        widths = [fill((across,), n * lanes, panel) for n in (32, 24, 16, 12, 8, 6, 4, 2, 1)]
        options = [
            {**dict.fromkeys(problem.batch, 1), **rows, **columns}
            for rows in self._row_options(granules)
            for columns in widths
        ]
        distinct = list({tuple(sizes.values()): sizes for sizes in options}.values())
        costs = [
            [self._cycles(sizes, staged_bytes, extent) for sizes in distinct]
            for extent in samples_for(*problem.reduction.axes, *problem.depth)
        ]
        regrets = [sum(each[n] / min(each) for each in costs) for n in range(len(distinct))]

        def magnitude(axes: Axes, number: int) -> int:
            return typical(product(distinct[number][axis] for axis in axes)).bit_length()

        height, width = partial(magnitude, problem.down), partial(magnitude, (problem.across,))
        numbers = range(len(distinct))
        return distinct[self.prefer.pick(numbers, regrets.__getitem__, tile=height, columns=width)]

    def _cycles(self, sizes: Sizing, staged_bytes: Index, extent: int) -> float:
        """Until the last thread is done."""
        problem, target, across = self.problem, self.target, self.problem.across
        axes = (*problem.batch, *problem.down, across)
        extents = {axis: typical(axis.extent, extent) for axis in axes}
        lengths = {axis: min(extents[axis], typical(sizes[axis], extent)) for axis in axes}
        counts = {axis: -(-extents[axis] // lengths[axis]) for axis in axes}

        cycles, resident = self._tile_costs(lengths, extent)
        staged = math.prod(lengths[axis] for axis in axes if is_shared(axis))
        resident += typical(staged_bytes, extent) * staged
        overflow = max(0.0, resident / target.l2_bytes - 0.75)
        cycles = cycles * (1 + min(overflow, 2) / 8) + TASK_CYCLES

        tasks = math.prod(counts[axis] for axis in axes if is_shared(axis))
        tiles = math.prod(counts.values())
        filled = math.prod(extents.values()) / (tiles * math.prod(lengths.values()))
        turns = -(-tasks // target.threads) * filled + (target.threads > 1) * IDLE_TASKS
        return cycles * tiles / tasks * max(turns, 1) + NEGLIGIBLE_CYCLES

    def _tile_costs(self, lengths: Mapping[Axis, int], extent: int) -> tuple[float, float]:
        """The cycles of one tile, and the bytes that it would keep in L2."""
        problem, schedule = self.problem, self.schedule
        rows, columns = math.prod(lengths[axis] for axis in problem.down), lengths[problem.across]
        depth = typical(volume(problem.depth), extent)
        block = min(depth, typical(product(self.depth.values()), extent))
        step = self.registers.cycles(rows) * -(-columns // schedule.lanes)
        step += rows * self.share * self._operand_cycles(problem.row, schedule.row_operand)
        step += columns * self._operand_cycles(problem.column, schedule.column_operand)

        row_length = depth * self.share if self.share < 1 else block
        return step * depth, self.element * (rows * columns + rows * row_length + block * columns)

    def _operand_cycles(self, operand: Term, packing: Schedule) -> float:
        """To bring in one element."""
        fetched = sum(read.dtype.bytes for read in term.reads(operand)) * CYCLES_PER_FAR_BYTE
        packing = packing.loops if isinstance(packing, Patch | Winograd) else packing
        if not isinstance(packing, Loops):
            return fetched
        vector = {axis for axis in operand.axes if axis.name == packing.vector}
        strided = sum(
            stride(offset(read), axis) not in (0, 1)
            for read in term.reads(operand)
            for axis in vector
        )
        vector_cycles = cost(operand) / 2 + 2 + TURN_CYCLES * (packing.stored != packing.vector)
        return fetched + strided + vector_cycles / self.target.lanes(self.element)
