"""Casts between all element types, as `scalar.cast` defines them. Only those of f64 need f64."""

from fusec.dtypes import DType
from fusec.lowering.source.floats import isnan
from fusec.lowering.source.functions import Body, call_function, call_native
from fusec.lowering.source.maths import conversions
from fusec.lowering.source.maths.arithmetic import opaque
from fusec.lowering.source.operations import apply
from fusec.lowering.source.syntax import INDEX, PointerSyntax, Type
from fusec.lowering.source.values import Value, builtin, where

F16, BF16, F32, F64 = DType.F16, DType.BF16, DType.F32, DType.F64


def cast(x: Value, target: Type) -> Value:
    """A compiler that saw a mask become 0 or 1 might turn a product with it into a choice."""
    converted = _cast(x, target)
    return opaque(converted) if target in (F32, F64) and x.type is not target else converted


def _cast(x: Value, target: Type) -> Value:
    source = x.type
    if source is target:
        return x
    if source is F16:
        return _cast(_resize(x, F32), target)
    if source is BF16:
        return _cast(call_function("bf16_to_f32", _from_bf16, x), target)
    if target is F16:
        return _resize(_f32_for_rounding(x, F16), F16)
    if target is BF16:
        return call_function("f32_to_bf16", _to_bf16, _f32_for_rounding(x, BF16))
    if target is DType.BOOL:
        return apply("ne", [x, x.like(0)]) if source.is_float else x.ne(0)
    if source.is_float and not target.is_float:
        return _saturate(x, DType.I64 if target is INDEX else target).convert(target)
    if source.is_float and target is not INDEX:
        return _resize(x, target)
    return x.convert(target)


def _resize(x: Value, target: DType) -> Value:
    """Between f32 and either f16 or f64."""
    syntax, name = x.program.syntax, f"{x.type}_to_{target}"
    if not (syntax.is_strict and isinstance(syntax, PointerSyntax)):
        return call_function(name, conversions.FORMULAS[x.dtype, target], x)
    if x.type is F16 or target is F16:
        return call_native(name, syntax.f32_to_f16 if target is F16 else syntax.f16_to_f32, x=x)
    return x.convert(target)


def _saturate(value: Value, target: DType) -> Value:
    def formula(_: Body, x: Value) -> Value:
        low, high = target.limits
        inside = where(x <= low, low, where(x >= high + 1, high, x.convert(target)))
        return where(isnan(x), 0, inside)

    return call_function(f"{value.type}_to_{target}", formula, value)


def _from_bf16(_: Body, x: Value) -> Value:
    return (x.view(DType.U16).convert(DType.U32) << 16).view(F32)


def _to_bf16(body: Body, x: Value) -> Value:
    bits = body.let("bits", x.view(DType.U32))
    nearest_even = body.let("nearest_even", bits + bits.mask(0x7FFF) + (bits >> 16 & 1))
    rounded = where(isnan(x), bits | bits.mask(1 << 22), nearest_even)
    return (rounded >> 16).convert(DType.U16).view(BF16)


def _f32_for_rounding(x: Value, half: DType) -> Value:
    """An f32 that rounds to the half type as x itself would."""
    if x.type is INDEX:
        x = x.convert(DType.I64)
    if x.type is F64:
        return call_function("f64_to_odd_f32", _shorten_f64, x)
    # An integer that f32 has to round is past the largest f16.
    if half is BF16 and x.dtype.is_integer and x.dtype.bytes >= 4:
        return call_function(f"{x.type}_to_odd_f32", _shorten_integer, x)
    return x.convert(F32)


def _shorten_f64(body: Body, x: Value) -> Value:
    """13 bits of fraction are enough for f16, and f32 holds them even in bf16's subnormal range."""
    bits = body.let("bits", x.view(DType.U64))
    return _resize(_round_to_odd(bits, 52 - 13).view(F64), F32)


def _shorten_integer(body: Body, x: Value) -> Value:
    """Keeps at least the 10 bits that rounding to bf16 needs, and at most the 24 of f32."""
    size = body.let("size", builtin("fabs", x.convert(F32)))
    for dropped in range(14, 8 * x.dtype.bytes - 10, 14):
        shorter = where(size >= 2.0 ** (dropped + 10), _round_to_odd(x, dropped), x)
        x = body.let(f"x{dropped}", shorter)
    return x.convert(F32)


def _round_to_odd(bits: Value, dropped: int) -> Value:
    """Clears the `dropped` low bits. If any was set, so is the next, to break a false tie."""
    lost = bits.mask((1 << dropped) - 1)
    return (bits | (bits & lost) + lost) & ~lost
