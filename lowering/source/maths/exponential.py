"""exp, and the functions that saturate: expm1, tanh and erf."""

import math

from fusec.lowering.maths.coefficients import ERFC, EXP, EXPM1, SMALL_ERF, SMALL_TANH
from fusec.lowering.maths.constants import ERFC_END, LN2_PARTS
from fusec.lowering.source.functions import Body, outlined
from fusec.lowering.source.maths.arithmetic import fma, nearest_whole, opaque, polynomial
from fusec.lowering.source.maths.bits import (
    I32,
    bits,
    copysign,
    exceeds,
    exponent_field,
    format_of,
    from_bits,
    isnan,
    magnitude,
    nearest_multiple,
    outside,
    pattern,
    sign_bit,
    signed,
    to_float,
    to_word,
)
from fusec.lowering.source.values import Value, builtin, where

_LN2 = math.log(2)


@outlined
def exp(body: Body, x: Value) -> Value:
    """It has no branch, since masked scores would take the rare side half of the time."""
    n, r = split_off_logs_of_two(body, within_reach(body, x))
    return from_bits(where(isnan(x), bits(x), scaled(body, _small_exp(body, r), n)))


def within_reach(body: Body, x: Value) -> Value:
    """Clamps an exponent to just past where its power becomes zero or infinite."""
    fraction_bits, bias = format_of(x)
    lowest, highest = (pattern(twos * _LN2, x) for twos in (-bias - fraction_bits - 1, bias + 1.25))
    # As signed integers the positive floats are in order, and as unsigned ones the negative.
    capped = to_word(builtin("min", signed(bits(x)), signed(highest)), x)
    return body.let("clamped", from_bits(builtin("min", capped, lowest)))


def split_off_logs_of_two(body: Body, x: Value, tail: Value | None = None) -> tuple[Value, Value]:
    """The integer n and the small r with x + tail = n log(2) + r."""
    high, low = LN2_PARTS[x.dtype]
    twos = body.let("twos", builtin("rint", (x if tail is None else x + tail) * (1 / _LN2)))
    most = body.let("most", opaque(fma(twos, -high, x)))
    r = fma(twos, -low, most) if tail is None else most + opaque(fma(twos, -low, tail))
    return body.let("n", twos.convert(I32)), body.let("r", r)


def _small_exp(body: Body, r: Value) -> Value:
    return polynomial(body, "small", r, {r.dtype: (1, *EXP[r.dtype])})


def small_expm1(body: Body, r: Value) -> Value:
    return body.let("small", opaque(fma(r * r, polynomial(body, "series", r, EXPM1), r)))


def scaled(body: Body, small: Value, n: Value) -> Value:
    """The bits of small 2^n, for what is `within_reach`. No float on the way is subnormal."""
    format = format_of(small)
    word = body.let("word", bits(small) + exponent_field(n, small))
    lifted = from_bits(word + word.mask(format.bias - 1 << format.fraction_bits))
    subnormal = body.let("subnormal", nearest_multiple(lifted, format.epsilon))
    normal = builtin("min", word, word.mask(format.infinity))
    return body.let("power_bits", where(signed(word) < format.leading_bit, subnormal, normal))


def _times_power_of_two(x: Value, n: Value) -> Value:
    """Both x and the result are normal."""
    return from_bits(bits(x) + exponent_field(n, x))


@outlined
def expm1(body: Body, x: Value) -> Value:
    """e^x - 1 = 2^n expm1(r) + (2^n - 1), until one of e^x and 1 is lost in the other."""
    _return_if_tiny_or_nan(body, x)
    body.return_if(exceeds(x, (format_of(x).fraction_bits + 4) * _LN2), exp(x) - 1)
    n, r = split_off_logs_of_two(body, x)
    scale = body.let("scale", _times_power_of_two(x.like(1), n))
    return fma(scale, small_expm1(body, r), opaque(scale - 1))


@outlined
def tanh(body: Body, x: Value) -> Value:
    """From 1 on it is 1 - 2 / (e^2x + 1), where the quotient is too small for its error to show."""
    _return_if_tiny_or_nan(body, x)
    size = _size_up_to(body, x, (format_of(x).fraction_bits + 4) * _LN2 / 2)
    square = body.let("square", size * size)
    near = body.let("near", fma(size * square, polynomial(body, "odd", square, SMALL_TANH), size))
    n, r = split_off_logs_of_two(body, size * 2)
    growth = body.let("growth", _times_power_of_two(_small_exp(body, r), n))
    far = body.let("far", x.like(1) - x.like(2) / (growth + 1))
    return copysign(where(size < 1, near, far), x)


@outlined
def erf(body: Body, x: Value) -> Value:
    """From 1 on, the fourth root of 1 - erf(x) is flat enough for a polynomial."""
    body.return_if(outside(magnitude(x), format_of(x).smallest_normal, math.inf), _extreme_erf(x))
    size = _size_up_to(body, x, ERFC_END[x.dtype])
    square, past = body.let("square", size * size), body.let("past", size - 1)
    near = body.let("near", size * polynomial(body, "even", square, SMALL_ERF))
    root = polynomial(body, "root", past, ERFC)
    body.assign(root, root * root)
    return copysign(where(size < 1, near, fma(-root, root, 1)), x)


@outlined
def _extreme_erf(body: Body, x: Value) -> Value:
    """The bits of a subnormal number are in proportion to it."""
    units = body.let("units", nearest_whole(to_float(magnitude(x)) * (2 / math.sqrt(math.pi))))
    return from_bits(where(isnan(x), bits(x), sign_bit(x) | to_word(units, x)))


def _return_if_tiny_or_nan(body: Body, x: Value) -> None:
    body.return_if(outside(magnitude(x), format_of(x).epsilon / 4, math.inf), x)


def _size_up_to(body: Body, x: Value, limit: float) -> Value:
    return body.let("size", from_bits(builtin("min", magnitude(x), pattern(limit, x))))
