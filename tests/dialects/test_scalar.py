"""Each formula of the scalar table, against its row's meaning."""

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dialects.formula import Formula
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from tests.llvm.harness import signature
from tests.llvm.samples import assert_same, operands
from tests.llvm.test_maths import ulp_errors


def checked(name, arrays):
    assert SCALAR_OPS[name].result_type([DType.of(each.dtype) for each in arrays]), name
    return scalar.apply(name, *arrays)


@pytest.mark.parametrize("name", [name for name, op in SCALAR_OPS.items() if op.formula])
@np.errstate(all="ignore")
def test_a_formula_means_what_its_row_does(name):
    op = SCALAR_OPS[name]
    for dtype in (each for each in DType if each in op.accepts and not each.is_half):
        inputs = operands(signature(name, dtype))
        actual = op.expand(inputs, dtype, checked, dtype.numpy.type)
        expected = scalar.apply(name, *inputs)
        if op.ulps and dtype.is_float:
            np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
            assert np.nanmax(ulp_errors(actual, expected)) <= op.ulps, dtype
        else:
            assert_same(actual, expected, dtype)


def test_a_part_that_is_written_twice_is_computed_once():
    steps = []

    def step(name, operands):
        steps.append(f"{name}({', '.join(operands)})")
        return f"t{len(steps)}"

    formula = Formula("(x - -1) * (x - (-1)) < inf")
    assert formula.evaluate(["a"], step, str, str.upper) == "t3"
    assert steps == ["sub(a, -1)", "mul(T1, T1)", "lt(t2, inf)"]
    assert formula.shares and not Formula("x * 2 + 2").shares


@pytest.mark.parametrize("text", ["w", "x @ y", "x < y < z", "x if y else z", "exp(x=x)"])
def test_what_a_formula_cannot_have(text):
    with pytest.raises(ValueError, match="a formula cannot have"):
        Formula(text)
