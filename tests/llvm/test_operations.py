"""The exact rows of the scalar table, against their definitions."""

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dialects.kernel import lanes_of
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.lowering.llvm.operations import OPERATIONS
from tests.llvm.harness import HOST, Program, chips, elementwise, operation, signature
from tests.llvm.samples import assert_same, edges, operands

WIDTH = 13
"""A whole register, part of one, and a scalar."""


def test_every_row_is_emitted():
    with_formulas = {name for name, op in SCALAR_OPS.items() if op.formula}
    assert OPERATIONS.keys() | with_formulas == SCALAR_OPS.keys()


def exact_rows(dtype):
    if dtype.is_half:
        return ["where"]
    rows = [name for name, op in SCALAR_OPS.items() if dtype in op.accepts]
    return [name for name in rows if not (dtype.is_float and SCALAR_OPS[name].ulps)]


@pytest.mark.sampled(every=5)
@chips
@pytest.mark.parametrize("dtype", DType)
def test_exact_rows(dtype, chip):
    program = Program([operation(name, dtype, WIDTH) for name in exact_rows(dtype)], chip)
    for name in exact_rows(dtype):
        inputs = operands(signature(name, dtype))
        if name in ("quotient", "remainder"):
            inputs = [np.maximum(inputs[0], 0), np.maximum(inputs[1], 1)]
        expected = scalar.apply(name, *inputs)
        if name == "fma" and not chip.has_fma:
            expected = scalar.apply("add", scalar.apply("mul", *inputs[:2]), inputs[2])
        actual = program.map(f"{name}.{dtype}.{WIDTH}", DType.of(expected.dtype), *inputs)
        if name in ("maximum", "minimum"):  # Either zero will do.
            np.testing.assert_array_equal(actual, expected, name)
        elif name == "fma" and chip.has_fma:  # The definition rounds twice.
            np.testing.assert_array_max_ulp(actual, expected)
        else:
            assert_same(actual, expected, name)


@pytest.mark.sampled(every=5)
@pytest.mark.parametrize("dtype", [DType.F32, DType.I8, DType.I64, DType.U32])
@pytest.mark.parametrize("name", ["maximum", "minimum", "floordiv", "mod"])
def test_constant_operands(name, dtype):
    """These take shorter paths than values that are only known at run time."""
    numbers = [0.0, -2.5, np.inf, np.nan] if dtype.is_float else [0, 1, 7, -1, -4]
    numbers = [each for each in numbers if not (dtype.is_unsigned and each < 0)]

    def with_constant(number):
        return lambda k, x: k.apply(name, x, k.constant(number, lanes_of(x)))

    program = Program([elementwise(f"{n}", [dtype], dtype, 9, with_constant(n)) for n in numbers])
    (x,) = operands([dtype])
    for number in numbers:
        expected = scalar.apply(name, x, np.array(number, dtype.numpy))
        np.testing.assert_array_equal(program.map(f"{number}", dtype, x), expected, f"{number}")


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("dtype", DType)
def test_constants(dtype):
    values = edges(dtype)

    def constant(number):
        return lambda k, x: k.constant(number, lanes_of(x))

    numbers = [float(each) if dtype.is_float else each.item() for each in values]
    program = Program(
        [elementwise(f"k{i}", [dtype], dtype, 3, constant(n)) for i, n in enumerate(numbers)]
    )
    for i, value in enumerate(values):
        assert_same(program.map(f"k{i}", dtype, values), np.full_like(values, value))


def test_multiply_and_add_round_separately():
    def multiply_add(k, a, b, c):
        return k.apply("add", k.apply("mul", a, b), c)

    program = Program([elementwise("k", [DType.F32] * 3, DType.F32, 8, multiply_add)])
    a, b = np.random.default_rng(0).standard_normal((2, 64), np.float32)
    assert not program.map("k", DType.F32, a, b, -(a * b)).any()


@pytest.mark.skipif(not HOST.has_fma, reason="this processor has no FMA instruction")
def test_fma_rounds_once():
    x = np.full(8, 1 + 2.0**-12, np.float32)
    result = Program([operation("fma", DType.F32, 8)]).map("fma.f32.8", DType.F32, x, x, -(x * x))
    np.testing.assert_array_equal(result, 2.0**-24)


@pytest.mark.parametrize("name", ["quotient", "remainder"])
def test_address_division_by_zero_does_not_trap(name):
    zeros = np.zeros(4, np.int64)
    program = Program([operation(name, DType.I64, 1)])
    assert not program.map(f"{name}.i64.1", DType.I64, zeros, zeros).any()
