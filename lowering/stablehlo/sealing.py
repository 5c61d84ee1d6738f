"""Keeps XLA from rewriting floating-point arithmetic.

It would drop `+ 0`, add up constants, cancel a `log` against an `exp` or a rounding against a
widening, and contract a product into an FMA for only one of its users. No attribute forbids that,
and a barrier either ends fusion or is gone too early. So a value is *sealed* before more arithmetic
reads it: its bits are XORed with a zero that the function takes as its last argument.
"""

from dataclasses import replace

from fusec.lowering.stablehlo.views import broadcast
from fusec.lowering.stablehlo.writer import Value, bitcast, bits, convert


def sealed(x: Value) -> Value:
    """The function's arguments, and views of them, need no seal."""
    if x.is_sealed or not x.dtype.is_float:
        return x
    word = bits(x)
    zeros = broadcast(convert(x.writer.unknown_zero(), word.dtype), x.shape)
    return replace(bitcast(word ^ zeros, x.dtype), is_sealed=True)
