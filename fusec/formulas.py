"""Index expressions as the straight-line programs that the runtime evaluates."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from fusec.dialects import index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import RequireOp
from fusec.dialects.index import Dim, Index
from fusec.runtime.plan import Argument, Formula, Requirement, Size

_OPERATORS: dict[str, Literal["div", "mod", "min", "max"]] = {
    "floordiv": "div",
    "mod": "mod",
    "minimum": "min",
    "maximum": "max",
}


def dims_of(model: FuncOp) -> tuple[str, ...]:
    extents = (extent for argument in model.args for extent in tensor_of(argument).shape)
    return tuple(dict.fromkeys(extent.name for extent in extents if isinstance(extent, Dim)))


class Formulas:
    """Index expressions as one straight-line program."""

    def __init__(self, dims: tuple[str, ...]) -> None:
        self.dims = dims
        self.steps: dict[Formula, Size] = {}
        self._known: dict[Index, Size] = {}

    def step(self, formula: Formula) -> Size:
        return self.steps.setdefault(formula, len(self.steps))

    def of(self, expression: Index) -> Size:
        if expression not in self._known:
            self._known[expression] = self._spelled_out(expression)
        return self._known[expression]

    def _spelled_out(self, expression: Index) -> Size:
        if isinstance(expression, int):
            return self.step(("const", expression, 0))
        if isinstance(expression, Dim):
            return self.step(("dim", self.dims.index(expression.name), 0))
        if isinstance(expression, index.Binary):
            left, right = map(self.of, expression.operands)
            return self.step((_OPERATORS[expression.op], left, right))
        products = (
            reduce(lambda a, b: self.step(("mul", a, b)), map(self.of, (scale, *atoms)))
            for atoms, scale in index.terms(expression)
        )
        return reduce(lambda a, b: self.step(("add", a, b)), products)

    def largest(self, sizes: list[Size]) -> Size:
        """In one order and without repeats, so that equal layers share their formulas."""
        distinct = sorted(set(sizes)) or [self.of(0)]
        return reduce(lambda a, b: self.step(("max", a, b)), distinct)

    def argument(self, name: str, value: SSAValue) -> Argument:
        tensor = tensor_of(value)
        shape = tuple(n if isinstance(n, int) else str(n) for n in tensor.memory_shape)
        return Argument(name, tensor.dtype, shape, tuple(map(self.of, tensor.memory_shape)))

    def requirements(self, ops: Sequence[Operation]) -> tuple[Requirement, ...]:
        return tuple(
            Requirement(self.of(op.nonnegative.data), op.message.data)
            for op in ops
            if isinstance(op, RequireOp)
        )
