"""How each row of the scalar table is computed."""

from collections.abc import Callable

from fusec.lowering.llvm import division
from fusec.lowering.llvm.maths.exponential import erf, exp, expm1, tanh
from fusec.lowering.llvm.maths.logarithm import log, log1p
from fusec.lowering.llvm.maths.power import power
from fusec.lowering.llvm.maths.trigonometry import cos, sin
from fusec.lowering.llvm.primitives import fma, isnan, maximum, minimum, where
from fusec.lowering.llvm.writer import Value


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.intrinsic(name)


def _rounded(x: Value) -> Value:
    return x  # Nothing here fuses operations.


def _sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, where(x.eq(0), 0, x)))


OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": Value.__add__,
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "floordiv": division.floordiv,
    "mod": division.mod,
    "pow": power,
    "fma": fma,
    "maximum": maximum,
    "minimum": minimum,
    "rounded": _rounded,
    "neg": Value.__neg__,
    "abs": Value.__abs__,
    "sign": _sign,
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "round": _intrinsic("roundeven"),
    "sqrt": _intrinsic("sqrt"),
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
    "lt": Value.__lt__,
    "le": Value.__le__,
    "gt": Value.__gt__,
    "ge": Value.__ge__,
    "and": Value.__and__,
    "or": Value.__or__,
    "xor": Value.__xor__,
    "not": Value.__invert__,
    "where": where,
    "quotient": division.quotient,
    "remainder": division.remainder,
}
