"""The table on Metal: clang checks its address spaces, and a shim runs it on the CPU."""

import pytest
from hypothesis import assume, given, note

from fusec import FusecError
from tests.e2e.cases import CASES
from tests.e2e.random_graphs import random_cases
from tests.e2e.shimmed import check_plan, plan_for, share_of
from tests.fuzzing import seeded
from tests.shims import shim_device

WITH_F64 = [case for case in CASES if "f64" in case.source]
WITHOUT_F64 = [case for case in CASES if case not in WITH_F64]


def check(case):
    check_plan(case, plan_for(case, "metal", "apple7"), shim_device("metal"))


@pytest.mark.parametrize("case", share_of(WITHOUT_F64, 8, 2), ids=lambda case: case.name)
def test_table(case):
    check(case)


@pytest.mark.parametrize("case", WITH_F64, ids=lambda case: case.name)
def test_f64_is_refused(case):
    with pytest.raises(FusecError, match=r":\d+:\d+.* f64.*, which this target lacks"):
        plan_for(case, "metal", "apple7")


@seeded(2)
@given(random_cases())
def test_random_graph(case):
    assume("f64" not in case.source)
    note(case.source)
    check(case)
