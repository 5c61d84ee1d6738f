"""Comparisons of floats, as comparisons of integers."""

from fusec.dtypes import DType
from fusec.lowering.source.functions import Body, outlined, outlined_as
from fusec.lowering.source.maths.bits import (
    bits,
    format_of,
    from_bits,
    is_zero,
    isnan,
    pattern,
    sign_bit,
)
from fusec.lowering.source.values import Value, where


def _rank(x: Value) -> Value:
    return _ranked(bits(x))


@outlined
def _ranked(_: Body, word: Value) -> Value:
    """How many floats lie below it. Both zeros have one rank, and every NaN is above infinity."""
    sign, infinity = word.mask(format_of(word).sign_bit), word.mask(format_of(word).infinity)
    return where(word >= sign, (sign | infinity) - word, word + infinity)


def _ranks(body: Body, a: Value, b: Value) -> tuple[Value, Value, Value]:
    """The two ranks, and whether b is a number. If so, and a is not above it, a is one too."""
    left, right = body.let("left", _rank(a)), body.let("right", _rank(b))
    return left, right, right <= right.mask(2 * format_of(b).infinity)


@outlined_as(DType.BOOL)
def less(body: Body, a: Value, b: Value) -> Value:
    left, right, ordered = _ranks(body, a, b)
    return (left < right) & ordered


@outlined_as(DType.BOOL)
def at_most(body: Body, a: Value, b: Value) -> Value:
    left, right, ordered = _ranks(body, a, b)
    return (left <= right) & ordered


@outlined_as(DType.BOOL)
def equal(body: Body, a: Value, b: Value) -> Value:
    left, right, ordered = _ranks(body, a, b)
    return left.eq(right) & ordered


@outlined
def maximum(_: Body, a: Value, b: Value) -> Value:
    return from_bits(where(_rank(a) > _rank(b), bits(a), bits(b)))


@outlined
def minimum(_: Body, a: Value, b: Value) -> Value:
    """Counted down from infinity, the ranks of NaN wrap round, and are again the highest."""
    top = bits(a).mask(2 * format_of(a).infinity)
    return from_bits(where(top - _rank(a) > top - _rank(b), bits(a), bits(b)))


@outlined
def sign(body: Body, x: Value) -> Value:
    unit = body.let("unit", where(is_zero(x), 0, sign_bit(x) | pattern(1, x)))
    return from_bits(where(isnan(x), bits(x), unit))
