"""Casts, as `scalar.cast` defines them. StableHLO leaves their edges to each device."""

from dataclasses import replace

from fusec.dtypes import DType
from fusec.lowering.stablehlo.sealing import sealed
from fusec.lowering.stablehlo.writer import Value, apply, bitcast, convert, select


def cast(x: Value, dtype: DType) -> Value:
    if x.dtype is dtype:
        return x
    if dtype is DType.BOOL:
        return apply("NE", widened(x), 0)
    if dtype.is_integer:
        return _saturated(widened(x), dtype) if x.dtype.is_float else convert(x, dtype)
    x = widened(x)
    if dtype.is_half and x.dtype.bytes >= 4 and x.dtype is not DType.F32:
        x = _odd_f32(x)
    return replace(convert(sealed(x) if dtype.bytes > x.dtype.bytes else x, dtype), is_exposed=True)


def widened(x: Value) -> Value:
    """In the type that it is computed in."""
    return convert(sealed(x), DType.F32) if x.dtype.is_half else x


def _saturated(x: Value, dtype: DType) -> Value:
    low, high = dtype.limits
    whole = select(apply("GE", x, high + 1), high, convert(x, dtype))
    return select(apply("NE", x, x), 0, select(apply("LE", x, low), low, whole))


def _odd_f32(x: Value) -> Value:
    """Devices reach a half type by way of f32. An odd last bit breaks the false ties on the way."""
    near = cast(x, DType.F32)
    back = cast(near, x.dtype)
    overshoots = select(apply("GT", x, 0), apply("GT", back, x), apply("LT", back, x))
    truncated = apply("subtract", bitcast(near, DType.U32), convert(overshoots, DType.U32))
    return bitcast(apply("or", truncated, convert(apply("NE", back, x), DType.U32)), DType.F32)
