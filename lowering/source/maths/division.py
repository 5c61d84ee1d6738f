"""Correctly rounded quotients and square roots, and exact remainders.

The driver's own `/` and `sqrt` estimate the significand. What the estimate leaves over is small, so
integers that wrap give it exactly, and it tells how far off the estimate is.
"""

import math
from collections.abc import Callable

from fusec.lowering.source.functions import Body, outlined
from fusec.lowering.source.maths.arithmetic import mul
from fusec.lowering.source.maths.bits import (
    bits,
    copysign,
    encoded,
    exceeds,
    exponent,
    exponent_field,
    format_of,
    fraction,
    from_bits,
    is_irregular,
    is_negative,
    is_zero,
    isnan,
    ldexp,
    magnitude,
    normalised,
    outside,
    pattern,
    sign_bit,
    signed,
    significand,
    to_float,
    to_word,
)
from fusec.lowering.source.values import Value, builtin, where


def divide(a: Value, b: Value) -> Value:
    if b.number is not None:
        size, power = math.frexp(b.number)
        if abs(size) == 0.5 and abs(power) < format_of(b).bias - 1:
            return mul(a, b.like(1 / b.number))
    return _div(a, b)


@outlined
def _div(body: Body, a: Value, b: Value) -> Value:
    format = format_of(a)
    reach = 2.0 ** (format.bias // 2 - 1)
    extreme = outside(magnitude(a), 1 / reach, reach) | outside(magnitude(b), 1 / reach, reach)
    body.return_if(extreme, _extreme_div(a, b))
    nearest, _ = _divide_significands(body, bits(a), bits(b))
    # This subtracts signs and exponents, and borrows where the significand of a is the smaller.
    head = (bits(a) - bits(b)) & ~nearest.mask(format.leading_bit - 1)
    return from_bits(head + nearest + pattern(0.5, a))


@outlined
def _extreme_div(body: Body, a: Value, b: Value) -> Value:
    negative = body.let("negative", sign_bit(a) ^ sign_bit(b))
    undefined = body.let("undefined", isnan(a) | isnan(b) | magnitude(a).eq(magnitude(b)))
    limit = body.let("limit", where(magnitude(a) > magnitude(b), pattern(math.inf, a), 0))
    body.return_if(
        is_irregular(magnitude(a)) | is_irregular(magnitude(b)),
        from_bits(where(undefined, pattern(math.nan, a), negative | limit)),
    )
    above, below = body.let("above", normalised(a)), body.let("below", normalised(b))
    nearest, rest = _divide_significands(body, above, below)
    # Where a subnormal result drops more bits, the rest breaks false ties.
    lean = to_word(builtin("min", builtin("max", rest, -1), 1), a)
    quarters = body.let("quarters", (nearest << 2) + lean)
    borrow = exponent(fraction(above) - fraction(below))
    power = body.let("power", exponent(above) - exponent(below) + borrow)
    return from_bits(negative | encoded(quarters, power + format_of(a).bias))


def _divide_significands(body: Body, a: Value, b: Value) -> tuple[Value, Value]:
    """The significand of the quotient of two floats' bits, and what that leaves over."""
    format = format_of(a)
    top, divisor = body.let("top", significand(a)), body.let("divisor", significand(b))
    dividend = body.let("dividend", where(top < divisor, top << 1, top))
    inverse = body.let("inverse", from_bits(a).like(1) / to_float(divisor))

    def rest(guess: Value) -> Value:
        return signed((dividend << format.fraction_bits) - guess * divisor)

    near = _refined(body, to_float(dividend) * format.leading_bit * inverse, rest, inverse)
    nearest = body.let("nearest", where(rest(near) > signed(divisor >> 1), near + 1, near))
    return nearest, rest(nearest)


@outlined
def sqrt(body: Body, x: Value) -> Value:
    format = format_of(x)
    special = where(is_negative(x) & ~is_zero(x), pattern(math.nan, x), bits(x))
    body.return_if(is_irregular(bits(x)), from_bits(special))
    word = body.let("word", normalised(x))
    power = body.let("power", exponent(word) - format.bias)
    square = body.let("square", significand(word) << (power & 1))
    estimate = body.let("estimate", builtin("sqrt", to_float(square) * format.leading_bit))

    def rest(guess: Value) -> Value:
        return signed((square << format.fraction_bits) - guess * guess)

    near = _refined(body, estimate, rest, x.like(0.5) / estimate)
    # (n + 1/2)^2 is just above n^2 + n.
    nearest = body.let("nearest", where(rest(near) > signed(near), near + 1, near))
    return from_bits(exponent_field(power >> 1, x) + nearest + pattern(0.5, x))


def _refined(body: Body, estimate: Value, rest: Callable[[Value], Value], slope: Value) -> Value:
    """One step of Newton's method. The nearest integer to the root is this one or the next."""
    rough = body.let("rough", to_word(estimate, estimate))
    missing = body.let("missing", builtin("floor", to_float(rest(rough)) * slope))
    return body.let("near", rough + to_word(signed(missing), rough))


@outlined
def fmod(body: Body, a: Value, b: Value) -> Value:
    """By long division of the significands, as many bits at a time as a word has to spare."""
    format = format_of(a)
    undefined = body.let("undefined", exceeds(a, format.largest) | isnan(b) | is_zero(b))
    body.return_if(
        undefined | (magnitude(a) < magnitude(b)),
        from_bits(where(undefined, pattern(math.nan, a), bits(a))),
    )
    above, below = body.let("above", normalised(a)), body.let("below", normalised(b))
    divisor = body.let("divisor", significand(below))
    rest = body.variable("rest", significand(above) % divisor)
    places = body.variable("places", exponent(above) - exponent(below))
    with body.nested(f"while ({(places > 0).code})") as loop:
        taken = loop.let("taken", builtin("min", places, format.width - format.fraction_bits - 1))
        loop.assign(rest, (rest << taken) % divisor)
        loop.assign(places, places - taken)
    unit = exponent(below) - (format.bias + format.fraction_bits)
    size = body.let("size", where(rest.eq(0), 0, bits(ldexp(to_float(rest), unit))))
    return copysign(from_bits(size), a)
