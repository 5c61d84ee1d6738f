"""Keeps XLA from rewriting floating-point arithmetic.

It would drop `+ 0`, multiply by a reciprocal, cancel a `log` against an `exp` or a rounding against
a widening, and contract a product into an FMA for only one of its users. No attribute forbids that,
and a barrier either ends fusion or is gone too early. So a value is *sealed* before more arithmetic
reads it: its bits are XORed with a zero that the function takes as its last argument.
"""

from dataclasses import replace

from fusec.dialects import index
from fusec.lowering.stablehlo.views import broadcast, reshape
from fusec.lowering.stablehlo.writer import Value, bitcast, bits, convert


def sealed(x: Value) -> Value:
    """The function's arguments, and views of them, need no seal."""
    return x if x.is_sealed or not x.dtype.is_float else _flipped(x, _zeros(bits(x)))


def unrepeated(x: Value) -> Value:
    """Sealed, and not seen to repeat along any axis. XLA would invert a divisor that does."""
    word = bits(x)
    positions = reshape(x.writer.iota((index.product(x.shape),), 0, word.dtype), x.shape)
    return _flipped(x, positions & _zeros(word))


def _zeros(like: Value) -> Value:
    return broadcast(convert(like.writer.unknown_zero(), like.dtype), like.shape)


def _flipped(x: Value, zeros: Value) -> Value:
    return replace(bitcast(bits(x) ^ zeros, x.dtype), is_sealed=True)
