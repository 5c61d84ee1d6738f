"""Chooses the teams of a map, a reduction or a sweep."""

from dataclasses import replace

from fusec.dialects.analysis import typical, volume
from fusec.dialects.nest import AxesAttr, KernelOp
from fusec.dialects.schedule import Teams
from fusec.dialects.target import Target
from fusec.dialects.tensor_cores import WARP
from fusec.dialects.term import Sweep, reads
from fusec.lowering.gpu.accesses import accesses_of, best_lanes, in_order, largest, store_of
from fusec.lowering.gpu.limits import group_size, power_above, power_below
from fusec.lowering.gpu.rows import HELD_ELEMENTS, IN_FLIGHT
from fusec.lowering.gpu.sorting import local_sort_bytes
from fusec.lowering.gpu.stages import (
    LIKELY_LENGTH,
    divided_axes,
    lone_reduction,
    longest_stage,
    own_axes,
)
from fusec.lowering.gpu.team import SQUAD, exchange_elements
from fusec.lowering.reductions import reordered

BUSY_THREADS = 2048
"""For each core, to keep memory busy."""
USUAL_GROUP, LARGEST_GROUP = 256, 1024
SHORT_ROW = 16
"""A thread takes the whole of a shorter row: what its neighbours skip is then still in cache."""
SMALL_WINDOW = 32
WORTH_SPLITTING = 64
"""In runs for each thread. Fewer take less time than a second launch."""


def choose_teams(kernel: KernelOp, target: Target) -> Teams:
    if isinstance(sweep := kernel.stages[0].nest.body, Sweep):
        return _for_sweep(kernel, sweep, target)
    schedule = (_along_rows if _order_axes(kernel) else _across_rows)(kernel, target)
    while _local_bytes(kernel, schedule) > target.local_bytes:
        if schedule.along_rows or schedule.lanes == 1:
            schedule = replace(schedule, team=1, elastic=False)
        else:
            schedule = replace(schedule, lanes=schedule.lanes // 2)
    if target.shuffles and schedule.along_rows and schedule.team > 1:
        schedule = replace(schedule, shuffles=True)
    chunk = _chunk(kernel, schedule, target)
    return replace(
        schedule, chunk=chunk and kernel.prefer.nth("split", chunk, 2 * chunk, chunk // 2, 0)
    )


def _threads(kernel: KernelOp, target: Target, wanted: int = USUAL_GROUP) -> int:
    return group_size(target, min(LARGEST_GROUP, kernel.prefer.scaled("threads", wanted)))


def _lanes(kernel: KernelOp, widest: int) -> int:
    return min(widest, kernel.prefer.scaled("lanes", widest))


def _along_rows(kernel: KernelOp, target: Target) -> Teams:
    longest, threads = longest_stage(kernel), _threads(kernel, target)
    axes, rows = divided_axes(longest), volume(kernel.axes.data)
    lanes, length = _lanes(kernel, best_lanes(accesses_of(longest, kernel), axes)), volume(axes)
    if not isinstance(length, int):
        return Teams(threads, threads, lanes, along_rows=True, elastic=threads > SQUAD)
    if len(kernel.stages) > 1 and length > threads * HELD_ELEMENTS:
        # Fewer rows at a time stay in registers or in cache, from stage to stage.
        threads = _threads(kernel, target, min(LARGEST_GROUP, power_above(length // HELD_ELEMENTS)))
    runs = -(-length // lanes)
    least = max(WARP // lanes, _wanted(typical(rows), target) if isinstance(rows, int) else 1)
    team = min(threads, power_above(max(runs // IN_FLIGHT, min(runs, least))))
    return Teams(threads, min(threads, kernel.prefer.scaled("team", team)), lanes, along_rows=True)


def _across_rows(kernel: KernelOp, target: Target) -> Teams:
    shared, threads = kernel.axes.data, _threads(kernel, target)
    accesses = [each for stage in kernel.stages for each in accesses_of(stage, kernel)]
    lanes = _lanes(kernel, best_lanes(accesses, shared))
    length = typical(volume(divided_axes(longest_stage(kernel))), LIKELY_LENGTH)
    if length <= SMALL_WINDOW:
        return Teams(threads, 1, lanes)
    pieces = -(-typical(volume(shared)) // lanes)
    # A kernel that cannot be split gets its tasks from narrower strips of rows.
    side_by_side = WARP if _is_splittable(kernel) else WARP // min(lanes, 4)
    team = min(_wanted(pieces, target), power_below(length // IN_FLIGHT))
    if len(kernel.stages) > 1:
        team = max(team, length * lanes // HELD_ELEMENTS)
    most = threads // min(power_above(pieces), side_by_side, threads)
    team = kernel.prefer.scaled("team", min(most, power_above(team)))
    return Teams(threads, min(threads, team), lanes)


def _wanted(rows: int, target: Target) -> int:
    """The size of team that would keep the device busy."""
    return max(1, target.threads * BUSY_THREADS // 2 // rows)


def _order_axes(kernel: KernelOp) -> bool:
    """Count each set of axes as memory lies, and tell whether it lies along the rows."""
    stages, shared = kernel.stages, kernel.axes.data
    for stage in stages:
        accesses, own, reduced = accesses_of(stage, kernel), own_axes(stage), stage.nest.reduced
        own = in_order(own, (not reduced and largest(accesses, own)) or store_of(stage))
        reduced = in_order(reduced, largest(accesses, reduced))
        stage.nest = reordered(stage.nest, shared + own, reduced)
    leads = [
        (lead, divided_axes(stage))
        for stage in stages
        if (lead := largest(accesses_of(stage, kernel), divided_axes(stage)))
    ]
    if not leads:
        return any(map(divided_axes, stages)) and not shared
    lead, divided = max(leads, key=lambda each: each[0].bytes)
    fastest = lead.fastest(divided + shared)
    if not shared or (fastest in divided and fastest and typical(fastest.extent) >= SHORT_ROW):
        return True
    if lead.fastest(shared):
        kernel.axes = AxesAttr(in_order(shared, lead))
    return False


def _is_splittable(kernel: KernelOp) -> bool:
    stage = lone_reduction(kernel)
    summed = reads(stage.nest.reduction) if stage and stage.nest.reduction else None
    return summed is not None and not any(read.value.owner in kernel.stages for read in summed)


def _chunk(kernel: KernelOp, schedule: Teams, target: Target) -> int:
    """Few tasks with much to do each are better cut up. A named length may be any length."""
    rows, length = volume(kernel.axes.data), volume(divided_axes(longest_stage(kernel)))
    step = schedule.team * (schedule.lanes if schedule.along_rows else 1)
    tasks = -(-typical(rows) * step // (schedule.threads * schedule.lanes))
    if tasks >= 2 * target.threads or not _is_splittable(kernel):
        return 0
    if not isinstance(length, int):
        return step * WORTH_SPLITTING if isinstance(rows, int) or not schedule.along_rows else 0
    if length < step * WORTH_SPLITTING:
        return 0
    parts = -(-target.threads * BUSY_THREADS // (tasks * schedule.threads))
    chunk = max(power_above(length // parts), step * 2 * IN_FLIGHT)
    return chunk if chunk < length else 0


def _local_bytes(kernel: KernelOp, schedule: Teams) -> int:
    combined = {
        s.nest.reduction.dtype for s in kernel.stages if s.nest.reduction and not own_axes(s)
    }
    elements = sum(exchange_elements(schedule)) if schedule.team > 1 else 0
    return elements * sum(dtype.bytes for dtype in combined)


def _for_sweep(kernel: KernelOp, sweep: Sweep, target: Target) -> Teams:
    (stage,), threads = kernel.stages, _threads(kernel, target)
    length, lines = typical(sweep.line.extent, LIKELY_LENGTH), typical(volume(kernel.axes.data))
    along = store_of(stage).fastest(stage.nest.axes) in (sweep.line, None)
    if sweep.kind == "argsort":
        team = min(threads, power_above(length // 2))
        needed = local_sort_bytes(sweep, threads // team)
        fits = isinstance(needed, int) and needed <= target.local_bytes
        return Teams(threads, team, along_rows=True, local=fits)
    if sweep.kind in ("merge", "collect"):
        return Teams(threads)
    if sweep.kind == "scatter":
        team = min(power_above(_wanted(lines, target) // 8), power_below(length))
        return Teams(threads, team, along_rows=along)
    if along:
        return Teams(threads, min(threads, power_above(length // 4)), 4, along_rows=True)
    slots = min(WARP, power_above(lines), threads)
    team = min(threads // slots, power_above(_wanted(lines, target)), power_below(length // 4))
    return Teams(threads, team)
