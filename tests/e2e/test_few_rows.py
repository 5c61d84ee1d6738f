"""Products that wait for their weights: those are read in streams, and stored narrow if exact."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from fusec.dtypes import DType
from fusec.lowering import weights
from fusec.runtime.executable import plan_of
from tests.e2e.case import EXACT, Case, sizes, whole
from tests.e2e.test_schedules import TARGETS, check

pytestmark = pytest.mark.sampled(every=12)

DEPTH, WIDTH = 1301, 203
ROWS = sizes(n=[0, 1, 2, 3, 4, 5, 7, 8, 13, 14, 50])


def product(rows, data, dtype="f32", **options):
    source = f'graph g(x: {dtype}[{rows}, {DEPTH}]) {{ return x @ weight("w").T }}'
    runs = ROWS if rows == "n" else ({},)
    return Case("product", source, weights={"w": lambda _: data}, runs=runs, **options)


def normal(rounded_to):
    data = np.random.default_rng(0).standard_normal((WIDTH, DEPTH))
    return data.astype(DType(rounded_to).numpy).astype(np.float32)


def stored_type(case, **options):
    (only,) = plan_of(case.compile(**options)).weights
    return DType.of(only.dtype)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("rows", [1, 3, 11, "n"])
def test_whole_numbers(rows, target):
    data = whole()(np.random.default_rng(0), (WIDTH, DEPTH)).astype(np.float32)
    check(product(rows, data, tolerance=EXACT, inputs={"x": whole()}), target)


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64", "i32"])
def test_streams_of_each_type(dtype):
    data = whole()(np.random.default_rng(0), (WIDTH, DEPTH)).astype(DType(dtype).numpy)
    case = product("n", data, dtype, tolerance=EXACT, inputs={"x": whole()})
    case.check(case.compile().run)


@pytest.mark.parametrize("dtype", ["bf16", "f16", "f32"])
def test_a_weight_is_stored_in_the_type_that_it_came_from(dtype):
    assert stored_type(product(1, normal(dtype)), arch="x86-64-v3") == dtype


def test_f16_needs_an_instruction_that_widens_it():
    assert stored_type(product(1, normal("f16")), arch="x86-64-v2") is DType.F32


def test_many_rows_gain_nothing():
    assert stored_type(product(500, normal("bf16"))) is DType.F32


@pytest.mark.parametrize("odd_one", [1 + 2.0**-20, 2.0**-140, 1e38])
def test_one_value_that_does_not_fit(odd_one):
    data = normal("bf16")
    data[-1, -1] = odd_one
    assert stored_type(product(1, data)) is DType.F32


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_narrow_weights_change_no_bit(dtype):
    data = normal(dtype)
    data[:4, 5] = np.inf, -0.0, np.nan, 2.0**-24
    case = product("n", data)
    narrow = case.compile()
    with patch.object(weights, "_holds", return_value=False):
        wide = replace(case, source=case.source.replace("graph g", "graph wide")).compile()
    assert plan_of(wide).weights[0].nbytes == 2 * plan_of(narrow).weights[0].nbytes
    for rows in (1, 2, 5, 14):
        x = np.random.default_rng(rows).standard_normal((rows, DEPTH), np.float32)
        np.testing.assert_array_equal(narrow(x), wide(x))
