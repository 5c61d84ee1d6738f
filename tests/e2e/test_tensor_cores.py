"""Each algorithm for tensor cores, on an NVIDIA GPU or else in the emulator."""

from dataclasses import replace

import numpy as np
import pytest

from fusec import pipeline
from fusec.compiler import fg
from fusec.runtime.executable import Executable
from fusec.runtime.gpu.discovery import find_device
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.isolated import isolated_runner
from tests.e2e.nvidia import ALGORITHMS, check_plan, cuda_device, cuda_plan, feeds_of, hopper
from tests.e2e.tensor_core_cases import CASES

pytestmark = pytest.mark.sampled(every=70)

PRODUCTS = [name for name in CASES if not name.startswith("attention")]
SHARE = 1 if EXHAUSTIVE or hopper() else 3


def check(case, arch="sm_90a", **options):
    plan = cuda_plan(case, arch, **options)
    check_plan(case, plan, arch)
    assert case.kernels in (None, len(plan.kernels))
    return plan


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", CASES)
def test_forced(name, algorithm):
    case, first = CASES[name]
    plan = check(case, algorithm=algorithm)
    assert feeds_of(plan)[0] == max(algorithm, first, key=ALGORITHMS.index)


@pytest.mark.parametrize("name", list(CASES)[::SHARE])
def test_specialised_warps_of_sm_80(name):
    assert feeds_of(check(CASES[name][0], "sm_80", algorithm="tma"))[0] == "specialised"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", ["whole_tiles", "both_turned", "odd", "conv_channels_first"])
def test_tf32(name, algorithm):
    case = replace(CASES[name][0], source=CASES[name][0].source.replace("f16", "f32"))
    assert feeds_of(check(case, algorithm=algorithm, precision="tf32"))


@pytest.mark.parametrize(("precision", "kept"), [(None, 2.0**-12), ("tf32", 0)])
def test_f32_keeps_its_digits_unless_asked(precision, kept):
    case = replace(CASES["whole_tiles"][0], source="graph g(a: f32[64, 64]) { return a @ a.T }")
    run = Executable(cuda_plan(case, precision=precision), None, cuda_device())
    a = np.eye(64, dtype=np.float32)
    a[0, 1] = 1 + 2.0**-12
    assert run(a)[0, 1] == 1 + kept


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", ["dense_layer", "conv", "attention_masked"])
def test_indices_of_64_bits(name, algorithm):
    case = CASES[name][0]
    case.check(isolated_runner(cuda_plan(case, algorithm=algorithm), True, device=cuda_device()))


@pytest.mark.skipif(not hopper(), reason="only NVIDIA's OpenCL driver takes inline PTX")
@pytest.mark.parametrize("name", PRODUCTS)
def test_opencl(name):
    case, device = CASES[name][0], find_device("opencl", "nvidia")
    options = pipeline.Options("opencl", device=device, weights=case.weight_data())
    plan = pipeline.compile_plan(fg.parse(case.source), options)
    case.check(isolated_runner(plan, device=device), Executable(plan, None, device).run)
    assert feeds_of(plan)[0] == "simple"
