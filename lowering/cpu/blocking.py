"""Chooses the cache blocks of a contraction."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fusec.dialects import term
from fusec.dialects.analysis import cost, offset, typical, volume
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
)
from fusec.dialects.kernel import CACHE_LINE
from fusec.dialects.memo import cached_property
from fusec.dialects.nest import ComputeOp, is_shared
from fusec.dialects.preferences import Preferences
from fusec.dialects.schedule import Direct, Loops, Patch, RegisterTiles, Schedule, Winograd
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Term
from fusec.lowering.cpu.choose_loops import TURN_CYCLES
from fusec.lowering.cpu.contraction import scheduled_contraction, waits_for_stores
from fusec.lowering.cpu.frame import steady_axes
from fusec.lowering.cpu.registers import RegisterTile, samples_for
from fusec.lowering.cpu.streams import CYCLES_PER_BYTE
from fusec.lowering.cpu.windows import windows

Sizing = dict[Axis, Index]

TASK_CYCLES = 1500
NEGLIGIBLE_CYCLES = 30_000
"""Added to every estimate, so that a size that is quick either way does not decide."""
IDLE_TASKS = 0.3
"""Threads start and run unevenly, so they wait for a part of the last task."""
MOVED_ROWS = 1.05
"""Threads that divide the columns cannot keep their own rows from one kernel to the next."""
DEEPEST_BLOCK = 1024
"""A block's products are added one after another, so its length bounds their rounding error."""
MOST_SYMBOLIC_SIZES = 2
SHORT_DEPTH, LONG_ROW = 256, 256
WIDENING_CYCLES = 2
"""For each vector of a panel that is copied."""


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
    return {axis: sizes[axis] for axis in axes}


class Supply(NamedTuple):
    """What it takes to bring in an operand for one tile."""

    bytes: float
    packing: float
    """In cycles. Nothing else runs meanwhile."""
    lasts: bool
    """Whether what is packed can serve the next task too."""

    def fetching(self, beside: float) -> float:
        """The cycles that a trip beyond L2 adds to so many of multiplying."""
        cycles = self.bytes * CYCLES_PER_BYTE
        return cycles / 2 if self.packing else math.hypot(cycles, beside) - beside


class TileCosts(NamedTuple):
    multiplying: float
    rows: Supply
    columns: Supply
    resident: float
    """The bytes that it would keep in L2."""


class Company(NamedTuple):
    """What the other stages of a contraction's kernel ask of it."""

    alone: bool
    staged_bytes: Index
    """For each point of the shared axes."""
    column_bytes: Index
    """What other contractions read again in every task."""
    tile: Sizing
    """The sizes that are already decided."""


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
        self.windows = windows(problem)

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

    def within_task(self, sizes: Sizing) -> Sizing:
        """Beside a short sum the way through the rows counts, and columns in place allow any."""
        problem, depth = self.problem, volume(self.problem.depth)
        in_place = isinstance(self.schedule.column_operand, Direct) and not self.schedule.widens
        if self.windows or not (problem.down and in_place and at_most(depth, SHORT_DEPTH)):
            return sizes
        *outer, inner = problem.down
        if waits_for_stores(problem) and at_most(LONG_ROW, sizes[problem.across]):
            # The chip prefetches for stores that go along a few rows.
            return sizes | dict.fromkeys(outer, 1) | {inner: self.schedule.rows}
        # Finding a row among lines of a named length takes a division.
        return sizes if isinstance(inner.extent, int) else sizes | dict.fromkeys(outer, 1)

    def fitted(self, sizes: Sizing) -> RegisterTiles:
        """With a short register tile for just the rows that are left over, if those are known."""
        down, schedule = self.problem.down, self.schedule
        counts = (product(minimum(sizes[axis], axis.extent) for axis in down), volume(down))
        rest = next((x for count in counts if (x := count % schedule.rows) != 0), 0)
        return replace(schedule, short_rows=rest) if isinstance(rest, int) else schedule

    def _row_options(self, granules: Mapping[Axis, int]) -> list[Sizing]:
        down, rows = self.problem.down, self.schedule.rows
        granules = {**granules, **{a: math.lcm(rows, granules.get(a, 1)) for a in down[-1:]}}
        return [fill(down, n * rows, granules) for n in (48, 32, 24, 16, 12, 8, 6, 4, 2)]

    @property
    def column_bytes(self) -> Index:
        """Of one matrix."""
        return volume((self.problem.across, *self.problem.depth)) * self.element

    def best(self, granules: Mapping[Axis, int], company: Company) -> Sizing:
        """In the order of the tasks. A stage that is alone may go down the rows first."""
        problem, across, lanes = self.problem, self.problem.across, self.schedule.lanes
        panel = {across: math.lcm(lanes, granules.get(across, 1))}
        widths = [fill((across,), n * lanes, panel) for n in (32, 24, 16, 12, 8, 6, 4, 2, 1)]
        pairs = [(rows, columns) for rows in self._row_options(granules) for columns in widths]
        pairs += [(columns, rows) for rows, columns in pairs] if company.alone else []
        options = (dict.fromkeys(problem.batch, 1) | outer | inner for outer, inner in pairs)
        options = (sizes | company.tile for sizes in options)
        distinct = list({tuple(sizes.items()): sizes for sizes in options}.values())
        costs = [
            [self._cycles(sizes, company, extent) for sizes in distinct]
            for extent in samples_for(*problem.reduction.axes, *problem.depth)
        ]
        regrets = [sum(each[n] / min(each) for each in costs) for n in range(len(distinct))]

        def magnitude(axes: Axes, number: int) -> int:
            return typical(product(distinct[number][axis] for axis in axes)).bit_length()

        height, width = partial(magnitude, problem.down), partial(magnitude, (problem.across,))
        numbers = range(len(distinct))
        return distinct[self.prefer.pick(numbers, regrets.__getitem__, tile=height, columns=width)]

    def _cycles(self, sizes: Sizing, company: Company, extent: int) -> float:
        """Until the last thread is done."""
        problem, target, axes = self.problem, self.target, tuple(sizes)
        extents = {axis: typical(axis.extent, extent) for axis in axes}
        lengths = {axis: min(extents[axis], typical(sizes[axis], extent)) for axis in axes}
        counts = {axis: -(-extents[axis] // lengths[axis]) for axis in axes}
        costs = self._tile_costs(lengths, extent)
        staged = math.prod(lengths[axis] for axis in axes if is_shared(axis))
        resident = costs.resident + typical(company.staged_bytes, extent) * staged
        resident += min(typical(company.column_bytes, extent), target.l2_bytes / 4)
        overflow = max(0.0, resident / target.l2_bytes - 0.75)
        multiplying = costs.multiplying * (1 + min(overflow, 2) / 8) + TASK_CYCLES

        tasks = math.prod(counts[axis] for axis in axes if is_shared(axis))
        turns, in_task = -(-tasks // target.threads), math.prod(counts.values()) // tasks
        filled = math.prod(extents.values()) / (tasks * in_task * math.prod(lengths.values()))
        tiles = turns * in_task
        cycles = multiplying * in_task * max(1, turns * filled)
        for operand, supply in (problem.row, costs.rows), (problem.column, costs.columns):
            steady = steady_axes(sizes, operand.axes)
            changes = -(-tiles // math.prod(counts[axis] for axis in steady))
            parts = math.prod(
                counts[a] for a in axes if a in operand.axes and a not in problem.batch
            )
            fetches = changes if supply.bytes <= target.l2_bytes / 2 else tiles
            if parts * supply.bytes <= target.l2_bytes / 2:
                matrices = math.prod(counts[axis] for axis in problem.batch)
                fetches = min(changes, parts * -(-matrices // target.threads))
            cycles += fetches * supply.fetching(multiplying)
            cycles += (changes if supply.lasts else tiles) * supply.packing
        idle = IDLE_TASKS * multiplying * in_task if target.threads > 1 and tasks > 1 else 0
        moving = 1 if axes[-1] is problem.across else MOVED_ROWS
        return cycles * moving + idle + NEGLIGIBLE_CYCLES

    def _tile_costs(self, lengths: Mapping[Axis, int], extent: int) -> TileCosts:
        problem, schedule = self.problem, self.schedule
        rows, columns = math.prod(lengths[axis] for axis in problem.down), lengths[problem.across]
        depth = typical(volume(problem.depth), extent)
        block = min(depth, typical(product(self.depth.values()), extent))
        is_patch = isinstance(schedule.row_operand, Patch)
        elements = self._patch_size(lengths, extent) if is_patch else rows * depth
        step = (
            self.registers.cycles(rows) + schedule.widens * WIDENING_CYCLES * self.registers.vectors
        )
        return TileCosts(
            step * -(-columns // schedule.lanes) * depth,
            self._supply(problem.row, schedule.row_operand, elements, is_patch or block == depth),
            self._supply(problem.column, schedule.column_operand, columns * depth, block == depth),
            self.element * ((rows + block) * columns + (elements if is_patch else rows * block)),
        )

    def _patch_size(self, lengths: Mapping[Axis, int], extent: int) -> int:
        axes = self.problem.down + self.problem.depth
        spans = {axis: lengths.get(axis) or typical(axis.extent, extent) for axis in axes}
        for kept, folded, ratio in self.windows:
            spans[kept] += abs(ratio) * (spans.pop(folded) - 1)
        return math.prod(spans.values())

    def _supply(self, operand: Term, packing: Schedule, elements: int, lasts: bool) -> Supply:
        size = sum(read.dtype.bytes for read in term.reads(operand))
        return Supply(elements * size, elements * self._packing_cycles(operand, packing), lasts)

    def _packing_cycles(self, operand: Term, packing: Schedule) -> float:
        """For one element."""
        packing = packing.loops if isinstance(packing, Patch | Winograd) else packing
        if not isinstance(packing, Loops):
            return 0
        vector = {axis for axis in operand.axes if axis.name == packing.vector}
        strided = sum(
            stride(offset(read), axis) not in (0, 1)
            for read in term.reads(operand)
            for axis in vector
        )
        vector_cycles = cost(operand) / 2 + 2 + TURN_CYCLES * (packing.stored != packing.vector)
        return strided + vector_cycles / self.target.lanes(self.element)
