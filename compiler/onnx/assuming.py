"""A builder for graphs whose dimensions' names promise little."""

from collections.abc import Hashable, Mapping
from functools import reduce
from random import Random

import numpy as np
from xdsl.ir import Operation, SSAValue

from fusec.compiler.builder import elementwise, views
from fusec.compiler.builder.core import Builder, Value
from fusec.compiler.onnx.tensors import checked_type
from fusec.dialects import index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import Dim, Index
from fusec.dialects.locations import Origin
from fusec.dialects.memo import remembered
from fusec.dtypes import Array, DType

SMALL = 64
"""The most elements of a tensor that holds a shape, axes or the like."""
_SIZES = (*range(17), 0, 1, 31, 63, 127, 200, 1023, 2**20 + 1)
_LONG = 150
"""Characters of a size, written out."""


class AssumingBuilder(Builder):
    """Where two sizes meet, takes them to be equal, and makes that a requirement.

    A call that breaks a requirement is compiled again with its own sizes, so a wrong assumption
    costs time and never gives a wrong result.
    """

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self.solved: dict[Dim, Index] = {}
        """Named dimensions that have been taken to equal an expression of the others."""
        self.inputs_behind: dict[SSAValue, frozenset[str]] = {}
        """The inputs on whose values a tensor depends."""
        self._small: dict[Hashable, Value] = {}
        self._age: dict[Index, int] = {}

    def input(self, name: str, dtype: DType, shape: index.Shape) -> Value:
        value = super().input(name, dtype, shape)
        self.inputs_behind[value.ssa] = frozenset([name] if 0 not in shape else [])
        for extent in shape:
            self._age.setdefault(extent, len(self._age))
        return value

    def _append(self, operation: Operation) -> None:
        super()._append(operation)
        sets = {self.inputs_behind[operand] for operand in operation.operands} - {frozenset[str]()}
        behind = reduce(frozenset[str].union, sets) if sets else frozenset[str]()
        for result in operation.results:
            self.inputs_behind[result] = frozenset() if 0 in tensor_of(result).shape else behind

    def constant(self, array: Array, name: str = "constant") -> Value:
        """Equal small constants are one value."""
        dtype = checked_type(array.dtype)
        if array.size > SMALL:
            return self._fresh_weight(array, name)
        key = dtype, array.shape, array.tobytes()
        if key not in self._small:
            self._small[key] = (
                elementwise.full(self, array.shape, array.item(), dtype)
                if array.size == 1
                else self._fresh_weight(array, name)
            )
        return self._small[key]

    def sizes(self, elements: Array, dtype: DType = DType.I64) -> Value:
        """A tensor of integers, some of which are expressions of named dimensions."""
        items: tuple[Index, ...] = tuple(elements.flat)
        if all(isinstance(item, int) for item in items):
            return self.constant(np.array(items, dtype.numpy).reshape(elements.shape))
        key = dtype, elements.shape, items
        if key not in self._small:
            parts = [elementwise.as_tensor(self, item, dtype) for item in items]
            joined = parts[0] if len(parts) == 1 else views.stack(parts)
            self._small[key] = views.reshaped(joined, elements.shape)
        return self._small[key]

    def _fresh_weight(self, array: Array, name: str) -> Value:
        key = name
        while key in self.weights:
            key = f"{name}#{len(self.weights)}" if key == name else key + "'"
        return self.weight(key, lambda: array)

    def decide(self, nonnegative: Index) -> bool:
        """Whether `nonnegative >= 0`. An open question is answered as for typical sizes."""
        return self._choose(nonnegative, -1 - nonnegative)

    def minimum(self, left: Index, right: Index) -> Index:
        if self._keeps_open(right - left):
            return super().minimum(left, right)
        return left if self._choose(right - left, left - right) else right

    def maximum(self, left: Index, right: Index) -> Index:
        if self._keeps_open(right - left):
            return super().maximum(left, right)
        return right if self._choose(right - left, left - right) else left

    def _keeps_open(self, gap: Index) -> bool:
        """A clamp repeats its operands, so sizes would double in length from layer to layer.

        One is left out if its sides never seem to cross, or if they are long already.
        """
        if self.proves(gap) or self.proves(-gap):
            return True
        return len(str(gap)) <= _LONG and min(_samples(gap)) < 0 < max(_samples(gap))

    def _choose(self, first: Index, second: Index) -> bool:
        """Requires one of two sizes not to be negative, and tells whether that is the first."""
        if self.proves(first) or self.proves(second):
            return self.proves(first)
        scores = [
            (index.estimate(x) >= 0, sum(n >= 0 for n in _samples(x))) for x in (first, second)
        ]
        assumed = first if scores[0] >= scores[1] else second
        offset = dict(index.terms(assumed)).get((), 0)
        self.require(assumed, f"this plan is only for sizes where {assumed - offset} >= {-offset}")
        return assumed is first

    def require_equal(self, left: Index, right: Index, problem: str) -> None:
        if left != right:
            self._solve(left, right)
            self.require(left - right, problem)
            self.require(right - left, problem)

    def unify(self, left: Index, right: Index, problem: str) -> Index:
        self.require_equal(left, right, problem)
        return min(left, right, key=lambda extent: (not isinstance(extent, int), len(str(extent))))

    def _solve(self, *sides: Index) -> None:
        """Of two names, the one that the inputs declare first stays."""
        left, right = (index.substitute(side, self.solved) for side in sides)
        options = [
            (dim, other)
            for dim, other in ((left, right), (right, left))
            if isinstance(dim, Dim) and dim not in index.symbols(other)
        ]
        if options:
            dim, other = max(options, key=lambda option: self._age[option[0]])
            self.solved = with_solution(self.solved, {dim: other})


@remembered
def _samples(size: Index) -> list[int]:
    """Its values as each named dimension goes through `_SIZES`, in an order of its own."""
    names = sorted(dim.name for dim in index.symbols(size))
    columns = [Random(seed).sample(_SIZES, len(_SIZES)) for seed in range(len(names))]
    rows = zip(*columns, strict=True)
    return [index.evaluate(size, dict(zip(names, row, strict=True))) for row in rows]


def with_solution(solved: Mapping[Dim, Index], more: Mapping[Dim, Index]) -> dict[Dim, Index]:
    return {**{dim: index.substitute(size, more) for dim, size in solved.items()}, **more}
