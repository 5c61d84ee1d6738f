"""The table on a Vulkan device, which in CI is lavapipe."""

import subprocess

import pytest
from hypothesis import given, note

from fusec.runtime.gpu import glslang
from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.random_graphs import random_cases
from tests.e2e.shaders import check_plan, device_of, plan_for
from tests.fuzzing import seeded
from tests.toolchains import program


def check(case, arch="portable"):
    device = device_of("vulkan")
    plan = plan_for(case, "vulkan", arch)
    for module in glslang.modules(plan.code.text, device.macros).values():
        command = [program("spirv-val", "spirv-tools"), "--target-env", "vulkan1.2", "-"]
        done = subprocess.run(command, input=module, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
    check_plan(case, plan)


@pytest.mark.sampled(every=60, start=39)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_table(case):
    check(case)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES[:: 1 if EXHAUSTIVE else 16], ids=lambda case: case.name)
def test_for_the_device(case):
    check(case, arch=None)


@pytest.mark.slow
@seeded(2)
@given(random_cases())
def test_random_graph(case):
    note(case.source)
    check(case)
