"""Formulas that define one row of the scalar table by others, such as `x / (1 + abs(x))`.

They are Python expressions of the operands `x`, `y` and `z`, with rows as functions and operators.
"""

import ast
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from fusec.dtypes import Number

T = TypeVar("T")

PARAMETERS = ("x", "y", "z")
_NUMBERS = {"inf": math.inf, "nan": math.nan, "pi": math.pi}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.USub: "neg",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.Invert: "not",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


class _Step(NamedTuple):
    row: str
    operands: tuple[str, ...]


class Formula:
    """Its parts go by their text, so one that is written twice is computed once."""

    def __init__(self, text: str) -> None:
        self._numbers: dict[str, Number] = {}
        self._steps: dict[str, _Step] = {}
        self._uses = Counter[str]()
        self._result = self._add(ast.parse(text, mode="eval").body)

    @property
    def shares(self) -> bool:
        """Whether it uses an operand or a step more than once."""
        return any(count > 1 for part, count in self._uses.items() if part not in self._numbers)

    def evaluate(
        self,
        operands: Sequence[T],
        apply: Callable[[str, Sequence[T]], T],
        constant: Callable[[Number], T],
        share: Callable[[T], T] = lambda value: value,
    ) -> T:
        """In any kind of value. `share` is given each step that has several uses."""
        values = dict(zip(PARAMETERS, operands, strict=False))
        values |= {part: constant(number) for part, number in self._numbers.items()}
        for part, step in self._steps.items():
            value = apply(step.row, [values[each] for each in step.operands])
            values[part] = share(value) if self._uses[part] > 1 else value
        return values[self._result]

    def _add(self, node: ast.expr) -> str:
        part = ast.unparse(node)
        self._uses[part] += 1
        if (number := _number(node)) is not None:
            self._numbers[part] = number
        elif part not in PARAMETERS and part not in self._steps:
            row, operands = _call(node)
            self._steps[part] = _Step(row, tuple(map(self._add, operands)))
        return part


def _number(node: ast.expr) -> Number | None:
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.Name(id=name):
            return _NUMBERS.get(name)
        case ast.UnaryOp(op=ast.USub()) if (number := _number(node.operand)) is not None:
            return -number
        case _:
            return None


def _call(node: ast.expr) -> tuple[str, Sequence[ast.expr]]:
    match node:
        case ast.Call(func=ast.Name(id=row), keywords=[]):
            return row, node.args
        case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [node.operand]
        case (
            ast.BinOp(op=op, left=left, right=right)
            | ast.Compare(ops=[op], left=left, comparators=[right])
        ) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case _:
            raise ValueError(f"a formula cannot have `{ast.unparse(node)}`")
