"""Quotients and square roots that are rounded as IEEE 754 asks.

In f32, XLA's are off by up to 2 ULP on a GPU, so that `x / x` need not be 1, and its CPU client has
no denormal results. So XLA only estimates the significand, and integers correct and round it.
XLA's own result stands where an operand is not a normal number.
"""

from collections.abc import Callable

from fusec.dtypes import DType
from fusec.lowering.maths.constants import FORMATS
from fusec.lowering.stablehlo.writer import (
    Value,
    apply,
    bitcast,
    bits,
    clamp,
    convert,
    mapped,
    select,
)

F32, I32 = DType.F32, DType.I32
_POINT, _BIAS = _FORMAT = FORMATS[F32]


def divide(a: Value, b: Value) -> Value:
    """As a plain operation, XLA would multiply by the reciprocal of a divisor that is broadcast."""
    return mapped(_quotient if a.dtype is F32 else Value.__truediv__, a, b)


def sqrt(x: Value) -> Value:
    return mapped(_root, x) if x.dtype is F32 else apply("sqrt", x)


def _quotient(a: Value, b: Value) -> Value:
    (high, dividend), (low, divisor) = _parts(a), _parts(b)
    borrows = convert(dividend < divisor, I32)
    dividend <<= borrows
    estimate = convert(dividend, F32) / convert(divisor, F32) * 2 ** (_POINT + 1)
    quotient = _odd(estimate, lambda q: ((dividend << _POINT + 1) - q * divisor, divisor))
    sign = (bits(a) ^ bits(b)) & -_FORMAT.sign_bit
    exact = bitcast(sign | _rounded(quotient, high - low - borrows + _BIAS), F32)
    return select(_is_normal(high) & _is_normal(low), exact, a / b)


def _root(x: Value) -> Value:
    exponent, significand = _parts(x)
    square = significand << (exponent + _BIAS & 1)
    estimate = apply("sqrt", convert(square, F32) * 2 ** (_POINT + 2))
    root = _odd(estimate, lambda r: ((square << _POINT + 2) - r * r, r + r))
    exact = bitcast(_rounded(root, exponent + _BIAS >> 1), F32)
    return select(_is_normal(exponent) & (x > 0), exact, apply("sqrt", x))


def _parts(x: Value) -> tuple[Value, Value]:
    """The biased exponent, and the significand that goes with a normal one."""
    word, one = bits(x), _FORMAT.leading_bit
    return (word & _FORMAT.infinity) >> _POINT, word & one - 1 | one


def _is_normal(exponent: Value) -> Value:
    return (exponent > 0) & (exponent <= 2 * _BIAS)


def _odd(estimate: Value, residual: Callable[[Value], tuple[Value, Value]]) -> Value:
    """Twice the number that is estimated, or the odd integer beside that, which rounds alike.

    `residual` gives what a guess leaves over, and how fast that falls. It is small, so it is exact
    although its terms wrap, and one step of Newton's method comes within 1 of the number.
    """
    guess = convert(estimate, I32)
    rest, slope = (convert(each, F32) for each in residual(guess))
    guess += convert(apply("round_nearest_even", rest / slope), I32)
    return guess + guess + apply("sign", residual(guess)[0])


def _rounded(significand: Value, exponent: Value) -> Value:
    """The bits of the nearest f32, for a significand with two bits to spare and any exponent."""
    spare = clamp(exponent.like(3) - exponent, 2, _POINT + 4)
    below_half = (spare.like(1) << spare - 1) - 1
    kept = significand + below_half + (significand >> spare & 1) >> spare
    word = (clamp(exponent - 1, 0, 2 * _BIAS) << _POINT) + kept
    return apply("minimum", word, _FORMAT.infinity)
