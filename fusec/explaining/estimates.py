"""A roofline model: the time that each step of a plan should take, and would take unfused."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from fusec.dialects.target import Target
from fusec.runtime.plan import Effort, Roofline, Workloads
from fusec.runtime.sizes import evaluate

_CPU_HERTZ, _GPU_HERTZ = 3.0e9, 1.5e9


def roofline_of(target: Target) -> Roofline:
    """A record has no clock and no bandwidth, so these are a typical server's, for each core."""
    if target.is_gpu:
        return Roofline(
            cores=target.threads,
            instructions_per_second=128 * _GPU_HERTZ,
            bytes_per_second=15 * _GPU_HERTZ,
            cached_bytes_per_second=30 * _GPU_HERTZ,
            cache_bytes=256 << 10,
            launch_seconds=3e-6,
            sharing_seconds=0.0,
        )
    return Roofline(
        cores=target.threads,
        instructions_per_second=2 * target.lanes(4) * _CPU_HERTZ,
        bytes_per_second=7 * _CPU_HERTZ,
        cached_bytes_per_second=20 * _CPU_HERTZ,
        cache_bytes=target.l2_bytes,
        launch_seconds=3e-8,
        sharing_seconds=1e-6,
    )


class Time(NamedTuple):
    seconds: float
    bound: Literal["arithmetic", "memory", "launch"]


class Estimate(NamedTuple):
    seconds: float
    bound: Literal["arithmetic", "memory", "launch"]
    unfused_seconds: float | None
    """Of its operations at `-O0`. None for a copy that the compiler has added."""

    @property
    def speedup(self) -> float:
        return self.unfused_seconds / self.seconds if self.unfused_seconds else 1.0


def estimate_steps(workloads: Workloads | None, dims: Sequence[int]) -> list[Estimate] | None:
    """None for a plan without the counts: an older file's, or StableHLO's."""
    if workloads is None or (roofline := workloads.roofline) is None:
        return None
    values = evaluate(workloads.formulas, dims)

    def time_of(effort: Effort) -> Time:
        return _time(roofline, *(max(0, values[size]) for size in effort))

    times = [time_of(step.effort) for step in workloads.steps if step.effort]
    unfused = [((number,), time_of(effort).seconds) for number, effort in workloads.unfused]
    steps = [(step.operations, x.seconds) for step, x in zip(workloads.steps, times, strict=True)]
    shares = shared_out(unfused, steps)
    return [Estimate(*time, share) for time, share in zip(times, shares, strict=True)]


def _time(roofline: Roofline, instructions: int, size: int, tasks: int) -> Time:
    is_cached = size <= roofline.cache_bytes * roofline.cores
    bandwidth = roofline.cached_bytes_per_second if is_cached else roofline.bytes_per_second
    alone = max(
        Time(instructions / roofline.instructions_per_second, "arithmetic"),
        Time(size / bandwidth, "memory"),
    )
    cores = max(1, min(tasks, roofline.cores))
    seconds = min(alone.seconds, alone.seconds / cores + roofline.sharing_seconds)
    launch = roofline.launch_seconds
    return Time(launch + seconds, "launch" if launch > seconds else alone.bound)


Timed = Sequence[tuple[Sequence[int], float]]
"""Launches, each with the numbers of its graph operations and its seconds."""


def shared_out(unfused: Timed, fused: Timed) -> list[float | None]:
    """For each fused launch, the time that its operations take unfused.

    Several launches have a part in an operation that is split or repeated. They share its time as
    they share their own, so the results add up to the unfused total.
    """
    alone: dict[int, float] = defaultdict(float)
    for numbers, seconds in unfused:
        for number in numbers:
            alone[number] += seconds / len(numbers)
    together = _by_operation(fused)
    return [
        sum(alone[n] * seconds / together[n] for n in numbers if together[n]) if numbers else None
        for numbers, seconds in fused
    ]


def _by_operation(launches: Timed) -> Mapping[int, float]:
    total: dict[int, float] = defaultdict(float)
    for numbers, seconds in launches:
        for number in numbers:
            total[number] += seconds
    return total
