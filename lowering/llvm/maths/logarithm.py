"""log and log1p, from log(1 + f) = 2 atanh(f / (2 + f))."""

import math

import numpy as np

from fusec.lowering.llvm.maths.polynomials import polynomial
from fusec.lowering.llvm.primitives import fma, where
from fusec.lowering.llvm.writer import Value
from fusec.lowering.maths.coefficients import LOG
from fusec.lowering.maths.constants import FORMATS, LN2_PARTS


def log(x: Value, lost: Value | None = None) -> Value:
    """log(x) + lost, where `lost` is about a rounding error of x, relative to x."""
    n, f = exponent_and_fraction(x)
    high, low = LN2_PARTS[x.dtype]
    s = f / (f + 2)
    square = s * s
    # 2s = f - s f, which leaves the leading term exact.
    excess = s * fma(-square, polynomial(square, LOG), f)
    small = fma(n, low, -excess if lost is None else lost - excess)
    return with_special_logs(x, fma(n, high, f + small))


def log1p(x: Value) -> Value:
    rounded = x + 1
    return where(x.eq(0), x, log(rounded, (x - (rounded - 1)) / rounded))


def exponent_and_fraction(x: Value) -> tuple[Value, Value]:
    """n and f with x = 2^n (1 + f) and 1 + f between sqrt(1/2) and sqrt(2), for finite x > 0."""
    fraction_bits, bias = FORMATS[x.dtype]
    subnormal = x < 2.0 ** (1 - bias)
    bits = where(subnormal, x * 2.0**fraction_bits, x).bits()
    root = int(np.array(math.sqrt(0.5), x.dtype.numpy).view(bits.dtype.numpy))
    # This carries into the exponent when the significand is sqrt(2) or more.
    bits = bits + ((bias << fraction_bits) - root)
    significand = ((bits & (1 << fraction_bits) - 1) + root).view(x.dtype)
    # The exponent becomes a float as the low bits of a large one: AVX2 cannot convert an i64.
    large = 2.0**fraction_bits
    shifted = (bits >> fraction_bits | x.like(large).bits()).view(x.dtype)
    n = shifted - where(subnormal, x.like(large + bias + fraction_bits), large + bias)
    return n, significand - 1


def with_special_logs(x: Value, ordinary: Value) -> Value:
    """`ordinary` where x is positive and finite, and elsewhere log(x)."""
    undefined = where(x.eq(0), x.like(-math.inf), math.nan)
    return where(x > 0, where(x < math.inf, ordinary, x), undefined)
