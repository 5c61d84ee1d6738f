"""x^y. Floats take exp(y log |x|), with a logarithm more precise than the result."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from fusec.dtypes import DType
from fusec.lowering.llvm.casts import cast
from fusec.lowering.llvm.maths.exponential import exp
from fusec.lowering.llvm.maths.logarithm import exponent_and_fraction, log, with_special_logs
from fusec.lowering.llvm.maths.polynomials import polynomial
from fusec.lowering.llvm.primitives import any_lane, clamp, copysign, fma, where
from fusec.lowering.llvm.writer import Value, Values, outlined
from fusec.lowering.maths.coefficients import LONG_LOG
from fusec.lowering.maths.constants import LN2_PARTS, split_constant


@outlined
def power(x: Value, y: Value) -> Value:
    if x.dtype.is_integer:
        return _integer_power(x, y)
    # Any larger exponent is as even, and overflows or underflows as surely.
    y = clamp(y, -(2.0**70), 2.0**70)
    if x.dtype is DType.F32:
        size = cast(exp(cast(y, DType.F64) * log(cast(abs(x), DType.F64))), DType.F32)
    else:
        size = _long_power(abs(x), y)
    whole = _is_whole(y)
    result = where(whole & ~_is_whole(y * 0.5), copysign(size, x), size)
    result = where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)
    return where(y.eq(0) | x.eq(1), 1, result)


def _is_whole(x: Value) -> Value:
    return x.intrinsic("floor").eq(x)


def _integer_power(x: Value, y: Value) -> Value:
    def square(result: Value, base: Value, rest: Value) -> tuple[Values, Value]:
        result = where((rest & 1).ne(0), result * base, result)
        return [result, base * base, rest >> 1], any_lane(rest > 1)

    # A negative power, truncated, is 0 unless the base is 1 or -1.
    result, _, _ = x.function.repeat([x.like(1), x, where(y < 0, y & 1, y).bits()], square)
    return where((y < 0) & abs(x).ne(1), 0, result)


def _long_power(x: Value, y: Value) -> Value:
    logarithm = _long_log(x)
    product = Long(y, y.like(0)).times(Long(with_special_logs(x, logarithm.high), logarithm.low))
    return exp(product.high, where(abs(product.high) < 1000, product.low, 0))


def _long_log(x: Value) -> Long:
    """log(x) to about 64 bits, as the result of pow magnifies its error up to 745 times."""
    n, f = exponent_and_fraction(x)
    denominator = _exact_sum(f.like(2), f)
    quotient = f / denominator.high
    product = _exact_product(quotient, denominator.high)
    missing = (f - product.high) - product.low - quotient * denominator.low
    s = Long(quotient, missing / denominator.high)
    square = s.times(s)
    two_thirds = Long(*map(x.like, split_constant(Fraction(2, 3), 53, 53)))
    rest = Long(square.high * polynomial(square.high, LONG_LOG), x.like(0))
    series = s.times(square).times(two_thirds.plus(rest))
    high, low = LN2_PARTS[x.dtype]
    return Long(n * high, n * low).plus(Long(s.high * 2, s.low * 2).plus(series))


class Long(NamedTuple):
    """A number with twice the precision of an f64, as the sum of two."""

    high: Value
    low: Value

    def plus(self, smaller: Long) -> Long:
        high, low = _exact_sum(self.high, smaller.high)
        return _exact_sum(high, low + self.low + smaller.low)

    def times(self, other: Long) -> Long:
        high, low = _exact_product(self.high, other.high)
        return Long(high, fma(self.high, other.low, fma(self.low, other.high, low)))


def _exact_sum(larger: Value, smaller: Value) -> Long:
    """`larger` may also be 0."""
    rounded = larger + smaller
    return Long(rounded, (larger - rounded) + smaller)


def _exact_product(a: Value, b: Value) -> Long:
    rounded = a * b
    if a.chip.has_fma:
        return Long(rounded, fma(a, b, -rounded))
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = (a_high * b_high - rounded) + a_high * b_low + a_low * b_high + a_low * b_low
    return Long(rounded, error)


def _halves(x: Value) -> Long:
    """Two numbers of 26 bits, whose products are exact."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return Long(high, x - high)
