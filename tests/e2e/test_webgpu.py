"""The table on a WebGPU adapter, which in CI is lavapipe. Dawn must accept every shader too."""

import pytest
from hypothesis import assume, given, note

from fusec import FusecError
from tests.e2e.cases import CASES
from tests.e2e.dawn import complaints_about
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.random_graphs import random_cases
from tests.e2e.shaders import check_plan, plan_for
from tests.fuzzing import seeded

WITH_F64 = {case.name: case for case in CASES if "f64" in case.source}
WITHOUT_F64 = {case.name: case for case in CASES if case.name not in WITH_F64}


def check(case, arch="portable"):
    plan = plan_for(case, "webgpu", arch)
    assert complaints_about(plan.code.text) == []
    check_plan(case, plan)


@pytest.mark.sampled(every=60, start=33)
@pytest.mark.parametrize("name", WITHOUT_F64)
def test_table(name):
    check(WITHOUT_F64[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WITHOUT_F64][:: 1 if EXHAUSTIVE else 16])
def test_for_the_device(name):
    check(WITHOUT_F64[name], arch=None)


@pytest.mark.parametrize("name", WITH_F64)
def test_f64_is_refused(name):
    with pytest.raises(FusecError, match=r":\d+:\d+.* f64"):
        plan_for(WITH_F64[name], "webgpu", "portable")


@pytest.mark.slow
@seeded(2)
@given(random_cases())
def test_random_graph(case):
    assume("f64" not in case.source)
    note(case.source)
    check(case)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("if (thread == 0) { workgroupBarrier(); }", "uniform control flow"),
        ("let x = bitcast<f32>(0x7f800000u);", "cannot be represented"),
        ("_ = tile[thread];", "workgroup storage"),
    ],
)
def test_dawn_refuses_what_browsers_do(body, complaint):
    text = f"""
        var<workgroup> tile: array<f32, 4097>;
        @compute @workgroup_size(64)
        fn run(@builtin(local_invocation_index) thread: u32) {{ {body} }}"""
    assert complaint in "".join(complaints_about(text))
