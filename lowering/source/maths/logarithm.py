"""log and log1p, from log(1 + f) = 2 atanh(f / (2 + f))."""

import math

from fusec.lowering.maths.coefficients import LOG
from fusec.lowering.maths.constants import LN2_PARTS
from fusec.lowering.source.functions import Body, outlined
from fusec.lowering.source.maths.arithmetic import fma, opaque, polynomial
from fusec.lowering.source.maths.bits import (
    bits,
    exceeds,
    exponent,
    format_of,
    fraction,
    from_bits,
    is_irregular,
    is_negative,
    is_zero,
    normalised,
    pattern,
)
from fusec.lowering.source.values import Value, where


@outlined
def log(body: Body, x: Value) -> Value:
    body.return_if(is_irregular(bits(x)), _extreme_log(x))
    return _log(body, normalised(x))


@outlined
def log1p(body: Body, x: Value) -> Value:
    epsilon = format_of(x).epsilon
    body.return_if(~exceeds(x, epsilon), x)
    total = body.let("total", opaque(x + 1))
    body.return_if(is_irregular(bits(total)), _extreme_log(total))
    # Nothing of a large sum is lost that would count, and the driver may not divide by it.
    lost = body.let("lost", (x - opaque(total - 1)) / total)
    return _log(body, bits(total), where(exceeds(x, 4 / epsilon), 0, lost))


def _log(body: Body, word: Value, lost: Value | None = None) -> Value:
    """Of the number with these bits, plus `lost`, which is about its relative rounding error."""
    n, f = exponent_and_fraction(body, word)
    high, low = LN2_PARTS[f.dtype]
    s = body.let("s", f / (f + 2))
    square = body.let("square", s * s)
    # 2s = f - s f, which leaves the leading term exact, and little to the error of the quotient.
    excess = body.let("excess", s * fma(-square, polynomial(body, "series", square, LOG), f))
    small = body.let("small", opaque(fma(n, low, -excess if lost is None else lost - excess)))
    return fma(n, high, opaque(f + small))


def exponent_and_fraction(body: Body, word: Value) -> tuple[Value, Value]:
    """n and f for the `normalised` bits of 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2)."""
    root = pattern(math.sqrt(0.5), word)
    past_root = body.let("past_root", word - root)
    f = body.let("f", opaque(from_bits(fraction(past_root) + root) - 1))
    return body.let("power", exponent(past_root).convert(f.type)), f


@outlined
def _extreme_log(body: Body, x: Value) -> Value:
    other = body.let("other", where(is_negative(x), pattern(math.nan, x), bits(x)))
    return from_bits(where(is_zero(x), pattern(-math.inf, x), other))
