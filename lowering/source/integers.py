"""Arithmetic on integers of 32 or 64 bits that wraps, never traps, and has no undefined case."""

import operator
from collections.abc import Callable

from fusec.dtypes import DType
from fusec.lowering.source.functions import Body, assignment, braced, call_function, outlined
from fusec.lowering.source.syntax import Type
from fusec.lowering.source.values import Value, builtin, where

_UNSIGNED: dict[Type, DType] = {DType.I32: DType.U32, DType.I64: DType.U64}
"""For the types whose overflow is undefined. That of an index is too, but never happens."""


def _wrapping(name: str, plain: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def formula(_: Body, a: Value, b: Value) -> Value:
        unsigned = _UNSIGNED[a.type]
        return plain(a.convert(unsigned), b.convert(unsigned)).convert(a.type)

    def operation(a: Value, b: Value) -> Value:
        if a.type in _UNSIGNED:
            return call_function(f"{name}_{a.type}", formula, a, b)
        return plain(a, b)

    return operation


def _plus(a: Value, b: Value) -> Value:
    if a.number is not None and b.number is None:
        a, b = b, a
    return a - -b.number if b.number is not None and b.number < 0 else a + b


add = _wrapping("add", _plus)
subtract = _wrapping("sub", operator.sub)
multiply = _wrapping("mul", operator.mul)


def negate(x: Value) -> Value:
    return subtract(x.like(0), x)


def absolute(x: Value) -> Value:
    return _abs(x) if x.type.is_signed else x


@outlined
def _abs(_: Body, x: Value) -> Value:
    return where(x < 0, negate(x), x)


@outlined
def sign(_: Body, x: Value) -> Value:
    positive = (x > 0).convert(x.type)
    return positive - (x < 0).convert(x.type) if x.type.is_signed else positive


@outlined
def power(body: Body, base: Value, exponent: Value) -> Value:
    result, square = body.variable("result", base.like(1)), body.variable("square", base)
    # To a negative exponent only 1 and -1 leave anything, and for them its last bit is enough.
    signed = base.type.is_signed
    rest = body.variable(
        "rest", where(exponent < 0, exponent & 1, exponent) if signed else exponent
    )
    steps = [
        assignment(result, where((rest & 1).ne(0), multiply(result, square), result)),
        assignment(square, multiply(square, square)),
        assignment(rest, rest >> 1),
    ]
    body.lines += braced(f"while ({rest.ne(0).code})", steps)
    return where((exponent < 0) & base.ne(1) & base.ne(-1), 0, result) if signed else result


# Division


def _shift_for(divisor: Value) -> int | None:
    number = int(divisor.number or 0)
    return number.bit_length() - 1 if number > 0 and number.bit_count() == 1 else None


def _positive(divisor: Value) -> Value:
    """A division may have been hoisted out of a loop that an empty dimension never enters."""
    return divisor if (divisor.number or 0) > 0 else builtin("max", divisor, 1)


def quotient(a: Value, b: Value) -> Value:
    return a / _positive(b) if (shift := _shift_for(b)) is None else a >> shift


def remainder(a: Value, b: Value) -> Value:
    return a % _positive(b) if (shift := _shift_for(b)) is None else a & (1 << shift) - 1


def floordiv(a: Value, b: Value) -> Value:
    return _floordiv(a, b) if _shift_for(b) is None else quotient(a, b)


def mod(a: Value, b: Value) -> Value:
    return _mod(a, b) if _shift_for(b) is None else remainder(a, b)


def opposes(rest: Value, divisor: Value) -> Value:
    """Whether a division that truncates has rounded up."""
    return rest.ne(0) & ((rest < 0) ^ (divisor < 0))


def _safe_divisor(body: Body, b: Value) -> tuple[Value, Value]:
    """Division is undefined for 0, and may be for -1. For both, a * b is the quotient."""
    traps = body.let("traps", b.eq(0) | b.eq(-1) if b.type.is_signed else b.eq(0))
    return traps, body.let("divisor", where(traps, 1, b))


def _rest(body: Body, a: Value, divisor: Value) -> Value:
    """Vulkan leaves `%` undefined where an operand is negative."""
    return body.let("rest", a - a / divisor * divisor)


@outlined
def _floordiv(body: Body, a: Value, b: Value) -> Value:
    traps, divisor = _safe_divisor(body, b)
    whole = a / divisor
    if a.type.is_signed:
        rest = _rest(body, a, divisor)
        whole -= opposes(rest, b).convert(a.type)
    return where(traps, multiply(a, b), whole)


@outlined
def _mod(body: Body, a: Value, b: Value) -> Value:
    _, divisor = _safe_divisor(body, b)
    rest = _rest(body, a, divisor)
    return where(opposes(rest, b), rest + b, rest) if a.type.is_signed else rest
