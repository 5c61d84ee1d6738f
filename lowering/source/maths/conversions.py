"""Between neighbouring sizes of float, with subnormal numbers kept and ties to even."""

from fusec.dtypes import DType
from fusec.lowering.maths.constants import FORMATS
from fusec.lowering.source.functions import Body
from fusec.lowering.source.maths.bits import (
    absolute,
    bits,
    from_bits,
    is_negative,
    isnan,
    magnitude,
    nearest_multiple,
    pattern,
    shift_to_nearest,
    to_float,
)
from fusec.lowering.source.values import Value, builtin, where

F16, F32, F64, U16, U32 = DType.F16, DType.F32, DType.F64, DType.U16, DType.U32

_HALF, _SINGLE = FORMATS[F16], FORMATS[F32]
_EXTRA_BITS = _SINGLE.fraction_bits - _HALF.fraction_bits
_EXTRA_BIAS = _SINGLE.bias - _HALF.bias << _SINGLE.fraction_bits


def _f16_to_f32(body: Body, x: Value) -> Value:
    word = body.let("word", x.view(U16).convert(U32))
    size = body.let("size", word & word.mask(_HALF.sign_bit - 1))
    # Twice the difference of the biases takes the last exponent to the last.
    bias = where(
        size >= size.mask(_HALF.infinity), size.mask(2 * _EXTRA_BIAS), size.mask(_EXTRA_BIAS)
    )
    normal = body.let("normal", (size << _EXTRA_BITS) + bias)
    subnormal = body.let("subnormal", bits(to_float(size) * _HALF.smallest))
    return from_bits(where(size < _HALF.leading_bit, subnormal, normal) | (word ^ size) << 16)


def _f32_to_f16(body: Body, x: Value) -> Value:
    size = body.let("size", magnitude(x))
    rounded = body.let("rounded", shift_to_nearest(size - size.mask(_EXTRA_BIAS), _EXTRA_BITS))
    normal = body.let("normal", builtin("min", rounded, size.mask(_HALF.infinity)))
    number = body.let("number", _unless_subnormal(x, F16, normal))
    word = where(isnan(x), size.mask(_HALF.sign_bit - 1), number) | (bits(x) ^ size) >> 16
    return word.convert(U16).view(F16)


def _f32_to_f64(body: Body, x: Value) -> Value:
    subnormal = body.let("subnormal", magnitude(x).convert(F64) * _SINGLE.smallest)
    is_normal = magnitude(x) >= pattern(_SINGLE.smallest_normal, x)
    size = body.let("size", magnitude(where(is_normal, x.convert(F64), subnormal)))
    return from_bits(size | where(is_negative(x), pattern(-0.0, size), 0))


def _f64_to_f32(body: Body, x: Value) -> Value:
    size = body.let("size", _unless_subnormal(x, F32, magnitude(x.convert(F32))))
    return from_bits(size | where(is_negative(x), pattern(-0.0, size), 0))


def _unless_subnormal(x: Value, target: DType, normal: Value) -> Value:
    """The bits of |x| in a shorter type. Those of a subnormal number are in proportion to it."""
    format = FORMATS[target]
    units = nearest_multiple(absolute(x), format.smallest).convert(U32)
    return where(magnitude(x) < pattern(format.smallest_normal, x), units, normal)


FORMULAS = {
    (F16, F32): _f16_to_f32,
    (F32, F16): _f32_to_f16,
    (F32, F64): _f32_to_f64,
    (F64, F32): _f64_to_f32,
}
