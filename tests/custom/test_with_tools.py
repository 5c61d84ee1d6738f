"""Users' operations under the tuner, the compile cache and export."""

import subprocess
import time
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
import pytest

import fusec
from fusec import FusecError, fingerprint, pipeline
from fusec.custom.passes import CustomPipeline
from tests.custom.operations import (
    SOFT_CAP,
    axpy_kernel,
    compiled,
    custom_kernels,
    normal,
    operation,
)
from tests.exporting.building import needs
from tests.tuning.conftest import clock, moves  # noqa: F401

AXPY = "fn f(x, y) { return 2 * x + y }"
CAPPED = "x: f32[n, 4]", "for i in 0..2 { x = cumsum(3 * tanh(x / 3), 0) }\nreturn x"


@dataclass
class SoftCap(fusec.FusedOperation):
    """It counts on the limit being the model's."""

    name = "soft_cap"
    pattern = SOFT_CAP
    limit: float
    variant: str

    @classmethod
    def match(cls, segment):
        limit = float(segment.inputs[1].value)
        return [cls(limit, "slow"), cls(limit + 1, "wrong"), cls(limit, "quick")]

    def run(self, context, fallback):
        context.outputs[0][...] = self.limit * np.tanh(context.inputs[0] / self.limit)


@pytest.fixture
def timed(clock, moves, monkeypatch):  # noqa: F811
    """The clock knows a plan by its variant, or else by its level of optimisation."""
    build = CustomPipeline._plan

    def labelled(self, module, weights, level, own):
        plan = build(self, module, weights, level, own)
        return replace(
            plan, name=getattr(plan.operations[0], "variant", "own") if own else f"O{level}"
        )

    monkeypatch.setattr(CustomPipeline, "_plan", labelled)
    moves(("tile", 1))
    return clock


def variants(executable):
    x = expected = normal(5, 4)
    for _ in range(2):
        expected = np.cumsum(3 * np.tanh(expected / 3), 0)
    np.testing.assert_allclose(executable(x), expected, atol=1e-5)
    return [each.variant for each in executable.operations if each.name == SoftCap.name]


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize(
    ("target", "faster", "chosen"),
    [
        ("cpu", ["slow", "quick", "wrong"], ["quick"] * 2),
        ("opencl", ["quick", "slow"], ["slow"] * 2),
        ("cpu", ["quick", "O2"], []),
        ("cpu", ["quick", "O0"], []),
    ],
)
def test_the_tuner_keeps_the_fastest_that_is_right(timed, target, faster, chosen):
    fusec.register(SoftCap)
    timed.prefer(*faster)
    for _ in range(2):  # No key can cover Python, so each compilation measures it.
        timed.calls.clear()
        with pytest.warns(UserWarning, match="dropped soft_cap #2: its result differs"):
            assert variants(compiled(*CAPPED, target=target, tune=True)) == chosen
        assert set(timed.calls) >= {"O2", "O0", "slow", "quick"}


def test_a_kernels_verdict_is_cached_for_the_same_constants_only(timed):
    operation("fn f(x, y, a) { return a * x + y }", kernel=lambda _, s: kernel_for_two(s))
    timed.prefer("own")

    def keeps(factor):
        timed.calls.clear()
        body = f"return {factor} * x + y"
        return bool(custom_kernels(compiled("x: f32[n], y: f32[n]", body, tune=True)))

    assert keeps(2) and "own" in timed.calls
    assert keeps(2) and "own" not in timed.calls
    with pytest.warns(UserWarning, match="its result differs"):
        assert not keeps(5)


def kernel_for_two(segment):
    if segment.inputs[2].value is None:  # the same match, with `a` and `x` swapped
        return None
    kernel = axpy_kernel(segment, 2)
    return replace(kernel, source=kernel.source.replace("%y, ptr %out", "%y, ptr %a, ptr %out"))


def test_without_time_to_measure_the_first_offer_stands(timed):
    fusec.register(SoftCap)
    with patch("fusec.tuning.tuner.Tuner._spent", 1e9):
        assert variants(compiled(*CAPPED, tune=True)) == ["slow"] * 2


def test_a_kernel_that_does_not_build_is_dropped_by_the_tuner(timed):
    operation(SOFT_CAP, kernel=lambda *_: fusec.Kernel("nonsense"))
    with pytest.warns(UserWarning, match="dropped test.operation: .*has a bad kernel"):
        executable = compiled(*CAPPED, tune=True)
    assert not variants(executable) and not custom_kernels(executable)


def test_the_cache_knows_the_patterns_and_never_holds_a_users_code(tmp_path, monkeypatch):
    monkeypatch.delenv("FUSEC_CACHE_PLANS")
    monkeypatch.setattr(fingerprint, "_IMPORTED_NS", time.time_ns())

    def outcome():
        with patch.object(pipeline, "compile_model", wraps=pipeline.compile_model) as spy:
            result = compiled("x: f32[1]", "return 2 * x + x")(np.ones(1, np.float32))
        return result.item(), spy.call_count

    assert [outcome(), outcome()] == [(3, 1), (3, 0)]
    operation(SOFT_CAP, "idle")
    assert [outcome(), outcome()] == [(3, 1), (3, 0)]
    for factor in 5, 7:
        operation(AXPY, kernel=lambda _, segment, n=factor: axpy_kernel(segment, n))
        assert outcome() == (factor + 1, 1)
        fusec.unregister("test.operation")


@needs("cc")
def test_a_users_kernel_is_exported_and_python_is_refused(tmp_path):
    operation(AXPY, kernel=lambda _, segment: axpy_kernel(segment, 5))
    paths = fusec.export(compiled("x: f32[n]", "y = -(2 * x + x)\nreturn y"), tmp_path)
    assert {path.name for path in paths} >= {"g.h", "g.weights", "libg.a"}
    (tmp_path / "main.c").write_text("""
        #include "g.h"
        int main(void) {
          g_model *model;
          float x[2] = {1, 2}, y[2];
          if (g_load("g.weights", 2, &model)) return 1;
          if (g_run(model, &(g_dims){.n = 2}, &(g_inputs){.x = x}, &(g_outputs){.y = y})) return 2;
          return y[0] == -6 && y[1] == -12 ? 0 : 3;
        }
    """)
    subprocess.run("cc main.c libg.a -lm -pthread && ./a.out", shell=True, cwd=tmp_path, check=True)

    operation(SOFT_CAP, "python")
    with pytest.raises(FusecError, match="its step 'python' runs Python"):
        fusec.export(compiled(*CAPPED), tmp_path)
