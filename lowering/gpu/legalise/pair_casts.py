"""Casts to and from pairs, as `scalar.cast` defines them.

Floats only meet powers of two and exact differences here, which fast maths cannot spoil.
"""

from dataclasses import replace

from fusec.dtypes import DType
from fusec.lowering.gpu.legalise.folding import Scalar
from fusec.lowering.gpu.legalise.pair_arithmetic import Pair, where

F32, I32, U32 = DType.F32, DType.I32, DType.U32
_WORD = 2.0**32
_KEPT_BITS = 26
"""Those of an f32, one to round by, and one that says whether any below it was set."""
_SHIFTS = 20, 10, 5
"""Taking each that leaves the kept bits brings any pair within one word."""


def to_pair(x: Scalar | Pair, dtype: DType) -> Pair:
    if isinstance(x, Pair):
        return replace(x, is_signed=dtype.is_signed)
    if x.dtype.is_float:
        return _truncated(x.cast(x.dtype.arithmetic), dtype)
    if x.dtype.is_signed:
        return Pair.extending(x.cast(I32).cast(U32), dtype.is_signed)
    return Pair(x.cast(U32), x.constant(0, U32), dtype.is_signed)


def from_pair(x: Pair, dtype: DType) -> Scalar:
    if dtype is DType.BOOL:
        return ~x.eq(x.like(0))
    if dtype.is_integer or x.high.number == 0:
        return x.low.cast(dtype)
    if x.is_signed and x.is_short:
        return x.low.cast(I32).cast(dtype)
    if dtype is DType.F64:
        return x.high.cast(I32 if x.is_signed else U32).cast(dtype) * _WORD + x.low.cast(dtype)
    digits, scale = _shortened(abs(x).unsigned)
    # By way of f32, bf16 would be rounded twice. What f32 has to round is past the largest f16.
    size = digits.cast(dtype if dtype is DType.BF16 else F32).cast(F32) * scale
    return x.is_negative.select(-size, size).cast(dtype)


def _shortened(x: Pair) -> tuple[Scalar, Scalar]:
    """A word and a power of two, whose product rounds as `x` does."""
    scale = x.low.constant(1, F32)
    for bits in _SHIFTS:
        is_long = x.like((1 << _KEPT_BITS - 1 + bits) - 1) < x
        shifted, lost = x >> bits, (x.low % (1 << bits)).ne(0).cast(U32)
        x = where(is_long, x.of(shifted.low | lost, shifted.high), x)
        scale = is_long.select(scale * 2.0**bits, scale)
    return x.low, scale


def _truncated(x: Scalar, dtype: DType) -> Pair:
    x = x.apply("isnan").select(x.like(0), x)
    size, (lowest, highest) = x.apply("abs"), map(int, dtype.limits)
    high = (size * (1 / _WORD)).cast(U32)
    whole = Pair((size - high.cast(x.dtype) * _WORD).cast(U32), high, dtype.is_signed)
    inside = whole.negated_if(x < 0) if dtype.is_signed else whole
    capped = where(x >= highest + 1, whole.like(highest), inside)
    return where(x.apply("le", lowest), whole.like(lowest), capped)
