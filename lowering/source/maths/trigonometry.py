"""sin and cos of x = n pi/2 + r. Finding r takes pi in several parts, or for huge x, integers."""

import math

from fusec.dtypes import DType
from fusec.lowering.maths.coefficients import COS, SIN
from fusec.lowering.maths.constants import PI, split_constant
from fusec.lowering.source.functions import Body, outlined
from fusec.lowering.source.maths.arithmetic import fma, opaque, polynomial
from fusec.lowering.source.maths.bits import (
    I32,
    absolute,
    bits,
    exceeds,
    exponent,
    exponent_field,
    format_of,
    from_bits,
    magnitude,
    pattern,
    sign_bit,
    signed,
    significand,
    to_float,
    to_word,
)
from fusec.lowering.source.values import Value, builtin, where

_HUGE = {DType.F32: 2.0**12, DType.F64: 2.0**20}
_HALF_PI_PARTS = {
    DType.F32: split_constant(PI / 2, 12, 12, 12, 24),
    DType.F64: split_constant(PI / 2, 33, 33, 33, 53),
}
"""Up to `_HUGE`, the products of n with the short parts are exact."""


@outlined
def sin(body: Body, x: Value) -> Value:
    body.return_if(~exceeds(x, format_of(x).epsilon), x)
    return from_bits(bits(_sine(absolute(x), bits(x).like(0))) ^ sign_bit(x))


def cos(x: Value) -> Value:
    return _sine(absolute(x), bits(x).like(1))


@outlined
def _sine(body: Body, x: Value, turns: Value) -> Value:
    """sin(x + turns pi/2), for an x that is not negative."""
    body.return_if(exceeds(x, _HUGE[x.dtype]), _huge_sine(x, turns))
    n = body.let("n", builtin("rint", x * (2 / math.pi)))
    r = body.variable("r", x)
    for part in _HALF_PI_PARTS[x.dtype]:
        body.assign(r, opaque(fma(n, -part, r)))
    return _in_quadrant(r, to_word(n, x) + turns)


@outlined
def _in_quadrant(body: Body, r: Value, n: Value) -> Value:
    """sin(n pi/2 + r)"""
    square = body.let("square", r * r)
    sine = body.let("sine", fma(r * square, polynomial(body, "odd", square, SIN), r))
    cosine = polynomial(body, "cosine", square, {r.dtype: (1, *COS[r.dtype])})
    negative = n >> 1 << format_of(r).width - 1
    return from_bits(bits(where((n & 1).eq(0), sine, cosine)) ^ negative)


@outlined
def _huge_sine(body: Body, x: Value, turns: Value) -> Value:
    """Payne and Hanek's reduction: for x = m 2^e, only three words of 2/pi affect x 2/pi mod 4."""
    format = format_of(x)
    width = format.width
    body.return_if(exceeds(x, format.largest), from_bits(bits(x) | pattern(math.nan, x)))
    m = body.let("m", significand(bits(x)))
    # The product of m and the table's bits from here has two bits before its point.
    start = exponent(magnitude(x)) - (format.bias + format.fraction_bits + 2 - width)
    start = body.let("start", to_word(start, x))
    words = [body.let(f"word{k}", _two_over_pi(start / width + k)) for k in range(4)]
    first, second, third = (
        body.let(f"window{k}", _funnel(words[k], words[k + 1], start % width)) for k in range(3)
    )
    carried = body.let("carried", _upper_product(m, third))
    low = body.let("low", m * second + carried)
    carry = (low < carried).convert(m.type)
    high = body.let("high", m * first + _upper_product(m, second) + carry)

    # Read as signed, the bits after the point lie between -1/2 and 1/2.
    rest = body.let("rest", _funnel(high, low, m.like(2)))
    flip = body.let("flip", to_word(signed(rest) >> width - 1, x))
    size = _radians(rest ^ flip, low << 2 ^ flip)
    r = body.let("r", from_bits(size | flip & pattern(-0.0, x)))
    return _in_quadrant(r, (high >> width - 2) - flip + turns)


@outlined
def _radians(body: Body, high: Value, low: Value) -> Value:
    """The bits of an angle, from two words of a fraction of pi/2. No float leaves the first 0."""
    format = format_of(high)
    top_bit = format.bias + format.width - 1
    zeros = body.let("zeros", high.program.literal(top_bit, I32) - exponent(bits(to_float(high))))
    quarter_pi = high.mask(round(PI / 4 * 2**format.width))
    angle = body.let("angle", _upper_product(_funnel(high, low, to_word(zeros, high)), quarter_pi))
    return bits(to_float(angle)) - exponent_field(zeros + (format.width - 1), high)


@outlined
def _two_over_pi(body: Body, position: Value) -> Value:
    """One word of it. That at position 0 lies before the point."""
    format = format_of(position)
    word = body.variable("word", position.like(0))
    for k in range(1, (format.bias - format.fraction_bits) // format.width + 5):
        entry = int(2 / PI * 2 ** (k * format.width)) % 2**format.width
        body.assign(word, where(position.eq(k), word.mask(entry), word))
    return word


@outlined
def _funnel(_: Body, high: Value, low: Value, count: Value) -> Value:
    """The upper of two words that are shifted left together, by less than a word."""
    return high << count | low >> 1 >> count.like(format_of(high).width - 1) - count


@outlined
def _upper_product(body: Body, a: Value, b: Value) -> Value:
    """The word that `a * b` loses."""
    half = format_of(a).width // 2
    lower = a.mask((1 << half) - 1)
    inner = body.let("inner", (a >> half) * (b & lower) + ((a & lower) * (b & lower) >> half))
    outer = body.let("outer", (a & lower) * (b >> half) + (inner & lower))
    return (a >> half) * (b >> half) + (inner >> half) + (outer >> half)
