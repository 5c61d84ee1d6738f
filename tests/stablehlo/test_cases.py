"""The end-to-end table and random graphs."""

from dataclasses import replace

import pytest
from hypothesis import given, note

from tests.e2e.case import Case
from tests.e2e.cases import CASES
from tests.e2e.random_graphs import random_cases
from tests.e2e.test_precision import BEYOND_F16, ENCODER, RESIDUAL_BLOCK, Lowered
from tests.fuzzing import seeded

pytestmark = pytest.mark.usefixtures("device")


def cases(selection):
    return pytest.mark.parametrize("case", selection, ids=lambda case: case.name)


@pytest.mark.sampled(every=37, start=28)
@cases(CASES)
def test_table(case):
    case.check(case.compile(target="stablehlo").run)


@pytest.mark.sampled(every=30)
@cases([RESIDUAL_BLOCK, *CASES[::8]])
def test_unfused(case):
    executable = case.compile(target="stablehlo", opt_level=0)
    case.check(executable.run)
    assert "optimization_barrier" in executable.kernels[0].code


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["f16", "bf16", "tf32"])
@cases([RESIDUAL_BLOCK, ENCODER, *BEYOND_F16])
def test_lower_precision(case, precision):
    lowered = case.compile(target="stablehlo", precision=precision)
    replace(case, tolerance=Lowered(precision)).check(lowered.run)


def test_a_bf16_product_whose_result_is_transposed():
    source = """graph g(a: bf16[8, 3, 1], b: bf16[3, 96, 8]) {
      return einsum("acd,cdb->ba", broadcast_to(a, [8, 3, 96]), b)
    }"""
    case = Case("transposed", source)
    case.check(case.compile(target="stablehlo").run)


@pytest.mark.slow
@seeded(4)
@given(random_cases())
def test_random_graph(case):
    note(case.source)
    case.check(case.compile(target="stablehlo").run)
