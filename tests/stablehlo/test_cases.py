"""The end-to-end table and random graphs.

XLA compiles anew for each set of sizes, so only FUSEC_EXHAUSTIVE=1 takes all of the table.
"""

from dataclasses import replace

import pytest
from hypothesis import given, note

from tests.e2e.case import Case
from tests.e2e.cases import CASES, faults
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.random_graphs import random_cases
from tests.e2e.test_precision import BEYOND_F16, ENCODER, RESIDUAL_BLOCK, Lowered
from tests.fuzzing import seeded

pytestmark = pytest.mark.usefixtures("device")


def cases(everything, usual):
    return pytest.mark.parametrize(
        "case", everything if EXHAUSTIVE else usual, ids=lambda x: x.name
    )


def at_both_ends(case):
    return replace(case, runs=[case.runs[0], *case.runs[1:][-1:]])


SHARE = [x for n, x in enumerate(CASES) if n % 5 == 4 or x.error or x in faults.CASES]


@cases(CASES, [*map(at_both_ends, SHARE)])
def test_table(case):
    case.check(case.compile(target="stablehlo").run)


@cases(CASES[::8], [RESIDUAL_BLOCK])
def test_unfused(case):
    executable = case.compile(target="stablehlo", opt_level=0)
    case.check(executable.run)
    assert "optimization_barrier" in executable.kernels[0].code


@pytest.mark.parametrize("precision", ["f16", "bf16", "tf32"])
@cases([RESIDUAL_BLOCK, ENCODER, *BEYOND_F16], [RESIDUAL_BLOCK, ENCODER])
def test_lower_precision(case, precision):
    lowered = case.compile(target="stablehlo", precision=precision)
    replace(case, tolerance=Lowered(precision)).check(lowered.run)


def test_a_bf16_product_whose_result_is_transposed():
    source = """graph g(a: bf16[8, 3, 1], b: bf16[3, 96, 8]) {
      return einsum("acd,cdb->ba", broadcast_to(a, [8, 3, 96]), b)
    }"""
    case = Case("transposed", source)
    case.check(case.compile(target="stablehlo").run)


@seeded(4)
@given(random_cases())
def test_random_graph(case):
    note(case.source)
    case.check(case.compile(target="stablehlo").run)
