"""The table on HIP: hiprtc compiles it for two of AMD's chips, and a shim runs it on the CPU.

An AMD GPU takes the place of one of the shim's chips, and an NVIDIA GPU runs the source too.
"""

import re
from functools import cache

import pytest
from hypothesis import given, note

from fusec.dtypes import DType
from fusec.runtime.gpu import hiprtc
from tests.e2e.case import Case
from tests.e2e.cases import CASES
from tests.e2e.isolated import isolated_runner
from tests.e2e.random_graphs import random_cases
from tests.e2e.shimmed import check_plan, plan_for
from tests.fuzzing import seeded
from tests.runtime.nvidia import gpu_or_emulator, is_emulated
from tests.shims import gpu_or_shim, rocm, shim_device
from tests.shims.hip_on_cuda import HipOnCuda
from tests.source.harness import check_with_nvrtc, printed
from tests.source.test_kernels import hostile_names
from tests.source.test_maths import every_function

BY_NAME = {case.name: case for case in CASES}
BATCHES = 8


@cache
def plan_of(name):
    """One text serves both sizes of wavefront."""
    return plan_for(BY_NAME[name], "hip", "gfx90a")


def check(case, plan):
    check_plan(case, plan, shim_device("hip", "gfx1100"), gpu_or_shim("hip"))


def assembly(source, chip):
    text = plan_for(Case("assembly", source), "hip", chip).code.text
    return rocm.call(hiprtc.assembly, text, chip)


@pytest.mark.sampled(every=43, start=25)
@pytest.mark.parametrize("name", BY_NAME)
def test_table(name):
    case, plan = BY_NAME[name], plan_of(name)
    check(case, plan)
    assert (case.gpu_kernels or case.kernels) in (None, len(plan.kernels))


@pytest.mark.slow
@seeded(2)
@given(random_cases())
def test_random_graph(case):
    note(case.source)
    check(case, plan_for(case, "hip", "gfx1100"))


@pytest.mark.slow
@pytest.mark.parametrize("chip", rocm.CHIPS)
@pytest.mark.parametrize("batch", range(BATCHES))
def test_hiprtc_compiles_the_table(batch, chip):
    texts = [plan_of(name).code.text for name in list(BY_NAME)[batch::BATCHES]]
    rocm.check_with_hiprtc(texts, chip)


@pytest.mark.slow
def test_wide_indices():
    names = "embedding", "layer_norm", "attention", "long_sorts"
    for name in names:
        BY_NAME[name].check(isolated_runner(plan_of(name), wide=True, device=gpu_or_shim("hip")))
    rocm.check_with_hiprtc([plan_of(name).code.text for name in names], "gfx90a", wide=True)


@pytest.mark.slow
@pytest.mark.parametrize(("chip", "lanes"), [("gfx90a", 64), ("gfx1100", 32)])
def test_the_chips_arithmetic_is_ieee(chip, lanes):
    def instructions(body):
        text = assembly(f"graph g(x: f32[64], y: f32[64]) {{ return {body} }}", chip)
        assert f".wavefront_size: {lanes}" in text
        assert ".amdhsa_float_denorm_mode_32 3" in text  # which keeps them
        return " ".join(re.findall(r"^\s+(v_\w+)", text, re.MULTILINE))

    assert not re.search(r"(fma|mad|mac)\w*_f32", instructions("x * y + x"))
    assert "v_div_fixup_f32" in instructions("x / y")


@pytest.mark.slow
def test_hiprtc_has_every_function_and_f32_needs_no_f64():
    single, double = (
        printed(every_function(x), platform="hip").text for x in (DType.F32, DType.F64)
    )
    assert not re.search(r"v_\w+_f64", rocm.call(hiprtc.assembly, single, "gfx1100"))
    assert re.search(r"v_\w+_f64", rocm.call(hiprtc.assembly, double, "gfx1100"))


def test_hiprtc_takes_any_name():
    text = printed(hostile_names(), platform="hip").text
    assert b"names_0.kd" in rocm.call(hiprtc.compile, text, hiprtc.options("gfx90a", wide=False))


@pytest.mark.slow
def test_the_source_is_nearly_cuda():
    """Without a GPU, this keeps the next test in working order."""
    for name in "functions_f16", "embedding", "layer_norm":
        check_with_nvrtc(HipOnCuda.translated(plan_of(name).code.text))
        BY_NAME[name].check(isolated_runner(plan_of(name), device=HipOnCuda(gpu_or_emulator())))


@pytest.mark.slow
@pytest.mark.parametrize("name", BY_NAME)
def test_table_on_an_nvidia_gpu(name):
    if is_emulated(device := gpu_or_emulator()):
        pytest.skip("there is no NVIDIA GPU")
    plan = plan_of(name)
    BY_NAME[name].check(isolated_runner(plan, device=HipOnCuda(device)))
