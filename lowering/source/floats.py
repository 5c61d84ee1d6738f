"""The operations on floats that C lacks, or defines otherwise than NumPy."""

from collections.abc import Callable
from functools import partial

from fusec.dtypes import DType
from fusec.lowering.source.functions import Body, call_native, outlined
from fusec.lowering.source.integers import opposes
from fusec.lowering.source.maths import bits, division
from fusec.lowering.source.maths.arithmetic import opaque
from fusec.lowering.source.syntax import PointerSyntax
from fusec.lowering.source.values import Value, builtin, where


def _either(native: Callable[..., Value], formula: Callable[..., Value]) -> Callable[..., Value]:
    """The language's own where that is strict."""

    def chosen(x: Value, *rest: Value) -> Value:
        return (native if x.program.syntax.is_strict else formula)(x, *rest)

    return chosen


def _equals_zero(x: Value) -> Value:
    return x.eq(0)


def _opposes_on_bits(rest: Value, divisor: Value) -> Value:
    return ~bits.is_zero(rest) & bits.sign_bit(rest).ne(bits.sign_bit(divisor))


def _fmod(a: Value, b: Value) -> Value:
    return builtin("fmod", a, b) if a.program.syntax.has_maths else division.fmod(a, b)


isnan = _either(partial(builtin, "isnan"), bits.isnan)
_is_zero = _either(_equals_zero, bits.is_zero)
_copysign = _either(partial(builtin, "copysign"), bits.copysign)
_divide = _either(Value.__truediv__, division.divide)
_opposes = _either(opposes, _opposes_on_bits)


@outlined
def maximum(_: Body, a: Value, b: Value) -> Value:
    """NaN if either is. Against a constant, compilers leave one comparison."""
    return where((a > b) | builtin("isnan", a), a, b)


@outlined
def minimum(_: Body, a: Value, b: Value) -> Value:
    return where((a < b) | builtin("isnan", a), a, b)


@outlined
def tanh(_: Body, x: Value) -> Value:
    """PoCL's never reaches 1, which would leave the tanh form of GELU a slope far below zero."""
    saturated = builtin("fabs", x) > (9 if x.type is DType.F32 else 19)
    return where(saturated, builtin("copysign", x.like(1), x), builtin("tanh", x))


def power(x: Value, y: Value) -> Value:
    if x.type is DType.F32 and isinstance(syntax := x.program.syntax, PointerSyntax):
        return call_native("pow_f32", syntax.pow_f32, x=x, y=y)
    return builtin("pow", x, y)


@outlined
def mod(body: Body, a: Value, b: Value) -> Value:
    rest = body.let("rest", _fmod(a, b))
    return _copysign(where(_opposes(rest, b), opaque(rest + b), rest), b)


@outlined
def floordiv(body: Body, a: Value, b: Value) -> Value:
    rest = body.let("rest", _fmod(a, b))
    nearly = body.let("nearly", opaque(_divide(a - rest, b) - _opposes(rest, b).convert(a.type)))
    below = body.let("below", builtin("floor", nearly))
    whole = body.let("whole", where(nearly - below > 0.5, below + 1, below))
    return where(_is_zero(b), _divide(a, b), _copysign(whole, _divide(a, b)))
