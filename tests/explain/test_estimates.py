"""The roofline model's arithmetic. `benchmarks/estimates.py` measures how near it comes."""

import pytest

import fusec
from fusec.explaining.estimates import shared_out
from fusec.explaining.sized import Sized
from fusec.runtime import artifact
from fusec.runtime.executable import plan_of

CPU = {"arch": "x86-64-v3", "threads": 4}
LAYER = "graph g(x: f32[n, 1024], w: f32[1024, 1024]) { return softmax(relu(x @ w + 1)) }"


def plan(text, **options):
    return plan_of(fusec.compile(fusec.parse(text), **options))


def only_kernel(inputs, result, **options):
    (kernel,) = plan(f"graph g({inputs}) {{ return {result} }}", **options).kernels
    return kernel


def test_an_operation_in_several_launches_is_shared_by_their_times():
    unfused = [((1,), 6.0), ((2,), 3.0), ((3,), 1.0), ((3,), 1.0)]
    fused = [((1,), 2.0), ((1, 2), 1.0), ((), 5.0), ((3,), 1.0)]
    assert shared_out(unfused, fused) == [4.0, 5.0, None, 2.0]


def test_the_longer_roof_is_the_bound():
    copies = only_kernel("x: f32[4096, 4096]", "-(x + 1) * 2", **CPU)
    assert (copies.bound, copies.memory_savings) == ("memory", 2 * 4096 * 4096 * 4)
    assert copies.estimated_speedup == 3  # as three kernels would each move as much
    assert only_kernel("x: f32[512, 512]", "x @ x", **CPU).bound == "arithmetic"
    assert only_kernel("x: f32[8]", "x + 1", target="cuda", arch="sm_80").bound == "launch"


def test_it_follows_the_target():
    def seconds(dtype="f32", **options):
        return only_kernel(f"x: {dtype}[4096, 4096]", "x @ x", **options).estimated_seconds

    assert seconds(arch="x86-64-v4", threads=4) == pytest.approx(seconds(**CPU) / 2, rel=0.01)
    gpu = {"target": "cuda", "arch": "sm_80"}
    assert seconds("f16", **gpu) < seconds(**gpu) / 6 < seconds(**CPU) / 60


def test_the_unfused_estimate_is_that_of_the_plan_at_level_0():
    fused, unfused = (Sized(plan(LAYER, opt_level=n, **CPU), {"n": 4096}) for n in (2, 0))
    assert fused.unfused_seconds == pytest.approx(unfused.seconds, rel=0.01)
    assert {kernel.estimated_speedup for kernel in unfused.kernels} == {1.0}


def test_a_saved_plan_is_estimated_at_any_size():
    fresh = plan(LAYER, **CPU)
    saved = artifact.loads(artifact.dumps(fresh))
    assert Sized(saved, {}).kernels == saved.kernels == fresh.kernels
    small, large = (Sized(saved, {"n": n}) for n in (1024, 4096))
    assert large.seconds == pytest.approx(4 * small.seconds, rel=0.01)
    assert large.kernels[0].memory_savings == 4 * small.kernels[0].memory_savings
    assert Sized(saved, {"n": 0}).kernels[0].memory_savings == 0


def test_a_gpu_gains_more_than_the_bytes_where_level_0_reads_badly():
    gpu = {"target": "cuda", "arch": "sm_90a"}
    inputs = "x: f32[4096, 4096], y: f32[4096, 4096]"
    assert only_kernel(inputs, "y + -x", **gpu).estimated_speedup < 2
    assert only_kernel(inputs, "y + x.T", **gpu).estimated_speedup > 3
    split = plan("graph g(x: f32[16384, 4096]) { return sum(x, axis=0) }", **gpu)
    assert split.kernels[0].estimated_speedup > 3
