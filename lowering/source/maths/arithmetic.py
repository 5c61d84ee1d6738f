"""Sums and products that round where they stand, and polynomials."""

from collections.abc import Mapping, Sequence

from fusec.dtypes import DType
from fusec.lowering.source.functions import Body, outlined
from fusec.lowering.source.maths.bits import negate
from fusec.lowering.source.values import Operand, Value, builtin


def opaque(x: Value) -> Value:
    """See `Syntax.opaque`. A second one around the first may undo it."""
    return x.derive(x.program.syntax.opaque(x.code, x.dtype))


def fma(a: Value, b: Operand, c: Operand) -> Value:
    """It may round twice."""
    return builtin("fma", a, b, c)


def add(a: Value, b: Value) -> Value:
    return _add(_unless_zero(a), _unless_zero(b))


def subtract(a: Value, b: Value) -> Value:
    return _sub(_unless_zero(a), _unless_zero(b))


def multiply(a: Value, b: Value) -> Value:
    return _mul(_unless_zero(a), _unless_zero(b))


def _unless_zero(x: Value) -> Value:
    """A compiler that saw a literal zero would fold `x * 0` and `x + 0`."""
    return opaque(x) if x.number == 0 else x


@outlined
def _add(_: Body, a: Value, b: Value) -> Value:
    return opaque(a + b)


@outlined
def _sub(_: Body, a: Value, b: Value) -> Value:
    """Not `a - b`, which would be folded to 0 where the two are one value."""
    return opaque(a + negate(b))


@outlined
def _mul(_: Body, a: Value, b: Value) -> Value:
    return opaque(a * b)


def polynomial(
    body: Body, name: str, x: Value, coefficients: Mapping[DType, Sequence[float]]
) -> Value:
    """By Horner's rule, a line for each term."""
    *rest, highest = coefficients[x.dtype]
    result = body.variable(name, x.like(highest))
    for coefficient in reversed(rest):
        body.assign(result, fma(result, x, coefficient))
    return result
