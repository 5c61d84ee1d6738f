"""The table on Metal. Without a Mac, clang checks its address spaces and a shim runs it."""

import pytest
from hypothesis import assume, given, note

from fusec import FusecError
from tests.e2e.cases import CASES
from tests.e2e.isolated import isolated_runner
from tests.e2e.random_graphs import random_cases
from tests.e2e.shimmed import check_plan, plan_for
from tests.fuzzing import seeded
from tests.shims import gpu_or_shim

WITH_F64 = {case.name: case for case in CASES if "f64" in case.source}
WITHOUT_F64 = {case.name: case for case in CASES if case.name not in WITH_F64}


def check(case):
    device = gpu_or_shim("metal")
    check_plan(case, plan_for(case, "metal", "apple7"), device, device)


@pytest.mark.sampled(every=47, start=22)
@pytest.mark.parametrize("name", WITHOUT_F64)
def test_table(name):
    check(WITHOUT_F64[name])


@pytest.mark.parametrize("name", WITH_F64)
def test_f64_is_refused(name):
    with pytest.raises(FusecError, match=r":\d+:\d+.* f64"):
        plan_for(WITH_F64[name], "metal", "apple7")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["embedding", "layer_norm", "attention", "long_sorts"])
def test_wide_indices(name):
    plan = plan_for(case := WITHOUT_F64[name], "metal", "apple7")
    case.check(isolated_runner(plan, wide=True, device=gpu_or_shim("metal")))


@pytest.mark.slow
@seeded(2)
@given(random_cases())
def test_random_graph(case):
    assume("f64" not in case.source)
    note(case.source)
    check(case)
