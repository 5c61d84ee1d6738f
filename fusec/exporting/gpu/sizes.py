"""The straight-line program from which a host works out every size."""

from collections.abc import Iterable, Sequence
from functools import reduce

from fusec.runtime.plan import Formula, Size
from fusec.runtime.sizes import OPERATORS

Step = tuple[str, int] | tuple[str, int, int]


class Program:
    """Of a plan's formulas it keeps those that are asked for, so its positions are its own."""

    def __init__(self, formulas: Sequence[Formula]) -> None:
        self._formulas = formulas
        self._positions: dict[Step, int] = {}
        self._copies: dict[Size, int] = {}
        self.steps: list[Step] = []

    def of(self, size: Size) -> int:
        """A deep model's chains are too long for recursion."""
        needed, pending = set[Size](), [size]
        while pending:
            if (each := pending.pop()) not in self._copies and each not in needed:
                needed.add(each)
                kind, *operands = self._formulas[each]
                pending += () if kind in ("const", "dim") else operands
        for each in sorted(needed):
            kind, a, b = self._formulas[each]
            is_leaf = kind in ("const", "dim")
            step = (kind, a) if is_leaf else (kind, self._copies[a], self._copies[b])
            self._copies[each] = self._add(step)
        return self._copies[size]

    def constant(self, number: int) -> int:
        return self._add(("const", number))

    def dim(self, position: int) -> int:
        return self._add(("dim", position))

    def apply(self, kind: str, a: int, b: int) -> int:
        match self.steps[a], self.steps[b]:
            case ("const", left), ("const", right):
                return self.constant(OPERATORS[kind](left, right))
            case _:
                return self._add((kind, a, b))

    def product(self, factors: Iterable[int]) -> int:
        return reduce(lambda a, b: self.apply("mul", a, b), factors)

    def largest(self, sizes: Iterable[int], least: int) -> int:
        distinct = dict.fromkeys(sizes)
        return reduce(lambda a, b: self.apply("max", a, b), distinct, self.constant(least))

    def rounded_up(self, size: int, multiple: int) -> int:
        past = self.apply("add", size, self.constant(multiple - 1))
        unit = self.constant(multiple)
        return self.apply("mul", self.apply("div", past, unit), unit)

    def margin(self, size: int, limit: int) -> int:
        """It is negative where `size` is past the limit."""
        return self.apply("add", self.constant(limit), self.apply("mul", size, self.constant(-1)))

    def _add(self, step: Step) -> int:
        if step not in self._positions:
            self._positions[step] = len(self.steps)
            self.steps.append(step)
        return self._positions[step]
