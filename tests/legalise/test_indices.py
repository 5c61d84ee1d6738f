"""Indices past 32 bits on a target without i64."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from fusec import FusecError
from fusec.lowering.gpu.legalise import indices
from fusec.runtime.executable import Executable
from fusec.runtime.sizes import Sizes
from tests.e2e.case import Case
from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE, plan_for
from tests.e2e.isolated import isolated_runner
from tests.legalise.limits import BROWSER
from tests.legalise.test_pairs import assert_no_long

FAR_APART = """graph g(x: i64[n]) {
  grid = arange(90001)[:, None] * 3 + arange(70001)
  return x + reshape(grid, [-1])[::STEP][:n], arange(6300000000)[::STEP]
}""".replace("STEP", "900000007")
MODELS = [
    Case("sorted", "graph g(a: f32[2, n]) { return sort(a) }", runs=[{"n": 37}]),
    Case("window", "graph g(x: f32[2, 3, 9, 9]) { return max_pool(x, 3, stride=2, padding=1) }"),
]


@pytest.mark.slow
def test_a_tensor_that_is_never_stored_may_have_any_size():
    plan = plan_for(Case("far", FAR_APART), BROWSER)
    assert_no_long(plan.code.text)
    positions = np.arange(7) * 900000007
    picked, counted = isolated_runner(plan)({"x": np.zeros(7, np.int64)}).values()
    np.testing.assert_array_equal(picked, positions // 70001 * 3 + positions % 70001)
    np.testing.assert_array_equal(counted, positions)


@pytest.mark.slow
@pytest.mark.parametrize("case", MODELS + CASES * EXHAUSTIVE, ids=lambda case: case.name)
def test_any_kernel_can_be_widened(case):
    with patch.object(indices, "_is_wide", return_value=True):
        plan = plan_for(case, BROWSER)
    case.check(isolated_runner(plan))


def test_named_sizes_are_checked_in_each_call():
    source = "graph g(x: f32[n]) {\nreturn arange(n * 1000000)[::1000000]\n}"
    plan = plan_for(Case("named", source), BROWSER)
    assert Sizes(plan, {"n": 100}).shape(plan.outputs[0]) == (100,)
    with pytest.raises(FusecError, match=r"<string>:2:.* indices past 2,147,483,647.* --dim"):
        Sizes(plan, {"n": 3000})


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize(
    "name", ["long_sums", "max_pools", "conv_transpose_1d", "totals_of_a_computed_tensor"]
)
def test_the_bound_on_indices_is_near_the_largest_tensor(name):
    """Or calls that are far from the limit would be refused."""
    plan = plan_for(next(case for case in CASES if case.name == name), "portable")
    sizes = Sizes(plan, dict.fromkeys(plan.dims, 2048))
    largest = max(sizes[size] for launch in plan.launches for size in launch.buffer_bytes)
    assert max(sizes[launch.reach] for launch in plan.launches) <= 8 * largest


@pytest.mark.slow
def test_a_loop_that_is_too_long_fails():
    source = "graph g(x: i64[1]) {\nreturn max(x ^ arange(2 ** 36))\n}"
    alone = replace(BROWSER, group_threads=1)
    executable = Executable(plan_for(Case("endless", source), alone, opt_level=1))
    with pytest.raises(FusecError, match="max at <string>:2:8: one of its threads would loop over"):
        executable(np.zeros(1, np.int64))
