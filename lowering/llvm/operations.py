"""How each row of the scalar table is computed."""

import operator
from collections.abc import Callable
from operator import methodcaller

from fusec.lowering.llvm import division
from fusec.lowering.llvm.maths.exponential import erf, exp, expm1, tanh
from fusec.lowering.llvm.maths.logarithm import log, log1p
from fusec.lowering.llvm.maths.power import power
from fusec.lowering.llvm.maths.trigonometry import cos, sin
from fusec.lowering.llvm.primitives import fma, isnan, maximum, minimum, where
from fusec.lowering.llvm.writer import Value


def _sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, where(x.eq(0), 0, x)))


OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": division.floordiv,
    "mod": division.mod,
    "pow": power,
    "fma": fma,
    "maximum": maximum,
    "minimum": minimum,
    "neg": operator.neg,
    "abs": abs,
    "sign": _sign,
    "floor": methodcaller("intrinsic", "floor"),
    "ceil": methodcaller("intrinsic", "ceil"),
    "round": methodcaller("intrinsic", "roundeven"),
    "sqrt": methodcaller("intrinsic", "sqrt"),
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "sin": sin,
    "cos": cos,
    "tanh": tanh,
    "erf": erf,
    "isnan": isnan,
    "eq": Value.eq,
    "ne": Value.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "where": where,
    "quotient": division.quotient,
    "remainder": division.remainder,
}
