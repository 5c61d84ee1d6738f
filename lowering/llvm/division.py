"""Python's `//` and `%`, which never trap, and the plain division of addresses."""

import math

from fusec.lowering.llvm.primitives import any_lane, copysign, maximum, where
from fusec.lowering.llvm.writer import Value, Values, outlined


def floordiv(a: Value, b: Value) -> Value:
    return _float_floordiv(a, b) if a.dtype.is_float else _integer_divmod(a, b)[0]


def mod(a: Value, b: Value) -> Value:
    return _float_mod(a, b) if a.dtype.is_float else _integer_divmod(a, b)[1]


def quotient(a: Value, b: Value) -> Value:
    return a.derive(f"udiv {a}, {_nonzero(b).name}")


def remainder(a: Value, b: Value) -> Value:
    return a.derive(f"urem {a}, {_nonzero(b).name}")


def _nonzero(divisor: Value) -> Value:
    """A division may have been hoisted out of a loop that an empty dimension never enters."""
    return divisor if divisor.number else divisor.intrinsic("umax", 1)


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    if isinstance(b.number, int) and b.number > 0 and b.number.bit_count() == 1:
        return a >> b.number.bit_length() - 1, a & b.number - 1
    # The hardware traps on a divisor of 0, and may on -1. For both, a * b is the quotient.
    traps = b.eq(0) | b.eq(-1) if a.dtype.is_signed else b.eq(0)
    divisor = where(traps, 1, b)
    whole = a / divisor
    rest = a - whole * divisor
    if a.dtype.is_signed:
        rounded_up = _opposes(rest, b)
        whole, rest = where(rounded_up, whole - 1, whole), where(rounded_up, rest + b, rest)
    return where(traps, a * b, whole), rest


def _opposes(rest: Value, divisor: Value) -> Value:
    return rest.ne(0) & ((rest < 0) ^ (divisor < 0))


@outlined
def _float_mod(a: Value, b: Value) -> Value:
    rest = _truncated_remainder(a, b)
    return copysign(where(_opposes(rest, b), rest + b, rest), b)


@outlined
def _float_floordiv(a: Value, b: Value) -> Value:
    rest = _truncated_remainder(a, b)
    nearly = (a - rest) / b
    nearly = where(_opposes(rest, b), nearly - 1, nearly)
    whole = nearly.intrinsic("floor")
    whole = where(nearly - whole > 0.5, whole + 1, whole)
    return where(b.eq(0), a / b, copysign(whole, a / b))


def _truncated_remainder(a: Value, b: Value) -> Value:
    """C's fmod, by long division in binary. Every subtraction is exact."""
    defined = (abs(a) < math.inf) & (abs(b) > 0)
    dividend, divisor = where(defined, abs(a), 0), where(defined, abs(b), 1)

    def double(multiple: Value) -> tuple[Values, Value]:
        fits = multiple * 2 <= dividend
        return [where(fits, multiple * 2, multiple)], any_lane(fits)

    def subtract(rest: Value, multiple: Value) -> tuple[Values, Value]:
        rest = where(rest >= multiple, rest - multiple, rest)
        return [rest, maximum(multiple * 0.5, divisor)], any_lane(rest >= divisor)

    (largest,) = a.function.repeat([divisor], double)
    rest, _ = a.function.repeat([dividend, largest], subtract)
    return where(defined, copysign(rest, a), math.nan)
