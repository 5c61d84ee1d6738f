"""Keeps XLA from rewriting floating-point arithmetic.

It would drop `+ 0`, multiply by a reciprocal, cancel a `log` against an `exp` or a rounding against
a widening, and contract a product into an FMA for only one of its users. No attribute forbids that,
and a barrier either ends fusion or is gone too early. So a value is *sealed* before more arithmetic
reads it: its bits are XORed with a zero that the function takes as its last argument.
"""

from fusec.dtypes import DType
from fusec.lowering.stablehlo.views import broadcast
from fusec.lowering.stablehlo.writer import Value, apply, bitcast, convert


def hidden(x: Value) -> Value:
    """Sealed, wherever it comes from."""
    word = DType(f"u{8 * x.dtype.bytes}")
    zero = broadcast(convert(x.writer.unknown_zero(), word), x.shape)
    return bitcast(apply("xor", bitcast(x, word), zero), x.dtype)


def sealed(x: Value) -> Value:
    """Inputs, weights and the results of sums need no seal."""
    return hidden(x) if x.is_exposed and x.dtype.is_float else x
