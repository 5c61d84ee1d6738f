"""The functions that StableHLO lacks, or that XLA computes with an error of more than 4 ULP."""

import math
from collections.abc import Mapping, Sequence

from fusec.dtypes import DType
from fusec.lowering.maths.coefficients import ERFC, EXPM1, SMALL_ERF, SMALL_TANH
from fusec.lowering.maths.constants import ERFC_END, FORMATS, LN2_PARTS
from fusec.lowering.stablehlo.sealing import sealed
from fusec.lowering.stablehlo.writer import Value, apply, bitcast, bits, clamp, convert, select

_LN2 = math.log(2)


def copysign(size: Value, sign: Value) -> Value:
    return select(bits(sign) < 0, -abs(size), abs(size))


def _polynomial(x: Value, coefficients: Mapping[DType, Sequence[float]]) -> Value:
    *rest, highest = coefficients[x.dtype]
    result = x.like(highest)
    for coefficient in reversed(rest):
        result = result * x + coefficient
    return result


def exp(x: Value) -> Value:
    """XLA's gives 0 for a denormal result. The bits of one count its units, as an integer does."""
    form = FORMATS[x.dtype]
    lift = (form.bias + 1) // 2  # It is added exactly.
    is_denormal = x < math.log(form.smallest_normal)
    power = apply("exponential", select(is_denormal, x + lift, x))
    units = apply("round_nearest_even", power * (math.exp(-lift) / form.smallest))
    return select(is_denormal, bitcast(convert(units, bits(x).dtype), x.dtype), power)


def expm1(x: Value) -> Value:
    """e^x - 1 = 2^n expm1(r) + (2^n - 1), computed at half its size, as 2^n may overflow."""
    fraction_bits, bias = FORMATS[x.dtype]
    high, low = LN2_PARTS[x.dtype]
    bounded = clamp(x, -(fraction_bits + 4) * _LN2, (bias + 1.25) * _LN2)
    n = apply("round_nearest_even", bounded * (1 / _LN2))
    r = sealed(bounded - n * high) - n * low
    scale = bitcast(convert(n, bits(x).dtype) + (bias - 1) << fraction_bits, x.dtype)
    half = scale * (r * r * _polynomial(r, EXPM1) + r) + sealed(scale - 0.5)
    return select(abs(x) < 2.0 ** -(fraction_bits + 1), x, half + half)


def log1p(x: Value) -> Value:
    """The logarithm of the rounded sum, and the first term of what that rounding lost."""
    total = sealed(x + 1)
    lost = (x - sealed(total - 1)) / total
    return select(total.eq(1), x, apply("log", total) + select(lost.isnan(), 0, lost))


def tanh(x: Value) -> Value:
    """From 1 on it is 1 - 2 / (e^2x + 1), where the quotient is too small for its error to show."""
    size, square = abs(x), x * x
    near = size * square * _polynomial(square, SMALL_TANH) + size
    far = x.like(1) - x.like(2) / (apply("exponential", size + size) + 1)
    return copysign(select(size < 1, near, far), x)


def erf(x: Value) -> Value:
    """From 1 on, the fourth root of 1 - erf(x) is flat enough for a polynomial."""
    size = apply("minimum", abs(x), ERFC_END[x.dtype])
    near = size * _polynomial(size * size, SMALL_ERF)
    root = _polynomial(size - 1, ERFC)
    square = root * root
    return copysign(select(size < 1, near, x.like(1) - square * square), x)
