"""Takes a plan's profile."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.explaining.estimates import estimate_steps, shared_out
from fusec.profiling.figures import Figures, Profile, Row
from fusec.profiling.peaks import Peaks, measure_peaks
from fusec.runtime import arguments
from fusec.runtime.cpu import timing as cpu_timing
from fusec.runtime.cpu.runner import CpuRunner
from fusec.runtime.gpu import timing as gpu_timing
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.host import default_threads
from fusec.runtime.plan import Dispatch, GpuCode, Launch, Plan, PythonStep, describe_shape
from fusec.runtime.sizes import Sizes, evaluate, sizes_for
from fusec.targets import STABLEHLO

_WARM_UP_SECONDS = 0.1
_SECONDS = 1.0
_FEWEST_RUNS = 5
_MOST_RUNS = 10_000
_TURNS = 5
"""The kinds of call take turns, so that a change in the machine's speed reaches them all."""

_Measure = Callable[[], Array]
"""Makes one call, and returns its seconds or those of its steps."""


def check_target(target: str) -> None:
    if target == STABLEHLO:
        raise FusecError(
            f"only kernels for the CPU or a GPU can be profiled, and XLA makes those for {target}; "
            "`fusec bench` times a whole call"
        )


def profile(
    plan: Plan,
    inputs: Mapping[str, object],
    *,
    unfused: Plan | None = None,
    device: Device | None = None,
    threads: int | None = None,
    runs: int | None = None,
    peaks: Peaks | None = None,
) -> Profile:
    """`unfused` is the same model at `-O0`, to time beside it.

    By default it takes a second's worth of `runs` of the slowest kind, and finds the `peaks`.
    """
    check_target(plan.platform)
    given = arguments.in_order([each.name for each in plan.inputs], (), inputs)
    values = [
        arguments.as_dense(arguments.as_input(each, value), each.dtype, f"input '{each.name}'")
        for each, value in zip(plan.inputs, given, strict=True)
    ]
    sizes = sizes_for(plan, [value.shape for value in values])
    threads = threads or default_threads()
    if isinstance(plan.code, GpuCode) and device is None:
        found = find_device(plan.platform)
        assert isinstance(found, Device)
        device = found
    plans = [plan, *filter(None, [unfused])]
    measures = [x for each in plans for x in _measures(each, values, threads, device)]
    runs, (call, steps, *baseline) = _medians(measures, runs)
    peaks = peaks or (_modelled_peaks(plan) if device else measure_peaks(threads))
    rows = list(_rows(plan, sizes, steps, peaks))
    if unfused:
        shares = _unfused_shares(plan, steps, unfused, baseline[1])
        rows = [replace(row, unfused_seconds=x) for row, x in zip(rows, shares, strict=True)]
    return Profile(
        tuple(rows),
        float(call),
        runs,
        sizes.dims,
        threads,
        peaks,
        device=device and device.name,
        unfused_call_seconds=float(baseline[0]) if baseline else None,
    )


def _measures(
    plan: Plan, inputs: Sequence[Array], threads: int, device: Device | None
) -> tuple[_Measure, _Measure]:
    """Of an ordinary call, and of one whose steps are timed."""
    if device:
        on_gpu = gpu_timing.Stopwatch(plan, device, inputs)
        return _timed(on_gpu.call), on_gpu.time_steps
    runner = CpuRunner(plan, threads)
    on_cpu = cpu_timing.Stopwatch(runner.plan, threads, inputs)
    return _timed(lambda: runner.execute(inputs)), on_cpu.time_steps


def _timed(call: Callable[[], object]) -> _Measure:
    def measure() -> Array:
        start = perf_counter()
        call()
        return np.array(perf_counter() - start)

    return measure


def _medians(measures: Sequence[_Measure], runs: int | None) -> tuple[int, list[Array]]:
    slowest = max(map(_warmed_up, measures))
    runs = runs or min(max(_FEWEST_RUNS, int(_SECONDS / slowest)), _MOST_RUNS)
    samples: list[list[Array]] = [[] for _ in measures]
    for turn in range(_TURNS):
        if count := (runs + turn) // _TURNS:
            for measure, taken in zip(measures, samples, strict=True):
                measure()  # The caches still hold another kind of call's arena.
                taken += (measure() for _ in range(count))
    return runs, [np.asarray(np.median(taken, axis=0)) for taken in samples]


def _warmed_up(measure: _Measure) -> float:
    """Returns the seconds that it then takes."""
    measure()  # loads the code
    timed, deadline = _timed(measure), perf_counter() + _WARM_UP_SECONDS
    seconds = [timed()]
    while perf_counter() < deadline:
        seconds.append(timed())
    return float(np.median(seconds))


def _modelled_peaks(plan: Plan) -> Peaks | None:
    roofline = plan.workloads and plan.workloads.roofline
    return roofline and Peaks.of(roofline)


def _unfused_shares(
    plan: Plan, seconds: Array, unfused: Plan, unfused_seconds: Array
) -> Sequence[float | None]:
    """A user's operation changes the graph, so the two would number it differently."""
    if any(kernel.pattern == "custom" for kernel in plan.kernels):
        return [None] * len(seconds)

    def timed(each: Plan, times: Array) -> list[tuple[tuple[int, ...], float]]:
        assert each.workloads
        return [(x.operations, float(t)) for x, t in zip(each.workloads.steps, times, strict=True)]

    return shared_out(timed(unfused, unfused_seconds), timed(plan, seconds))


def _rows(plan: Plan, sizes: Sizes, seconds: Array, peaks: Peaks | None) -> Iterator[Row]:
    dims = [*sizes.dims.values()]
    values = evaluate(plan.workloads.formulas, dims) if plan.workloads else []
    estimates = estimate_steps(plan.workloads, dims)
    for position, (step, kernel) in enumerate(zip(plan.launches, plan.kernels, strict=True)):
        flops = traffic = output = None
        if plan.workloads:
            workload = plan.workloads.steps[position]
            flops = None if workload.flops is None else values[workload.flops]
            traffic = values[workload.bytes]
            output = f"{workload.dtype}{describe_shape(tuple(values[n] for n in workload.shape))}"
        estimate = estimates[position] if estimates else None
        yield Row(
            kernels=(kernel,),
            function=step.operation.name if isinstance(step, PythonStep) else step.symbol,
            output=output,
            tasks=sizes[step.tasks] if isinstance(step, Launch | Dispatch) else None,
            figures=Figures.of(float(seconds[position]), flops, traffic, peaks),
            estimated_seconds=estimate and estimate.seconds,
            estimated_unfused_seconds=estimate and estimate.unfused_seconds,
        )
