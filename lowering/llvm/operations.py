"""How each row of the scalar table is computed."""

from collections.abc import Callable, Sequence

from fusec.dialects.scalar import SCALAR_OPS
from fusec.lowering.llvm import division
from fusec.lowering.llvm.maths.exponential import erf, exp, expm1, tanh
from fusec.lowering.llvm.maths.logarithm import log, log1p
from fusec.lowering.llvm.maths.power import power
from fusec.lowering.llvm.maths.trigonometry import cos, sin
from fusec.lowering.llvm.primitives import fma, isnan, maximum, minimum, where
from fusec.lowering.llvm.writer import Value


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.intrinsic(name)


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
    "neg": Value.__neg__,
    "abs": Value.__abs__,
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
"""The rows that have no formula, or a better way."""


def apply(name: str, operands: Sequence[Value]) -> Value:
    if name in OPERATIONS:
        return OPERATIONS[name](*operands)
    return SCALAR_OPS[name].expand(operands, operands[0].dtype, apply, operands[0].like)
