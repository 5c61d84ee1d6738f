"""How each row of the scalar table is printed. No row prints an operand twice.

The tables have the rows that have no formula, or a better way. `rounded` needs none: a preamble
forbids contraction, or else a product is opaque.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

from fusec.dialects.formula import PARAMETERS
from fusec.dialects.scalar import SCALAR_OPS, ScalarOp
from fusec.dtypes import DType
from fusec.lowering.source import floats, integers
from fusec.lowering.source.functions import Body, call_function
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
from fusec.lowering.source.syntax import INDEX, Syntax, Type
from fusec.lowering.source.values import Value, builtin, where

Row = Callable[..., Value]


def _opaque(**rows: Row) -> dict[str, Row]:
    """Otherwise a compiler may see that a result can be 0, and fold its product with a NaN."""

    def wrapped(row: Row, *operands: Value) -> Value:
        return arithmetic.opaque(row(*operands))

    return {name: partial(wrapped, row) for name, row in rows.items()}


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

_ARITHMETIC: dict[str, Row] = {
    **_COMPARISONS,
    **{name: partial(builtin, name) for name in ("fma", "floor", "ceil", "sqrt", "isnan")},
    "add": Value.__add__,
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "neg": Value.__neg__,
    "floordiv": floats.floordiv,
    "mod": floats.mod,
    "maximum": floats.maximum,
    "minimum": floats.minimum,
    "abs": partial(builtin, "fabs"),
    "round": partial(builtin, "rint"),
}

_GUARDED_ARITHMETIC: dict[str, Row] = {
    "fma": partial(builtin, "fma"),
    "eq": order.equal,
    "lt": order.less,
    "le": order.at_most,
    "maximum": order.maximum,
    "minimum": order.minimum,
    "isnan": bits.isnan,
    "abs": bits.absolute,
    "add": arithmetic.add,
    "sub": arithmetic.sub,
    "mul": arithmetic.mul,
    "floor": arithmetic.to_whole("floor"),
    "ceil": arithmetic.to_whole("ceil"),
    "round": arithmetic.nearest_whole,
    **_opaque(neg=bits.negate, sign=order.sign, div=division.divide, sqrt=division.sqrt),
    **_opaque(floordiv=floats.floordiv, mod=floats.mod),
}
"""For a syntax that is not strict."""

_TRANSCENDENTALS: dict[str, Row] = {
    **{x: partial(builtin, x) for x in ("exp", "expm1", "log", "log1p", "sin", "cos", "erf")},
    "pow": floats.power,
    "tanh": floats.tanh,
}

_OWN_TRANSCENDENTALS = _opaque(
    exp=exponential.exp,
    expm1=exponential.expm1,
    tanh=exponential.tanh,
    erf=exponential.erf,
    log=logarithm.log,
    log1p=logarithm.log1p,
    pow=power.power,
    sin=trigonometry.sin,
    cos=trigonometry.cos,
)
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
    row = _rows_for(name, type, operands[0].program.syntax).get(name)
    if row is None:
        return _by_formula(SCALAR_OPS[name], operands)
    if type in _WIDENED and name not in _COMPARISONS:
        return row(*(each.convert(_WIDENED[type]) for each in operands)).convert(type)
    return row(*operands)


def _rows_for(name: str, type: Type, syntax: Syntax) -> dict[str, Row]:
    if not type.is_float:
        return _BOOLS if type is DType.BOOL else _INTEGERS
    if name in _TRANSCENDENTALS:
        return _TRANSCENDENTALS if syntax.has_maths else _OWN_TRANSCENDENTALS
    return _ARITHMETIC if syntax.is_strict else _GUARDED_ARITHMETIC


def _by_formula(op: ScalarOp, operands: Sequence[Value]) -> Value:
    """It becomes a function if it would print anything twice."""
    type, like = operands[0].type, operands[0].like
    dtype = DType.I64 if type is INDEX else type
    if not (op.formula and op.formula.shares):
        return op.expand(operands, dtype, apply, like)

    def formula(body: Body, *parameters: Value) -> Value:
        names = (f"t{number}" for number in count())
        return op.expand(parameters, dtype, apply, like, lambda x: body.let(next(names), x))

    name = f"{op.name}_of_{type}" + "_bool" * op.predicate
    return call_function(name, formula, *operands, names=PARAMETERS[: op.arity])
