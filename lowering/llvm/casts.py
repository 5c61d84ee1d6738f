"""Casts between all element types, as `scalar.cast` defines them, with no support library."""

import math

import numpy as np

from fusec.dtypes import DType
from fusec.lowering.llvm import syntax
from fusec.lowering.llvm.primitives import clamp, isnan, minimum, where
from fusec.lowering.llvm.writer import Value

F16, BF16, F32, F64, U32 = DType.F16, DType.BF16, DType.F32, DType.F64, DType.U32
_F16_EXPONENT_GAP = (127 - 15) << 23
"""The difference between the biases of f32 and f16, in an f32's exponent field."""


def cast(x: Value, dtype: DType) -> Value:
    source = x.dtype
    if source is dtype:
        return x
    if source.is_half:
        return cast(_from_f16(x) if source is F16 else _from_bf16(x), dtype)
    if dtype.is_half:
        return (_to_f16 if dtype is F16 else _to_bf16)(_f32_for_rounding(x))
    if dtype is DType.BOOL:
        return x.ne(0)
    if source is DType.BOOL:
        return where(x, x.function.constant(1, dtype, x.width), 0)
    if source.is_float and dtype.is_integer:
        return _saturate(x, dtype)
    if dtype.is_float:
        return x.convert(x.pick("fpext" if dtype is F64 else "fptrunc", "sitofp", "uitofp"), dtype)
    extend = "sext" if source.is_signed else "zext"
    return x.convert("trunc" if dtype.bytes < source.bytes else extend, dtype)


def _saturate(x: Value, dtype: DType) -> Value:
    low, high = dtype.limits
    past = x.dtype.numpy.type(high + 1.0)
    largest = math.floor(np.nextafter(past, 0))
    inside = where(isnan(x), 0, clamp(x, low, largest))
    if dtype.bytes < 4:
        return cast(inside.convert("fptosi", DType.I32), dtype)
    result = inside.convert("fptosi" if dtype.is_signed else "fptoui", dtype)
    return result if largest == high else where(x >= float(past), high, result)


def _f32_for_rounding(x: Value) -> Value:
    """An f32 that rounds to a half type as x itself would."""
    if x.dtype is F32 or x.dtype.bytes < 4:
        return cast(x, F32)
    wide = cast(x, F64)
    if x.dtype.is_integer and x.dtype.bytes == 8:
        wide = where(abs(wide) < 2.0**53, wide, cast(_round_to_odd(x, 11), F64))
    # 13 bits of fraction are enough for f16, and f32 holds them even in bf16's subnormal range.
    return cast(_round_to_odd(wide.bits(), 52 - 13).view(F64), F32)


def _round_to_odd(bits: Value, dropped: int) -> Value:
    """Clears the `dropped` low bits. If any was set, so is the next, to break a false tie."""
    lost = (1 << dropped) - 1
    return (bits | ((bits & lost) + lost)) & ~lost


def _from_bf16(x: Value) -> Value:
    return (cast(x.bits(), U32) << 16).view(F32)


def _to_bf16(x: Value) -> Value:
    bits = x.bits()
    rounded = where(isnan(x), bits | 1 << 22, _add_half_to_even(bits, 16))
    return cast(rounded >> 16, DType.U16).view(BF16)


def _add_half_to_even(bits: Value, dropped: int) -> Value:
    """Cutting the `dropped` low bits off the result rounds to nearest, and ties to even."""
    return bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)


def _from_f16(x: Value) -> Value:
    if x.chip.converts_f16:
        half = syntax.vector_of("half", x.width)
        name = x.function.assign(f"bitcast {x} to {half}")
        return x.derive(f"fpext {half} {name} to {syntax.type_text(F32, x.width)}", F32)
    bits = cast(x.bits(), U32)
    magnitude = bits & 0x7FFF
    subnormal = (cast(magnitude.view(DType.I32), F32) * 2.0**-24).bits()
    normal = (magnitude << 13) + _F16_EXPONENT_GAP
    result = where(magnitude >= 0x7C00, normal + _F16_EXPONENT_GAP, normal)
    return (where(magnitude < 0x400, subnormal, result) | (bits & 0x8000) << 16).view(F32)


def _to_f16(x: Value) -> Value:
    if x.chip.converts_f16:
        half = syntax.vector_of("half", x.width)
        name = x.function.assign(f"fptrunc {x} to {half}")
        return x.derive(f"bitcast {half} {name} to {syntax.type_text(F16, x.width)}", F16)
    magnitude = minimum(abs(x), 2.0**16)
    # The last bit of 0.5 is worth the smallest f16, so the addition does the rounding.
    subnormal = (magnitude + 0.5).bits()
    normal = _add_half_to_even(magnitude.bits() - _F16_EXPONENT_GAP, 13) >> 13
    result = where(isnan(x), 0x7E00, where(magnitude < 2.0**-14, subnormal, normal))
    return cast(result | (x.bits() >> 16) & 0x8000, DType.U16).view(F16)
