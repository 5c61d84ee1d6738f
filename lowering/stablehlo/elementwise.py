"""The table of scalar operations, on whole tensors."""

from collections.abc import Callable, Sequence
from functools import partial

from fusec.dialects.index import Shape
from fusec.dialects.scalar import SCALAR_OPS
from fusec.lowering.stablehlo import maths
from fusec.lowering.stablehlo.casts import cast, widened
from fusec.lowering.stablehlo.rounding import divide, sqrt
from fusec.lowering.stablehlo.sealing import sealed
from fusec.lowering.stablehlo.views import broadcast
from fusec.lowering.stablehlo.writer import Value, apply, convert, mapped, select

NATIVE = {
    "sub": "subtract",
    "mul": "multiply",
    "pow": "power",
    "neg": "negate",
    "round": "round_nearest_even",
    "sin": "sine",
    "cos": "cosine",
    **{name: name for name in ("add", "maximum", "minimum", "abs", "floor", "ceil", "log")},
    **{name: name for name in ("sign", "and", "or", "xor", "not")},
    **{name: name.upper() for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
"""StableHLO's name for each operation, where the tables below have nothing for the type."""


def elementwise(name: str, operands: Sequence[Value], shape: Shape) -> Value:
    dtype = operands[-1].dtype
    if name == "where":
        return select(*(broadcast(each, shape) for each in operands))
    op, operands = SCALAR_OPS[name], [*map(widened, operands)]
    spellings = _FLOATS if dtype.is_float else _UNSIGNED if dtype.is_unsigned else _SIGNED
    if name in spellings or name in NATIVE:
        spelling = spellings.get(name) or partial(apply, NATIVE[name])
        result = spelling(*(broadcast(sealed(each), shape) for each in operands))
    else:
        first = operands[0]
        step = partial(elementwise, shape=shape)
        number = partial(first.writer.full, dtype=first.dtype)
        result = broadcast(op.expand(operands, first.dtype, step, number), shape)
    return result if op.predicate else cast(result, dtype)


def _has_other_sign(remainder: Value, divisor: Value) -> Value:
    return remainder.ne(0) & ((remainder < 0) ^ (divisor < 0))


def _float_sign(x: Value) -> Value:
    """StableHLO's keeps the sign of a zero."""
    return select(x.eq(0), 0, apply("sign", x))


def _float_mod(a: Value, b: Value) -> Value:
    remainder = apply("remainder", a, b)
    return maths.copysign(select(_has_other_sign(remainder, b), remainder + b, remainder), b)


def _float_floordiv(a: Value, b: Value) -> Value:
    """As in NumPy, it agrees with the remainder, which `floor(a / b)` would not always."""
    remainder, ratio = apply("remainder", a, b), a / b
    near = divide(a - remainder, b) - convert(_has_other_sign(remainder, b), a.dtype)
    low = apply("floor", near)
    whole = select(near - low > 0.5, low + 1, low)
    return select(b.eq(0), ratio, maths.copysign(whole, ratio))


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """StableHLO truncates, and does not say what dividing by 0, or the lowest by -1, gives."""
    by_zero = b.eq(0)
    divisor = select(by_zero, 1, b)
    if a.dtype.is_unsigned:
        return select(by_zero, 0, a / divisor), apply("remainder", a, divisor)
    negates = b.eq(-1)
    a, divisor = select(negates, -a, a), select(negates, 1, divisor)
    remainder = apply("remainder", a, divisor)
    is_above = _has_other_sign(remainder, divisor)
    quotient = a / divisor - convert(is_above, a.dtype)
    return select(by_zero, 0, quotient), select(is_above, remainder + b, remainder)


def _integer_floordiv(a: Value, b: Value) -> Value:
    return _integer_divmod(a, b)[0]


def _integer_mod(a: Value, b: Value) -> Value:
    return _integer_divmod(a, b)[1]


def _integer_power(base: Value, exponent: Value) -> Value:
    """By squaring. XLA's own reads only the exponent's low bits, as if nothing wrapped."""
    result, square = base.like(1), base
    for bit in range(8 * base.dtype.bytes - base.dtype.is_signed):
        result = select((exponent & 1 << bit).ne(0), result * square, result)
        square *= square
    if base.dtype.is_unsigned:
        return result
    return select((exponent < 0) & abs(base).ne(1), 0, result)


def _unsigned_abs(x: Value) -> Value:
    return x


def _unsigned_sign(x: Value) -> Value:
    return apply("minimum", x, 1)


_Spellings = dict[str, Callable[..., Value]]
_FLOATS: _Spellings = {
    "div": divide,
    "sqrt": sqrt,
    "floordiv": _float_floordiv,
    "mod": _float_mod,
    "sign": _float_sign,
    "exp": maths.exp,
    "expm1": maths.expm1,
    "log1p": maths.log1p,
    "tanh": maths.tanh,
    "erf": maths.erf,
}
_SIGNED: _Spellings = {
    "floordiv": _integer_floordiv,
    "mod": _integer_mod,
    "pow": partial(mapped, _integer_power),
}
_UNSIGNED: _Spellings = _SIGNED | {"abs": _unsigned_abs, "sign": _unsigned_sign}
