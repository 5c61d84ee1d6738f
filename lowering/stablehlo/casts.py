"""Casts, as `scalar.cast` defines them. StableHLO leaves their edges to each device."""

from dataclasses import replace

from fusec.dtypes import DType
from fusec.lowering.stablehlo.sealing import sealed
from fusec.lowering.stablehlo.writer import Value, bitcast, bits, convert, select


def cast(x: Value, dtype: DType) -> Value:
    if x.dtype is dtype:
        return x
    x = widened(x)
    if dtype is DType.BOOL:
        return x.ne(0)
    if dtype.is_integer:
        return _saturated(x, dtype) if x.dtype.is_float else convert(x, dtype)
    if dtype.is_half and x.dtype.bytes >= 4 and x.dtype is not DType.F32:
        x = _odd_f32(x)
    return convert(sealed(x), dtype)


def widened(x: Value) -> Value:
    """In the type that it is computed in."""
    return replace(convert(sealed(x), DType.F32), is_sealed=True) if x.dtype.is_half else x


def _saturated(x: Value, dtype: DType) -> Value:
    low, high = dtype.limits
    whole = select(x >= high + 1, high, convert(x, dtype))
    return select(x.isnan(), 0, select(x <= low, low, whole))


def _odd_f32(x: Value) -> Value:
    """Devices reach a half type by way of f32. An odd last bit breaks the false ties on the way."""
    near = cast(x, DType.F32)
    back = cast(near, x.dtype)
    overshoots = select(x > 0, back > x, back < x)
    truncated = bits(near) - convert(overshoots, DType.I32)
    return bitcast(truncated | convert((back < x) | (back > x), DType.I32), DType.F32)
