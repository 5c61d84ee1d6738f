"""What a profile holds, and the rates that follow from its times."""

from math import isfinite

import numpy as np
import pytest

from fusec import FusecError
from fusec.profiling import peaks
from fusec.profiling.figures import Figures, Profile, Row
from fusec.profiling.measuring import profile
from fusec.runtime import registry
from fusec.runtime.executable import plan_of
from tests.custom.operations import SOFT_CAP, axpy_kernel, compiled, normal, operation, run_unfused

PEAKS = peaks.Peaks(flops_per_second=100.0, bytes_per_second=10.0)


def profiled(executable, runs=3, **inputs):
    return profile(plan_of(executable), inputs, runs=runs, peaks=PEAKS)


def test_the_peak_that_takes_longer_is_the_bound():
    dense, thin = Figures.of(4.0, 200, 10, PEAKS), Figures.of(12.0, 200, 30, PEAKS)
    assert (dense.flops_per_second, dense.bytes_per_second) == (50, 2.5)
    assert (dense.roof.bound, dense.share_of_peak) == ("fma", 0.5)
    assert (thin.roof.bound, thin.share_of_peak) == ("memory", 0.25)
    assert Figures.total([dense, thin]) == Figures(16.0, 400, 40, (5.0, "memory"))


def test_what_is_unknown_of_a_part_is_unknown_of_the_total():
    parts = [Figures.of(1.0, 200, 10, PEAKS), Figures.of(1.0, None, 10, PEAKS)]
    assert Figures.total(parts) == Figures(2.0, None, 20, None)


def test_no_time_gives_no_rate():
    figures = Figures.of(0.0, 0, 0, PEAKS)
    assert (figures.flops_per_second, figures.share_of_peak) == (None, None)


def test_launches_of_one_function_are_summed_and_sorted():
    def row(kernel, function, seconds):
        return Row((kernel,), function, "f32[4]", 1, Figures.of(seconds, 1, 1, PEAKS))

    rows = row(0, "a", 3.0), row(1, "b", 2.0), row(2, "b", 2.0)
    groups = Profile(rows, 7.0, 1, {}, 1, PEAKS).by_function()
    found = [(x.function, x.kernels, x.figures.seconds, x.figures.flops) for x in groups]
    assert found == [("b", (1, 2), 4.0, 2), ("a", (0,), 3.0, 1)]


@pytest.mark.parametrize("runs", [1, 7])
def test_a_row_for_each_launch(runs):
    executable = compiled("x: f32[n, 8]", "return sum(exp(exp(x)), 1, keepdims=true)", opt_level=0)
    found = profiled(executable, runs, x=normal(8, 5).T)
    assert (found.runs, found.dims) == (runs, {"n": 5})
    assert [row.kernels for row in found.launches] == [(each,) for each in executable.kernels]
    assert [row.output for row in found.launches] == ["f32[5, 8]", "f32[5, 8]", "f32[5, 1]"]
    assert sorted(len(row.kernels) for row in found.by_function()) == [1, 2]
    assert found.total.flops == 3 * 40


def test_a_failing_call_is_reported():
    executable = compiled("x: f32[4], ids: i64[2]", "return take(x, ids, axis=0)")
    with pytest.raises(FusecError, match="take"):
        profiled(executable, x=normal(4), ids=np.array([0, 9]))
    with pytest.raises(FusecError, match="ids"):
        profiled(executable, x=normal(4))


def test_users_operations_have_bytes_and_no_flops(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    seen = []

    def run(self, context, fallback):
        run_unfused(self, context, fallback)
        seen.append(context.outputs[0].copy())

    operation(SOFT_CAP, "test.cap", run=run)
    axpy = "fn axpy(x, y) { return 2 * x + y }"
    operation(axpy, "test.axpy", kernel=lambda self, segment: axpy_kernel(segment, 2))
    executable = compiled("x: f32[16]", "y = 3 * tanh(exp(x) / 3)\nreturn 2 * y + x")
    x = normal(16)
    _, python, native = rows = profiled(executable, x=x).launches
    assert [row.figures.flops for row in rows] == [16, None, None]
    assert (python.function, python.tasks, python.output) == ("test.cap", None, "f32[16]")
    assert (native.tasks, native.figures.bytes) == (16, 3 * 64)
    np.testing.assert_allclose(seen[-1], 3 * np.tanh(np.exp(x) / 3), rtol=1e-5)


def test_the_loops_that_measure_the_peaks_run(monkeypatch):
    monkeypatch.setattr(peaks, "_FMA_STEPS", 1000)
    monkeypatch.setattr(peaks, "_STREAM_BYTES", 1 << 16)
    monkeypatch.setattr(peaks, "_STREAM_BYTES_PER_THREAD", 1 << 10)
    assert all(isfinite(rate) and rate > 0 for rate in peaks.measure_peaks(3))
