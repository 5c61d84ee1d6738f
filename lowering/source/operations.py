"""How each row of the scalar table is printed. No row prints an operand twice."""

from collections.abc import Callable, Sequence
from functools import partial

from fusec.dtypes import DType
from fusec.lowering.source import floats, integers
from fusec.lowering.source.maths import (
    arithmetic,
    bits,
    division,
    exponential,
    logarithm,
    order,
    power,
    trigonometry,
)
from fusec.lowering.source.syntax import Type
from fusec.lowering.source.values import Value, builtin, where

Row = Callable[..., Value]

_BUILT_IN = ("fma", "floor", "ceil", "sqrt", "isnan")
_TRANSCENDENTAL = ("exp", "expm1", "log", "log1p", "sin", "cos", "erf")


def _itself(x: Value) -> Value:
    return x


_COMPARISONS: dict[str, Row] = {
    "eq": Value.eq,
    "ne": Value.ne,
    "lt": Value.__lt__,
    "le": Value.__le__,
    "gt": Value.__gt__,
    "ge": Value.__ge__,
}
_BITWISE: dict[str, Row] = {
    "and": Value.__and__,
    "or": Value.__or__,
    "xor": Value.__xor__,
    "not": Value.__invert__,
}

_FLOATS: dict[str, Row] = {
    **_COMPARISONS,
    **{name: partial(builtin, name) for name in (*_BUILT_IN, *_TRANSCENDENTAL)},
    "add": Value.__add__,
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "neg": Value.__neg__,
    "floordiv": floats.floordiv,
    "mod": floats.mod,
    "pow": floats.power,
    "maximum": floats.maximum,
    "minimum": floats.minimum,
    "sign": floats.sign,
    "tanh": floats.tanh,
    "abs": partial(builtin, "fabs"),
    "round": partial(builtin, "rint"),
    "rounded": _itself,  # A syntax's preamble forbids contraction.
}

_FAST_MATHS_FLOATS: dict[str, Row] = {
    **_FLOATS,
    "eq": order.equal,
    "ne": lambda a, b: ~order.equal(a, b),
    "lt": order.less,
    "le": order.at_most,
    "gt": lambda a, b: order.less(b, a),
    "ge": lambda a, b: order.at_most(b, a),
    "maximum": order.maximum,
    "minimum": order.minimum,
    "sign": order.sign,
    "isnan": bits.isnan,
    "neg": bits.negate,
    "abs": bits.absolute,
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,  # It is opaque, and so `rounded` already.
    "div": division.divide,
    "sqrt": division.sqrt,
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "tanh": exponential.tanh,
    "erf": exponential.erf,
    "log": logarithm.log,
    "log1p": logarithm.log1p,
    "pow": power.power,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
}
"""For a syntax without `has_maths`."""

_INTEGERS: dict[str, Row] = {
    **_COMPARISONS,
    **_BITWISE,
    "add": integers.add,
    "sub": integers.subtract,
    "mul": integers.multiply,
    "neg": integers.negate,
    "floordiv": integers.floordiv,
    "mod": integers.mod,
    "quotient": integers.quotient,
    "remainder": integers.remainder,
    "pow": integers.power,
    "abs": integers.absolute,
    "sign": integers.sign,
    "maximum": partial(builtin, "max"),
    "minimum": partial(builtin, "min"),
}

_ORDER_OF_BOOLS: dict[str, Callable[[Value, Value], Value]] = {
    "lt": lambda a, b: ~a & b,
    "le": lambda a, b: ~a | b,
    "gt": lambda a, b: a & ~b,
    "ge": lambda a, b: a | ~b,
}
_BOOLS: dict[str, Row] = {
    **_BITWISE,
    **_ORDER_OF_BOOLS,
    "eq": Value.eq,
    "ne": Value.ne,
    "maximum": Value.__or__,
    "minimum": Value.__and__,
}

_WIDENED: dict[Type, DType] = {
    DType.I8: DType.I32,
    DType.I16: DType.I32,
    DType.U8: DType.U32,
    DType.U16: DType.U32,
}


def apply(name: str, operands: Sequence[Value]) -> Value:
    type = operands[0].type
    if name == "where":
        return where(*operands)
    if type in _WIDENED and name not in _COMPARISONS:
        return _INTEGERS[name](*(each.convert(_WIDENED[type]) for each in operands)).convert(type)
    if type.is_float:
        rows = _FLOATS if operands[0].program.syntax.has_maths else _FAST_MATHS_FLOATS
    else:
        rows = _BOOLS if type is DType.BOOL else _INTEGERS
    return rows[name](*operands)
