"""The exact rows of the scalar table and the literals, against their definitions."""

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from tests.llvm.samples import assert_same, edges, operands
from tests.source.harness import INDEX, Program, elementwise

pytestmark = pytest.mark.slow

ADDRESSES = ("quotient", "remainder")
DIVISIONS = ("floordiv", "mod", *ADDRESSES)


def exact_rows(dtype):
    if dtype.is_half:
        return []
    rows = [name for name, op in SCALAR_OPS.items() if dtype in op.accepts and name != "where"]
    return [name for name in rows if not (dtype.is_float and SCALAR_OPS[name].ulps)]


def row(name):
    return lambda k, _, *inputs: k.apply(name, *inputs[: SCALAR_OPS[name].arity])


def with_constant(name, number, dtype):
    return lambda k, _, x, *rest: k.apply(name, x, k.constant(number, dtype))


def assert_row(name, actual, *inputs):
    inputs = np.broadcast_arrays(*inputs[: SCALAR_OPS[name].arity])
    if name in ADDRESSES:
        defined = (inputs[0] >= 0) & (inputs[1] > 0)
        actual, inputs = actual[defined], [each[defined] for each in inputs]
    expected = scalar.apply(name, *inputs)
    if name in ("maximum", "minimum"):  # Either zero will do.
        np.testing.assert_array_equal(actual, expected, name)
    elif name == "fma":  # The definition rounds twice.
        np.testing.assert_array_max_ulp(actual, expected)
    else:
        assert_same(actual, expected, name)


def constant_operands(dtype):
    """These take other paths than values that are only known at run time."""
    if dtype.is_integer:
        numbers = [each for each in (0, 1, 7, 64, -1, -4) if each >= dtype.limits[0]]
        pairs = [(name, number) for name in (*DIVISIONS, "add") for number in numbers]
        return [*pairs, ("add", dtype.limits[0]), ("maximum", 3), ("mul", dtype.limits[1])]
    if dtype in (DType.F32, DType.F64):
        return [(name, x) for name in ("maximum", "minimum", "sub") for x in (0.0, -2.5, np.nan)]
    return []


@pytest.mark.parametrize("dtype", DType)
def test_rows_and_literals(platform, dtype):
    rows, pairs, literals = exact_rows(dtype), constant_operands(dtype), edges(dtype)
    numbers = [float(each) if dtype.is_float else each.item() for each in literals]
    formulas = [
        lambda k, condition, a, b, _: k.apply("where", condition, a, b),
        *map(row, rows),
        *(with_constant(name, number, dtype) for name, number in pairs),
        *(lambda k, *_, number=number: k.constant(number, dtype) for number in numbers),
    ]
    dtypes = [DType.BOOL, dtype, dtype, dtype]
    condition, a, b, c = operands(dtypes)
    outputs = iter(Program(platform, [elementwise(dtypes, formulas)]).map(condition, a, b, c))
    assert_same(next(outputs), np.where(condition, a, b))
    for name in rows:
        assert_row(name, next(outputs), a, b, c)
    for name, number in pairs:
        assert_row(name, next(outputs), a, np.array(number, dtype.numpy))
    for literal in literals:
        assert_same(next(outputs), np.full_like(a, literal))


@pytest.mark.parametrize("wide", [False, True])
def test_indices(platform, wide):
    rows = [name for name in exact_rows(DType.I64) if name != "pow"]
    pairs = [(name, n) for name in (*DIVISIONS, "add", "maximum") for n in (0, 1, 6, 8, -3)]

    def on_indices(formula):
        def wrapped(k, a, b):
            value = formula(k, None, k.cast(a, INDEX), k.cast(b, INDEX))
            return k.cast(value, DType.I64)

        return wrapped

    def from_literals(k, a, b):
        """Only their type says how wide the product is."""
        chosen = k.apply("where", k.apply("lt", a, b), scale, -scale)
        return k.cast(
            k.apply("add", k.apply("mul", chosen, 9), k.apply("mul", scale, 5)), DType.I64
        )

    scale = 2**30 if wide else 2**10
    formulas = [*map(row, rows), *(with_constant(name, n, INDEX) for name, n in pairs)]
    program = Program(
        platform, [elementwise([DType.I64] * 2, [*map(on_indices, formulas), from_literals])], wide
    )
    a, b = (each.ravel() for each in np.meshgrid([*range(-20, 21), 9 * scale], range(-9, 10)))
    outputs = iter(program.map(a, b))
    for name in rows:
        actual = next(outputs)
        assert_row(name, actual.astype(bool) if SCALAR_OPS[name].predicate else actual, a, b)
    for name, number in pairs:
        assert_row(name, next(outputs), a, np.array(number))
    np.testing.assert_array_equal(next(outputs), np.where(a < b, 14, -4) * scale)


def test_each_operation_rounds_once_and_keeps_its_grouping(platform):
    def tree(shape):
        def build(k, *inputs, node=shape):
            if isinstance(node, int):
                return inputs[node]
            return k.apply(node[0], *(build(k, *inputs, node=each) for each in node[1:]))

        return build

    class NumPy:
        apply = staticmethod(scalar.apply)

    formulas = [
        tree(("add", ("mul", 0, 1), 2)),
        tree(("add", ("rounded", ("mul", 0, 1)), 2)),
        tree(("add", 0, ("add", 1, 2))),
        tree(("sub", 0, ("sub", 1, ("neg", ("neg", 2))))),
        tree(("div", 0, ("mul", 1, ("neg", ("add", 2, 0))))),
        tree(("where", ("xor", ("lt", 0, 1), ("not", ("lt", 1, 2))), 0, 1)),
        tree(("where", ("and", ("or", ("lt", 0, 1), ("lt", 1, 2)), ("gt", 0, 2)), 0, 1)),
        tree(("where", ("where", ("lt", 0, 1), ("lt", 1, 2), ("gt", 0, 2)), 0, 1)),
    ]
    a, b, c = np.random.default_rng(0).standard_normal((3, 256), np.float32)
    c[::2] = -(a * b)[::2]
    program = Program(platform, [elementwise([DType.F32] * 3, [*formulas, tree(("fma", 0, 1, 2))])])
    *outputs, fused = program.map(a, b, c)
    for formula, actual in zip(formulas, outputs, strict=True):
        assert_same(actual, formula(NumPy, a, b, c))
    assert_same(fused[::2], (a.astype(float) * b + c).astype(np.float32)[::2])
