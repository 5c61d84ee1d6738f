"""A user's Python and a user's kernels, on each kind of device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusec
from fusec import FusecError, pipeline
from fusec.options import Options
from fusec.runtime.cpu import pool
from fusec.runtime.executable import plan_of
from fusec.runtime.gpu import hiprtc
from fusec.runtime.gpu.cuda import nvrtc
from tests.custom.operations import (
    SOFT_CAP,
    axpy_kernel,
    compiled,
    custom_kernels,
    normal,
    operation,
    run_unfused,
)
from tests.shims import rocm

WITH_OWN_KERNELS = "cpu", "opencl", "cuda", "hip", "metal"
on_each_device = pytest.mark.parametrize("target", [*WITH_OWN_KERNELS, "vulkan", "webgpu"])

CAPPED = "x: f32[n, 5], other: f32[m]", "return cos(3 * tanh(sin(x) / 3)), -other"


def capped(x):
    return np.cos(3 * np.tanh(np.sin(x) / 3))


def check_capped(executable):
    for rows in (4, 0, 700):
        x = normal(rows, 5)
        np.testing.assert_allclose(executable(x, normal(2))[0], capped(x), atol=1e-6)


@pytest.fixture
def native_calls(monkeypatch):
    calls, runner = [], pool.runner
    monkeypatch.setattr(pool, "runner", lambda x: lambda *y: calls.append(None) or runner(x)(*y))
    return calls


@pytest.mark.sampled(every=7)
@on_each_device
def test_python_does_the_work(target):
    seen = []

    def run(self, context, fallback):
        (x, limit), (y,) = context.inputs, context.outputs
        y[...] = limit * np.tanh(x / limit)
        seen.append((dict(context.dims), x.flags.writeable, limit.shape))

    operation(SOFT_CAP, run=run)
    executable = compiled(*CAPPED, target=target)
    check_capped(executable)
    assert seen == [({"n": rows}, False, ()) for rows in (4, 0, 700)]
    (kernel,) = custom_kernels(executable)
    step = executable.operations[kernel.id]
    assert (step.name, step.num_ops_fused, step.dimensions) == ("test.operation", 3, ("n",))
    assert (kernel.name, kernel.platform, len(kernel.inputs)) == ("test.operation", target, 2)
    assert "np.tanh" in kernel.code
    assert [op.line for op in kernel.operations] == [2, 2, 2]


@pytest.mark.sampled(every=7)
@on_each_device
def test_python_and_fallbacks_take_turns(target):
    def run(self, context, fallback):
        assert [fallback(i).name for i in range(3)] == ["div", "tanh", "mul"]
        (scaled,), (squashed,) = context.results(0), context.results(1)
        fallback(0).run(context)
        squashed[...] = np.tanh(scaled) / 2
        fallback(2).run(context)
        context.outputs[0][...] *= 2

    operation(SOFT_CAP, run=run)
    check_capped(compiled(*CAPPED, target=target))


@pytest.mark.sampled(every=7)
@on_each_device
def test_a_fallback_reports_a_bad_index_and_the_next_call_works(target):
    operation("fn f(x, i) { return exp(take(x, i)) }", example="x: f32[4], i: i64[2]")
    executable = compiled("x: f32[4], i: i64[2]", "return exp(take(x, i))", target=target)
    with pytest.raises(FusecError, match=r"'test.operation' failed: take at <string>:2:.*range"):
        executable(normal(4), np.array([0, 4]))
    np.testing.assert_allclose(
        executable(normal(4), np.array([3, 0])), np.exp(normal(4)[[3, 0]]), 1e-6
    )


@pytest.mark.sampled(every=7)
@pytest.mark.parametrize("target", ["cpu", "scalar", "opencl", "cuda", "hip", "metal"])
def test_own_kernels_with_the_same_names_inside_run_side_by_side(target, tmp_path):
    for factor in 2, 3:
        pattern = f"fn f(x, y) {{ return {factor} * x + y }}"
        operation(pattern, f"times {factor}", kernel=lambda _, s, n=factor: axpy_kernel(s, n))
    body = "a = 2 * sin(x) + y\nb = 3 * a + y\nreturn 2 * b + x"
    executable = compiled("x: f32[n, 3], y: f32[n, 3]", body, target=target)
    assert len(custom_kernels(executable)) == 3
    assert all("helper" in each.code for each in custom_kernels(executable))
    executable.save(tmp_path / "own.fgx")
    fusec.unregister("times 2")  # A kernel is part of the plan's code.
    for each in executable, fusec.load(tmp_path / "own.fgx"):
        for rows in (0, 1, 5000):
            x, y = normal(rows, 3), normal(rows, 3, seed=1)
            np.testing.assert_allclose(each(x, y), 2 * (3 * (2 * np.sin(x) + y) + y) + x, atol=1e-5)


@pytest.mark.sampled(every=7)
@pytest.mark.parametrize("target", WITH_OWN_KERNELS)
def test_run_chooses_between_its_kernel_and_the_fallbacks(target):
    def run(self, context, fallback):
        context.launch() if context.dims["n"] > 2 else run_unfused(self, context, fallback)

    # A wrong factor tells which of the two ran.
    operation("fn f(x, y) { return 2 * x + y }", run=run, kernel=lambda _, s: axpy_kernel(s, 5))
    executable = compiled("x: f32[n]", "return 2 * x + x", target=target)
    assert executable(np.ones(2, np.float32)).tolist() == [3, 3]
    assert executable(np.ones(3, np.float32)).tolist() == [6, 6, 6]


def test_consecutive_kernels_are_one_native_call(native_calls):
    operation("fn f(x, y) { return 2 * x + y }", kernel=lambda _, s: axpy_kernel(s, 2))
    layers = "for i in 0..3 { x = cumsum(2 * x + x, 0) }"
    executable = compiled("x: f32[n]", f"{layers}\nreturn x")
    executable(normal(4))
    assert (len(executable.kernels), len(native_calls)) == (6, 1)

    operation("fn f(x) { return sin(x) }", "python", run=lambda _, c, __: c.outputs[0].fill(1))
    executable = compiled("x: f32[n]", f"{layers}\nx = sin(x)\n{layers}\nreturn x")
    assert executable(normal(2)).tolist() == [27, 108]
    assert (len(executable.kernels), len(native_calls)) == (13, 1 + 2)


@pytest.mark.sampled(every=7)
@on_each_device
def test_threads_share_an_executable_with_python_in_it(target):
    operation(SOFT_CAP)
    executable = compiled(*CAPPED, target=target)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda _: check_capped(executable), range(16)))


def test_data_stays_on_the_device_unless_python_asks_for_it(monkeypatch):
    operation(SOFT_CAP)
    executable = compiled(*CAPPED, target="opencl")
    inputs = [executable.to_device(each) for each in (normal(4, 5), normal(2))]
    with monkeypatch.context() as patch:
        for transfer in "read", "write":
            patch.setattr(inputs[0].allocation.device, transfer, None)
        y, _ = executable(*inputs)
    np.testing.assert_allclose(y.numpy(), capped(normal(4, 5)), atol=1e-6)


@pytest.mark.sampled(every=5)
@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda _, context, __: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda _, context, __: context.inputs[0], "must fill context.outputs"),
        (lambda _, context, __: context.inputs[0].fill(0), "read-only"),
        (lambda _, context, __: context.launch(), "it has no kernel for this platform"),
        (lambda _, __, fallback: fallback(3), "no source operation 3 among: div, tanh, mul"),
    ],
)
def test_a_mistake_in_run_names_the_operation(run, message):
    operation(SOFT_CAP, run=run)
    with pytest.raises(FusecError, match=f"'test.operation' failed: .*{message}"):
        check_capped(compiled(*CAPPED))


def test_a_context_is_useless_after_its_call():
    kept = []
    operation(SOFT_CAP, run=lambda _, context, fallback: kept.extend((context, fallback)))
    compiled(*CAPPED)(normal(1, 5), normal(1))
    with pytest.raises(FusecError, match="has outlived its call"):
        kept[1](0).run(kept[0])


@pytest.mark.parametrize(
    ("target", "kernel", "message"),
    [
        ("cpu", "text", "must return a fusec.Kernel"),
        ("cpu", fusec.Kernel("", tasks=1.5), "tasks must be a whole number"),
        ("cpu", fusec.Kernel("", threads=2), "this target allows 1 to 1"),
        ("cpu", fusec.Kernel("void run() {}"), "expected top-level entity"),
        (
            "cpu",
            fusec.Kernel("define void @run(ptr %x) { ret void }"),
            r"@run\(ptr, ptr, ptr, i64\)",
        ),
        ("opencl", fusec.Kernel("void go() {}"), "must define a function `run`"),
        ("opencl", fusec.Kernel("", scratch_bytes=1 << 40), "scratch_bytes is 1099511627776"),
    ],
)
def test_a_bad_kernel_names_the_operation(target, kernel, message):
    operation(SOFT_CAP, kernel=lambda *_: kernel)
    with pytest.raises(FusecError, match=f"(?s)'test.operation' .*{message}"):
        compiled(*CAPPED, target=target)


def test_the_driver_checks_the_types_of_a_kernel():
    operation("fn f(x, y) { return 2 * x + y }", kernel=lambda _, s: axpy_kernel(s, 2))
    executable = compiled("x: i32[n]", "return 2 * x + x", target="opencl")
    with pytest.raises(FusecError, match=r"(?s)your operation 'test.operation'.*conflicting types"):
        executable(np.ones(2, np.int32))


def test_nvrtc_builds_own_kernels_and_checks_their_types():
    pytest.importorskip("cuda.bindings")

    def build(dtype):
        body = "return 3 * (2 * x + x) + x"
        executable = compiled(f"x: {dtype}[n]", body, target="cuda", arch="sm_90a")
        return nvrtc.compile_apart(plan_of(executable).code.text, "sm_90a")

    for factor in 2, 3:
        pattern = f"fn f(x, y) {{ return {factor} * x + y }}"
        operation(pattern, f"times {factor}", kernel=lambda _, s, n=factor: axpy_kernel(s, n))
    assert [len(each.waiting) for each in build("f32")] == [1, 1]
    with pytest.raises(FusecError, match=r"(?s)cannot build the kernels.*custom[01]__run"):
        build("i32")


def test_hiprtc_builds_own_kernels_and_checks_their_types():
    def build(dtype):
        model = fusec.parse(f"graph g(x: {dtype}[n]) {{ return 2 * x + x }}")
        text = pipeline.compile_plan(model, Options("hip", "gfx1100")).code.text
        return rocm.call(hiprtc.compile, text, hiprtc.options("gfx1100", wide=False))

    operation("fn f(x, y) { return 2 * x + y }", kernel=lambda _, s: axpy_kernel(s, 2))
    assert b"custom0.kd" in build("f32")
    with pytest.raises(FusecError, match=r"(?s)cannot build the kernels.*custom0__run"):
        build("i32")


@pytest.mark.parametrize("platform", ["vulkan", "webgpu"])
def test_a_shader_cannot_call_an_own_kernel(platform):
    operation("fn f(x, y) { return 2 * x + y }", kernel=lambda _, s: axpy_kernel(s, 2))
    model = fusec.parse("graph g(x: f32[n]) { return 2 * x + x }")
    with pytest.raises(FusecError, match=r"'test.operation' has a kernel .* return None there"):
        pipeline.compile_plan(model, Options(platform, "portable"))


def test_a_class_with_no_kernel_for_a_platform_leaves_the_segment_to_the_compiler():
    operation(SOFT_CAP, kernel=lambda *_: None)
    executable = compiled(*CAPPED)
    assert not custom_kernels(executable)
    check_capped(executable)


@on_each_device
def test_without_fallbacks_no_intermediate_is_reserved(target, tmp_path):
    def run(self, context, fallback):
        (x,), (total,) = context.inputs, context.outputs
        total[...] = x * x.sum() if x.size else fallback(0)

    pattern = "fn f(x) { return sum(x[:, None] * x, axis=1) }"
    operation(pattern, run=run, has_fallbacks=False, example="x: f32[8]")
    compiled("x: f32[n]", "return sum(x[:, None] * x, axis=1)", target=target).save(
        tmp_path / "f.fgx"
    )
    executable = fusec.load(tmp_path / "f.fgx")
    assert executable.operations[0].num_ops_fused == len(executable.kernels[0].operations) > 1
    np.testing.assert_array_equal(executable(np.ones(1 << 20, np.float32)), 1 << 20)
    with pytest.raises(FusecError, match="has_fallbacks = False"):
        executable(np.ones(0, np.float32))


def test_an_unknown_c_function_is_named():
    source = """
        declare void @expff()
        define void @run(ptr %x, ptr %y, ptr %out, i64 %task) {
          call void @expff()
          ret void
        }
    """
    operation("fn f(x, y) { return 2 * x + y }", kernel=lambda *_: fusec.Kernel(source))
    with pytest.raises(FusecError, match=r"'test.operation' has a bad kernel: it uses @expff"):
        compiled("x: f32[n]", "return 2 * x + x")
