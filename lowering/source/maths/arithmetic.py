"""Sums and products that round where they stand, and polynomials."""

from collections.abc import Callable, Mapping, Sequence

from fusec.dtypes import DType
from fusec.lowering.source.functions import Body, call_function, outlined
from fusec.lowering.source.maths.bits import absolute, copysign, exceeds, format_of
from fusec.lowering.source.values import Operand, Value, builtin, where


def opaque(x: Value) -> Value:
    """See `Syntax.opaque`."""
    return x if x.program.syntax.is_strict else _opaque(x)


@outlined
def _opaque(_: Body, x: Value) -> Value:
    return x.derive(x.program.syntax.opaque(x.code, x.dtype))


def fma(a: Value, b: Operand, c: Operand) -> Value:
    """It may round twice."""
    return builtin("fma", a, b, c)


# As functions, these also keep WGSL from refusing a result of two literals that overflows.


@outlined
def add(_: Body, a: Value, b: Value) -> Value:
    return opaque(a + b)


@outlined
def sub(_: Body, a: Value, b: Value) -> Value:
    """A compiler that saw `x - x` would make it 0."""
    return opaque(a - opaque(b))


@outlined
def mul(_: Body, a: Value, b: Value) -> Value:
    return opaque(a * b)


def to_whole(function: str) -> Callable[[Value], Value]:
    """A built-in function that rounds. Drivers may lose the sign of a result that is zero."""

    def formula(_: Body, x: Value) -> Value:
        return opaque(copysign(builtin(function, x), x))

    return lambda x: call_function(f"{function}_{x.type}", formula, x)


@outlined
def nearest_whole(body: Body, x: Value) -> Value:
    """A sum with a float that has no fraction rounds. lavapipe's own function is wrong in f64."""
    large = 2.0 ** format_of(x).fraction_bits
    size = body.let("size", opaque(opaque(absolute(x) + large) - large))
    return opaque(where(exceeds(x, large), x, copysign(size, x)))


def polynomial(
    body: Body, name: str, x: Value, coefficients: Mapping[DType, Sequence[float]]
) -> Value:
    """By Horner's rule, a line for each term."""
    *rest, highest = coefficients[x.dtype]
    result = body.variable(name, x.like(highest))
    for coefficient in reversed(rest):
        body.assign(result, fma(result, x, coefficient))
    return result
