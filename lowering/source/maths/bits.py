"""Floats as words: taking them apart, and putting them together with IEEE's rounding."""

import math

import numpy as np

from fusec.dialects.scalar import UNSIGNED
from fusec.dtypes import DType
from fusec.lowering.maths.constants import FORMATS, Format
from fusec.lowering.source.functions import Body, outlined
from fusec.lowering.source.values import Value, builtin, where

I32 = DType.I32
_FLOATS = {4: DType.F32, 8: DType.F64}
_SIGNED = {4: I32, 8: DType.I64}


def format_of(x: Value) -> Format:
    """Of a float, or of the float whose bits a word holds."""
    return FORMATS[_FLOATS[x.dtype.bytes]]


def bits(x: Value) -> Value:
    return x.view(UNSIGNED[x.dtype.bytes])


def from_bits(word: Value) -> Value:
    return word.view(_FLOATS[word.dtype.bytes])


def signed(word: Value) -> Value:
    return word.convert(_SIGNED[word.dtype.bytes])


def to_word(number: Value, model: Value) -> Value:
    """An integer, or a whole float that is not negative, in as many bits as the model has."""
    return number.convert(UNSIGNED[model.dtype.bytes])


def to_float(integer: Value) -> Value:
    return integer.convert(_FLOATS[integer.dtype.bytes])


def pattern(number: float, model: Value) -> Value:
    """The bits of a number, in the model's format."""
    word = UNSIGNED[model.dtype.bytes]
    held = np.array(number, _FLOATS[word.bytes].numpy).view(word.numpy)
    return model.program.literal(int(held), word, hexadecimal=True)


def magnitude(x: Value) -> Value:
    return bits(x) & bits(x).mask(format_of(x).sign_bit - 1)


def sign_bit(x: Value) -> Value:
    return bits(x) & pattern(-0.0, x)


def fraction(word: Value) -> Value:
    return word & word.mask(format_of(word).leading_bit - 1)


def significand(word: Value) -> Value:
    """Of a normal number, as an integer."""
    return fraction(word) | word.mask(format_of(word).leading_bit)


def exponent(word: Value) -> Value:
    """All above the fraction, with the bias, as an i32. The top bit makes it negative."""
    return (signed(word) >> format_of(word).fraction_bits).convert(I32)


def exponent_field(n: Value, model: Value) -> Value:
    """Adding this to the bits of a float multiplies it by 2^n."""
    return to_word(n, model) << format_of(model).fraction_bits


# Tests


def exceeds(x: Value, limit: float) -> Value:
    """Whether |x| is above the limit, or NaN."""
    return magnitude(x) > pattern(limit, x)


def outside(word: Value, low: float, high: float) -> Value:
    """Whether these are not the bits of a number from `low` to `high`, which are both positive."""
    first, last = (int(pattern(each, word).number or 0) for each in (low, high))
    return word - word.mask(first) > word.mask(last - first)


def is_irregular(word: Value) -> Value:
    """Whether it is anything but a finite number above zero."""
    return word - 1 >= word.mask(format_of(word).infinity - 1)


def isnan(x: Value) -> Value:
    return exceeds(x, math.inf)


def is_zero(x: Value) -> Value:
    return magnitude(x).eq(0)


def is_negative(x: Value) -> Value:
    """Also true of -0."""
    return bits(x) >= pattern(-0.0, x)


# Signs


def negate(x: Value) -> Value:
    return from_bits(bits(x) ^ pattern(-0.0, x))


def absolute(x: Value) -> Value:
    return from_bits(magnitude(x))


def copysign(size: Value, sign: Value) -> Value:
    return from_bits(magnitude(size) | sign_bit(sign))


# The ends of the range


def normalised(x: Value) -> Value:
    """The bits that a finite |x| > 0 would have if exponents went on below the smallest."""
    return _normalised(magnitude(x))


@outlined
def _normalised(body: Body, word: Value) -> Value:
    format = format_of(word)
    lift = word.mask(format.bias - 1 + format.fraction_bits << format.fraction_bits)
    lowered = body.let("lowered", bits(to_float(word)) - lift)
    return where(word < word.mask(format.leading_bit), lowered, word)


def shift_to_nearest(word: Value, count: Value | int) -> Value:
    """word / 2^count, with ties to even. The count is at least 1."""
    under_half = (1 << count - 1) - 1 if isinstance(count, int) else (word.like(1) << count - 1) - 1
    return word + under_half + (word >> count & 1) >> count


def nearest_multiple(x: Value, unit: float) -> Value:
    """How many of a unit, which is a power of two, x has. It is not negative, and has few."""
    shifter = unit / format_of(x).epsilon
    return bits(x + shifter) - pattern(shifter, x)


@outlined
def encoded(body: Body, quarters: Value, biased: Value) -> Value:
    """The bits for a significand with two more bits, and an exponent that may be out of range."""
    format = format_of(quarters)
    field = body.let("field", builtin("min", builtin("max", biased, 1), 2 * format.bias + 1))
    lost = builtin("min", builtin("max", field - biased, 0), format.fraction_bits + 2)
    dropped = body.let("dropped", lost + 2)
    kept = body.let("kept", shift_to_nearest(quarters, dropped))
    return builtin("min", exponent_field(field - 1, kept) + kept, pattern(math.inf, kept))


@outlined
def ldexp(_: Body, x: Value, n: Value) -> Value:
    """x 2^n for a normal x > 0, rounded once."""
    return from_bits(encoded(significand(bits(x)) << 2, exponent(bits(x)) + n))
