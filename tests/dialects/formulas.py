"""Random formulas, which can be read both as index expressions and as integer arithmetic."""

import itertools
import operator
import random

from hypothesis import reject
from hypothesis import strategies as st

from fusec.dialects import index
from fusec.dialects.index import Axis, Dim

n, m = DIMS = Dim("n"), Dim("m")
EXTENTS = 1, 3, 4, 12, n, m, n * m, 4 * n, n + 1, (n + 3) // 4, index.minimum(m, 4)
AXES = tuple(Axis(f"i{number}", extent) for number, extent in enumerate(EXTENTS))

_SYMBOLIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": index.minimum,
    "max": index.maximum,
}
_PLAIN = _SYMBOLIC | {"min": min, "max": max}

# A formula is a number, a symbol, or (operator, left, right).

_DIVISORS = st.sampled_from(
    [2, 3, 4, 6, 8, 12, -2, n, m, ("*", n, m), ("*", 4, n), ("+", n, 1), ("min", m, 4)]
)


def formulas(symbols=DIMS + AXES):
    def combined(parts):
        return st.one_of(
            st.tuples(st.sampled_from(list(_SYMBOLIC)), parts, parts),
            st.tuples(st.sampled_from(["*", "//", "%"]), parts, _DIVISORS),
            st.tuples(st.sampled_from("+-"), st.tuples(st.just("*"), parts, _DIVISORS), parts),
        )

    return st.recursive(st.sampled_from(symbols) | st.integers(-9, 13), combined, max_leaves=8)


def build(formula):
    """The formula as an index."""
    if not isinstance(formula, tuple):
        return formula
    name, left, right = formula[0], build(formula[1]), build(formula[2])
    if name in ("//", "%") and right == 0:
        reject()
    return _SYMBOLIC[name](left, right)


class UndefinedError(Exception):
    """A divisor is not positive. Only a plain number may be negative."""


def compute(formula, point):
    """The formula's value, by Python's arithmetic."""
    if not isinstance(formula, tuple):
        return point.get(formula, formula)
    name, left, right = formula[0], compute(formula[1], point), compute(formula[2], point)
    if name in ("//", "%") and right <= 0 and not (right < 0 and right == formula[2]):
        raise UndefinedError
    return _PLAIN[name](left, right)


def value(expression, point):
    """An index's value as generated code finds it: as it stands, with `x // 0 == x % 0 == 0`."""
    match expression:
        case int():
            return expression
        case index.Symbol():
            return point[expression]
        case index.Binary():
            left, right = (value(operand, point) for operand in expression.operands)
            if isinstance(expression, index.Minimum | index.Maximum):
                return (min if isinstance(expression, index.Minimum) else max)(left, right)
            return divmod(left, right)[isinstance(expression, index.Remainder)] if right else 0
    return sum(
        coefficient * index.product(value(atom, point) for atom in monomial)
        for monomial, coefficient in expression.terms
    )


def _leaves(formula):
    return _leaves(formula[1]) + _leaves(formula[2]) if isinstance(formula, tuple) else [formula]


def points(*formulas):
    """Values of the symbols at which all the formulas are defined. Axes favour their two ends."""
    leaves = [leaf for formula in formulas for leaf in _leaves(formula)]
    axes = [leaf for leaf in leaves if isinstance(leaf, Axis)]
    choice = random.Random(0).choice
    for sizes in itertools.product((0, 1, 2, 4, 5, 17), repeat=2):
        dims = dict(zip(DIMS, sizes, strict=True))
        ranges = {axis: range(value(axis.extent, dims)) for axis in axes}
        for _ in range(3 if all(ranges.values()) else 0):
            point = dims | {axis: choice([0, r[-1], choice(r)]) for axis, r in ranges.items()}
            try:
                for formula in formulas:
                    compute(formula, point)
            except UndefinedError:
                continue
            yield point
