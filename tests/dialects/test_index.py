"""The index algebra against plain integer arithmetic."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xdsl.context import Context
from xdsl.parser import Parser

from fusec.dialects import index, syntax
from fusec.dialects.index import Axis
from tests.dialects.formulas import (
    AXES,
    DIMS,
    EXTENTS,
    build,
    compute,
    formulas,
    m,
    n,
    points,
    value,
)
from tests.fuzzing import seeded

shapes = st.lists(st.sampled_from(EXTENTS), max_size=4)


@seeded(300)
@given(formulas())
def test_simplification_keeps_the_value(formula):
    expression = build(formula)
    for point in points(formula):
        assert value(expression, point) == compute(formula, point)


@seeded(200)
@given(formulas())
def test_interval_holds_every_value(formula):
    low, high = index.interval(build(formula))
    for point in points(formula):
        assert low <= compute(formula, point) <= high


@seeded(200)
@given(formulas(), formulas())
def test_no_false_inequality_is_proved(left, right):
    """Tries the nearest claims that some point refutes, as a slip is usually by one."""
    difference = ("-", left, right)
    expression = build(difference)
    if values := [compute(difference, point) for point in points(difference)]:
        assert not index.nonnegative(expression - min(values) - 1)
        assert not index.nonnegative(max(values) - 1 - expression)


@seeded(200)
@given(formulas(), st.sampled_from(DIMS + AXES))
def test_stride_is_the_step_between_neighbours(formula, symbol):
    expression = build(formula)
    stride = index.stride(expression, symbol)
    for point in points(formula, symbol) if stride is not None else ():
        step = value(expression, point | {symbol: point[symbol] + 1}) - value(expression, point)
        assert step == value(stride, point)


@seeded(200)
@given(formulas(), formulas())
def test_exact_quotient_leaves_nothing_over(formula, factor):
    divisor = build(factor)
    for dividend in (build(formula), build(formula) * divisor):
        quotient = index.exact_quotient(dividend, divisor)
        assert quotient is None or quotient * divisor == dividend


def replaced(formula, replacements):
    if isinstance(formula, tuple):
        return formula[0], replaced(formula[1], replacements), replaced(formula[2], replacements)
    return replacements.get(formula, formula)


@pytest.mark.slow
@seeded(200)
@given(formulas(DIMS + AXES[1:5]), st.lists(formulas(), min_size=2, max_size=2))
def test_substitution_composes(formula, inner):
    # The remainder keeps each replacement within the range of its axis.
    replacements = {AXES[3]: ("%", inner[0], 12), AXES[4]: ("%", inner[1], n)}
    values = {axis: build(each) for axis, each in replacements.items()}
    expression, composed = index.substitute(build(formula), values), replaced(formula, replacements)
    for point in points(composed):
        assert value(expression, point) == compute(composed, point)


@seeded(200)
@given(formulas(DIMS))
def test_evaluation_of_sizes(formula):
    expression = build(formula)
    for point in points(formula):
        assert index.evaluate(expression, {"n": point[n], "m": point[m]}) == compute(formula, point)


@pytest.mark.slow
@seeded(200)
@given(formulas(), st.sampled_from([3, 4, n]), formulas(), formulas())
def test_recombination_keeps_the_value(x, divisor, scale, rest):
    split = ("+", ("*", ("//", x, divisor), divisor), ("%", x, divisor))
    formula = ("+", ("*", split, scale), rest)
    expression = index.recombine(build(formula))
    for point in points(formula):
        assert value(expression, point) == compute(formula, point)


@pytest.mark.slow
@seeded(100)
@given(shapes, st.randoms(use_true_random=False))
def test_reshape_agrees_with_numpy(shape, random):
    """Reads the elements of a tensor through another shape of the same size."""
    other = random.sample(shape, len(shape))
    other[:2] = [index.product(other[:2])]
    axes = [AXES[EXTENTS.index(extent)] for extent in shape]
    indices = index.unflatten(index.flatten(axes, shape), other)
    for point in points(*axes):
        sizes, other_sizes = ([value(extent, point) for extent in s] for s in (shape, other))
        position = np.ravel_multi_index([point[axis] for axis in axes], sizes) if axes else 0
        assert math.prod(sizes) == math.prod(other_sizes)
        assert tuple(value(i, point) for i in indices) == np.unravel_index(position, other_sizes)


@seeded(100)
@given(st.lists(st.sampled_from([2, 3, 4, 12, n, m, 4 * n, n + 1]), min_size=1, max_size=4))
def test_flatten_and_unflatten_cancel(shape):
    axes = tuple(Axis(f"j{number}", extent) for number, extent in enumerate(shape))
    assert index.unflatten(index.flatten(axes, shape), shape) == axes
    position = Axis("k0", index.product(shape))
    assert index.flatten(index.unflatten(position, shape), shape) == position


@seeded(200)
@given(formulas())
def test_text_round_trip(formula):
    expression = build(formula)
    parser = Parser(Context(), syntax.index_text(expression))
    assert syntax.parse_index(parser, {axis.name: axis for axis in AXES}) == expression


i, tile, lane = Axis("i", n), Axis("tile", n // 8), Axis("lane", 8)


@pytest.mark.parametrize(
    ("expression", "extent"),
    [
        (i, n),
        (n - 1 - i, n),
        (tile * 8 + lane, n),
        (i // 8, index.ceil_div(n, 8)),
        (Axis("k", n * m) // m, n),
        (Axis("k", n * m) % m, m),
        (index.minimum(i + 1, n), n + 1),
    ],
    ids=str,
)
def test_bounds_that_lowering_needs_are_proved(expression, extent):
    assert index.within(expression, extent)


def test_reversed_axis_divides_out():
    row = Axis("row", m)
    assert index.unflatten(row * n + (n - 1 - i), (m, n)) == (row, n - 1 - i)
