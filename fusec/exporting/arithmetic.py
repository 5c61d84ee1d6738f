"""Every number that a call needs, as one straight-line program for arithmetic.ll."""

from collections.abc import Iterable
from enum import IntEnum
from functools import reduce
from typing import TypeAlias

from fusec.errors import FusecError
from fusec.exporting.problems import Problem, Status, literal
from fusec.runtime.plan import Argument, Plan, Size

Value: TypeAlias = int
"""The position of a step."""


class Kind(IntEnum):
    """A plan's kinds of formula, and two more. In the order of arithmetic.ll."""

    CONST = 0
    DIM = 1
    THREADS = 2
    REQUIRE = 3
    ADD = 4
    MUL = 5
    DIV = 6
    MOD = 7
    MIN = 8
    MAX = 9


class Arithmetic:
    """Starts as the plan's formulas and requirements, and makes the checks of `runtime.sizes`."""

    def __init__(self, plan: Plan) -> None:
        self.steps: dict[tuple[Kind, int, int], Value] = {}
        self.refusals: dict[Problem, int] = {}
        """Their formats take the dimensions."""
        bindings = ", ".join(f"{literal(name)}=%lld" for name in plan.dims)
        call = f"'{literal(plan.name)}'" + (f" with {bindings}" if plan.dims else "")
        self.overflow = Problem(Status.SIZE, f"{call} has a size that does not fit in 64 bits")
        self._negative = Problem(Status.SIZE, f"{call} has a negative size")

        self.dims = [self._nonnegative(self.step(Kind.DIM, i)) for i in range(len(plan.dims))]
        self._formulas: list[Value] = []
        for kind, a, b in plan.formulas:
            if kind not in ("const", "dim"):
                a, b = self._formulas[a], self._formulas[b]
            elif not -(2**63) <= a < 2**63:
                raise FusecError(f"'{plan.name}' has a size that does not fit in 64 bits")
            self._formulas.append(self.step(Kind[kind.upper()], a, b))
        for each in plan.requirements:
            problem = Problem(Status.REQUIREMENT, f"{literal(each.message)} (in {call})")
            self._require(self._formulas[each.nonnegative], problem)

    def step(self, kind: Kind, a: int = 0, b: int = 0) -> Value:
        return self.steps.setdefault((kind, a, b), len(self.steps))

    def const(self, number: int) -> Value:
        return self.step(Kind.CONST, number)

    def size(self, size: Size) -> Value:
        return self._nonnegative(self._formulas[size])

    def largest(self, sizes: Iterable[Size]) -> Value:
        return self._fold(Kind.MAX, map(self.size, sorted(set(sizes))), 0)

    def round_up(self, value: Value, multiple: int) -> Value:
        beyond = self.step(Kind.ADD, value, self.const(multiple - 1))
        whole = self.step(Kind.DIV, beyond, self.const(multiple))
        return self.step(Kind.MUL, whole, self.const(multiple))

    def elements(self, argument: Argument) -> Value:
        return self._fold(Kind.MUL, map(self.size, argument.sizes), 1)

    def bytes(self, argument: Argument) -> Value:
        # Even an empty tensor has strides, and they must fit.
        strides = (self.step(Kind.MAX, self.size(x), self.const(1)) for x in argument.sizes)
        self._fold(Kind.MUL, strides, argument.dtype.bytes)
        return self.step(Kind.MUL, self.elements(argument), self.const(argument.dtype.bytes))

    def _fold(self, kind: Kind, values: Iterable[Value], first: int) -> Value:
        return reduce(lambda a, b: self.step(kind, a, b), values, self.const(first))

    def _nonnegative(self, value: Value) -> Value:
        self._require(value, self._negative)
        return value

    def _require(self, value: Value, problem: Problem) -> None:
        self.step(Kind.REQUIRE, value, self.refusals.setdefault(problem, len(self.refusals)))
