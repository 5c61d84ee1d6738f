"""The table on HIP: hiprtc compiles it for two of AMD's chips, and a shim runs it on the CPU."""

import pytest
from hypothesis import given, note

from tests.e2e.cases import CASES
from tests.e2e.random_graphs import random_cases
from tests.e2e.shimmed import check_plan, plan_for, share_of
from tests.fuzzing import seeded
from tests.shims import shim_device
from tests.shims.rocm import CHIPS, check_with_hiprtc


def check(case):
    """One text serves both sizes of wavefront."""
    plan = plan_for(case, "hip", "gfx90a")
    check_plan(case, plan, *(shim_device("hip", chip) for chip in CHIPS))
    return plan


@pytest.mark.parametrize("case", share_of(CASES, 8), ids=lambda case: case.name)
def test_table(case):
    assert (case.gpu_kernels or case.kernels) in (None, len(check(case).kernels))


@pytest.mark.parametrize("case", share_of(CASES, 24, 4), ids=lambda case: case.name)
def test_hiprtc_compiles(case):
    check_with_hiprtc(plan_for(case, "hip", "gfx90a").code.text)


@seeded(2)
@given(random_cases())
def test_random_graph(case):
    note(case.source)
    check(case)
