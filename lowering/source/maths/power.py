"""x^y as exp(y log |x|), with a logarithm that is half again as precise as the result."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from fusec.lowering.maths.coefficients import LONG_LOG
from fusec.lowering.maths.constants import LN2_PARTS, split_constant
from fusec.lowering.source.functions import Body, outlined
from fusec.lowering.source.maths.arithmetic import fma, opaque, polynomial
from fusec.lowering.source.maths.bits import (
    bits,
    copysign,
    format_of,
    from_bits,
    is_irregular,
    is_negative,
    is_zero,
    isnan,
    magnitude,
    normalised,
    pattern,
    sign_bit,
)
from fusec.lowering.source.maths.exponential import (
    scaled,
    small_expm1,
    split_off_logs_of_two,
    within_reach,
)
from fusec.lowering.source.maths.logarithm import exponent_and_fraction
from fusec.lowering.source.values import Value, builtin, where


@outlined
def power(body: Body, x: Value, y: Value) -> Value:
    body.return_if(is_zero(y) | bits(x).eq(pattern(1, x)), x.like(1))
    # Any larger exponent is as even, and overflows or underflows as surely.
    count = body.let("count", from_bits(builtin("min", magnitude(y), pattern(2.0**70, y))))
    whole = body.let("whole", _is_whole(count))
    odd = body.let("odd", whole & ~_is_whole(count * 0.5))
    regular = body.let("regular", ~is_irregular(magnitude(x)))
    limit = body.let("limit", where(is_zero(x) ^ is_negative(y), 0, pattern(math.inf, x)))
    size = body.let("size", where(regular, bits(_regular_power(x, copysign(count, y))), limit))
    undefined = body.let("undefined", isnan(x) | isnan(y) | regular & is_negative(x) & ~whole)
    return from_bits(where(undefined, pattern(math.nan, x), size | where(odd, sign_bit(x), 0)))


def _is_whole(x: Value) -> Value:
    return bits(builtin("floor", x)).eq(bits(x))


@outlined
def _regular_power(body: Body, x: Value, y: Value) -> Value:
    """|x|^y, if x is finite and not zero."""
    high, low = _long_sum(body, "y", y).times(_long_log(body, x))
    high, low = body.let("high", high), body.let("low", low)
    total = body.let("total", high + low)
    clamped = within_reach(body, total)
    inside = body.let("inside", bits(clamped).eq(bits(total)))
    high, low = body.let("head", where(inside, high, clamped)), where(inside, low, 0)
    n, r = split_off_logs_of_two(body, high, body.let("tail", low))
    return from_bits(scaled(body, small_expm1(body, r) + 1, n))


def _long_log(body: Body, x: Value) -> Long:
    """log(1 + f) = 2/3 s (3 + s^2 + ...) for s = f / (2 + f)."""
    n, f = exponent_and_fraction(body, normalised(x))
    f_high, f_low = _long_sum(body, "f", f)
    s_high = body.let("s_high", _upper_half(f / (f + 2)))
    missing = body.let("missing", _in_order(f, s_high * -2, -s_high * f_high, -s_high * f_low))
    s = Long(s_high, body.let("s_low", opaque(missing / (f + 2))))
    square_high, square_low = s.times(s)
    square = body.let("square", square_high + square_low)
    rest = fma(square * square * 1.5, polynomial(body, "terms", square, LONG_LOG), square_low)
    factor = _long_sum(body, "factor", x.like(3), square_high, body.let("rest", opaque(rest)))
    product = _long_sum(body, "product", *s.times(factor))
    precision = format_of(x).fraction_bits + 1
    two_thirds = Long(*map(x.like, split_constant(Fraction(2, 3), precision // 2, precision)))
    high, low = product.times(two_thirds)
    two_high, two_low = LN2_PARTS[x.dtype]
    return _long_sum(body, "log", n * two_high, high, fma(n, two_low, low))


class Long(NamedTuple):
    """The sum of two floats. The first has half the digits, so a product of two such is exact."""

    high: Value
    low: Value

    def times(self, other: Long) -> tuple[Value, Value]:
        """A float, and a much smaller one to add to it."""
        small = fma(self.high, other.low, self.low * (other.high + other.low))
        return self.high * other.high, opaque(small)


def _long_sum(body: Body, name: str, *terms: Value) -> Long:
    """Of terms that fall in size, unless the first is zero."""
    first, *rest = (
        term if term.is_leaf else body.let(f"{name}{place}", term)
        for place, term in enumerate(terms)
    )
    high = body.let(f"{name}_high", _upper_half(sum(rest, first)))
    return Long(high, body.let(f"{name}_low", _in_order(first, -high, *rest)))


def _in_order(*terms: Value) -> Value:
    return reduce(lambda total, term: opaque(total + term), terms)


def _upper_half(x: Value) -> Value:
    dropped = format_of(x).fraction_bits // 2 + 1
    return from_bits(bits(x) >> dropped << dropped)
