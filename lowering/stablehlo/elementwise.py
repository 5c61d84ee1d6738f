"""The table of scalar operations, on whole tensors."""

from collections.abc import Callable, Sequence
from functools import partial

from fusec.dialects.index import Shape
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.lowering.stablehlo import maths
from fusec.lowering.stablehlo.casts import cast, widened
from fusec.lowering.stablehlo.sealing import hidden, sealed
from fusec.lowering.stablehlo.views import broadcast
from fusec.lowering.stablehlo.writer import Value, apply, convert, select

NATIVE = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "pow": "power",
    "neg": "negate",
    "round": "round_nearest_even",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    "sin": "sine",
    "cos": "cosine",
    **{name: name for name in ("maximum", "minimum", "abs", "floor", "ceil", "sqrt", "log")},
    **{name: name for name in ("sign", "tanh", "and", "or", "xor", "not")},
    **{name: name.upper() for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
"""StableHLO's name for each operation that it has."""


def elementwise(name: str, operands: Sequence[Value], shape: Shape) -> Value:
    dtype = operands[-1].dtype
    if name == "where":
        return select(*(broadcast(each, shape) for each in operands))
    values = [broadcast(sealed(widened(each)), shape) for each in operands]
    result = (_composed(dtype).get(name) or partial(apply, NATIVE[name]))(*values)
    return result if SCALAR_OPS[name].predicate else cast(result, dtype)


def _composed(dtype: DType) -> dict[str, Callable[..., Value]]:
    """The operations that StableHLO lacks for this type, or defines otherwise."""
    return _FLOATS if dtype.is_float else _UNSIGNED if dtype.is_unsigned else _SIGNED


def _divide(a: Value, b: Value) -> Value:
    """XLA inverts any divisor that it sees broadcast."""
    return apply("divide", a, hidden(b))


def _has_other_sign(remainder: Value, divisor: Value) -> Value:
    differs = apply("NE", apply("LT", remainder, 0), apply("LT", divisor, 0))
    return apply("and", apply("NE", remainder, 0), differs)


def _float_mod(a: Value, b: Value) -> Value:
    remainder = apply("remainder", a, b)
    floored = select(_has_other_sign(remainder, b), apply("add", remainder, b), remainder)
    return maths.copysign(floored, b)


def _float_floordiv(a: Value, b: Value) -> Value:
    """As in NumPy, it agrees with the remainder, which `floor(a / b)` would not always."""
    remainder, ratio = apply("remainder", a, b), _divide(a, b)
    near = _divide(apply("subtract", a, remainder), b)
    near = apply("subtract", near, convert(_has_other_sign(remainder, b), a.dtype))
    low = apply("floor", near)
    whole = select(apply("GT", apply("subtract", near, low), 0.5), apply("add", low, 1), low)
    return select(apply("EQ", b, 0), ratio, maths.copysign(whole, ratio))


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """StableHLO truncates, and does not say what dividing by 0, or the lowest by -1, gives."""
    by_zero = apply("EQ", b, 0)
    divisor = select(by_zero, 1, b)
    if a.dtype.is_unsigned:
        return select(by_zero, 0, apply("divide", a, divisor)), apply("remainder", a, divisor)
    negates = apply("EQ", b, -1)
    a, divisor = select(negates, apply("negate", a), a), select(negates, 1, divisor)
    quotient, remainder = apply("divide", a, divisor), apply("remainder", a, divisor)
    is_above = _has_other_sign(remainder, divisor)
    quotient = apply("subtract", quotient, convert(is_above, a.dtype))
    return select(by_zero, 0, quotient), select(is_above, apply("add", remainder, b), remainder)


def _integer_power(base: Value, exponent: Value) -> Value:
    """By squaring. XLA's own reads only the exponent's low bits, as if nothing wrapped."""
    result, square = base.like(1), base
    for bit in range(8 * base.dtype.bytes - base.dtype.is_signed):
        is_set = apply("NE", apply("and", exponent, 1 << bit), 0)
        result = select(is_set, apply("multiply", result, square), result)
        square = apply("multiply", square, square)
    if base.dtype.is_unsigned:
        return result
    is_fraction = apply("and", apply("LT", exponent, 0), apply("NE", apply("abs", base), 1))
    return select(is_fraction, 0, result)


_FLOATS: dict[str, Callable[..., Value]] = {
    "div": _divide,
    "floordiv": _float_floordiv,
    "mod": _float_mod,
    "isnan": lambda x: apply("NE", x, x),
    "erf": maths.erf,
}
_SIGNED: dict[str, Callable[..., Value]] = {
    "floordiv": lambda a, b: _integer_divmod(a, b)[0],
    "mod": lambda a, b: _integer_divmod(a, b)[1],
    "pow": _integer_power,
}
_UNSIGNED = _SIGNED | {"abs": lambda x: x, "sign": lambda x: apply("minimum", x, 1)}
