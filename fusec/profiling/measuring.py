"""Takes a plan's profile."""

from collections.abc import Callable, Iterator, Mapping
from time import perf_counter
from typing import TypeVar

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.profiling.figures import Figures, Profile, Row
from fusec.profiling.peaks import Peaks, measure_peaks
from fusec.runtime import arguments
from fusec.runtime.cpu.runner import CpuRunner
from fusec.runtime.cpu.timing import Stopwatch
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.runtime.host import default_threads
from fusec.runtime.plan import Launch, Plan, PythonStep, describe_shape
from fusec.runtime.sizes import Sizes, evaluate, sizes_for
from fusec.targets import STABLEHLO

T = TypeVar("T")

_WARM_UP_SECONDS = 0.1
_SECONDS = 1.0
_FEWEST_RUNS = 5
_MOST_RUNS = 10_000
_TURNS = 5
"""Ordinary and timed calls take turns, so that a change in the machine's speed reaches both."""


def check_target(target: str) -> None:
    if target in PLATFORMS or target == STABLEHLO:
        raise FusecError(
            f"only kernels for the CPU can be profiled, not those for {target}; "
            "`fusec bench` times a whole call"
        )


def profile(
    plan: Plan,
    inputs: Mapping[str, object],
    *,
    threads: int | None = None,
    runs: int | None = None,
    peaks: Peaks | None = None,
) -> Profile:
    """By default it takes a second's worth of `runs` of each kind, and measures the `peaks`."""
    check_target(plan.platform)
    given = arguments.in_order([each.name for each in plan.inputs], (), inputs)
    values = [
        arguments.as_dense(arguments.as_input(each, value), each.dtype, f"input '{each.name}'")
        for each, value in zip(plan.inputs, given, strict=True)
    ]
    sizes = sizes_for(plan, [value.shape for value in values])
    threads = threads or default_threads()
    runner = CpuRunner(plan, threads)
    stopwatch = Stopwatch(runner.plan, threads, values)

    def time_call() -> float:
        start = perf_counter()
        runner.execute(values)
        return perf_counter() - start

    calls, steps = _sample(time_call, stopwatch.time_steps, runs)
    peaks = peaks or measure_peaks(threads)
    rows = _rows(plan, sizes, np.median(steps, axis=0), peaks)
    return Profile(tuple(rows), float(np.median(calls)), len(calls), sizes.dims, threads, peaks)


def _sample(
    time_call: Callable[[], float], time_steps: Callable[[], Array], runs: int | None
) -> tuple[list[float], list[Array]]:
    time_call()  # loads the code
    warm_up, deadline = [time_call()], perf_counter() + _WARM_UP_SECONDS
    while perf_counter() < deadline:
        warm_up.append(time_call())
    runs = runs or min(max(_FEWEST_RUNS, int(_SECONDS / np.median(warm_up))), _MOST_RUNS)
    calls: list[float] = []
    steps: list[Array] = []
    for turn in range(_TURNS):
        if count := (runs + turn) // _TURNS:
            calls += _repeated(time_call, count)
            steps += _repeated(time_steps, count)
    return calls, steps


def _repeated(measure: Callable[[], T], count: int) -> list[T]:
    measure()  # The caches still hold the other kind of call's arena.
    return [measure() for _ in range(count)]


def _rows(plan: Plan, sizes: Sizes, seconds: Array, peaks: Peaks) -> Iterator[Row]:
    values = evaluate(plan.workloads.formulas, [*sizes.dims.values()]) if plan.workloads else []
    for position, (step, kernel) in enumerate(zip(plan.launches, plan.kernels, strict=True)):
        flops = traffic = output = None
        if plan.workloads:
            workload = plan.workloads.steps[position]
            flops = None if workload.flops is None else values[workload.flops]
            traffic = values[workload.bytes]
            output = f"{workload.dtype}{describe_shape(tuple(values[n] for n in workload.shape))}"
        yield Row(
            kernels=(kernel,),
            function=step.operation.name if isinstance(step, PythonStep) else step.symbol,
            output=output,
            tasks=sizes[step.tasks] if isinstance(step, Launch) else None,
            figures=Figures.of(float(seconds[position]), flops, traffic, peaks),
        )
