"""What the nodes of one import share, and how they ask for values at compile time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fusec.compiler.builder.core import Value
from fusec.compiler.fg.library import Library
from fusec.compiler.fg.syntax import Source
from fusec.compiler.onnx.assuming import SMALL, AssumingBuilder
from fusec.compiler.onnx.errors import DependsOnData, Undecided
from fusec.compiler.onnx.folding import Folder
from fusec.compiler.onnx.model import Model
from fusec.compiler.onnx.signature import Declared
from fusec.compiler.onnx.symbolic import Opaque, Ratio, opaque
from fusec.compiler.onnx.tensors import checked_type
from fusec.dialects.locations import Origin
from fusec.dtypes import Array, DType


@dataclass(eq=False)
class Known:
    """A tensor that is known at compile time. It enters the graph if an operation reads it."""

    elements: Array
    """Numbers, or objects if some are expressions of named dimensions."""
    name: str = "constant"
    integers: DType = DType.I64
    """The type of expressions."""
    value: Value | None = None

    @property
    def dtype(self) -> DType:
        return self.integers if self.is_symbolic else checked_type(self.elements.dtype)

    @property
    def is_symbolic(self) -> bool:
        """ONNX's strings are arrays of objects too."""
        return self.elements.dtype == object and not all(
            isinstance(each, str | bytes) for each in self.elements.flat
        )


class Context:
    def __init__(self, model: Model, formulas: Source, inputs: Mapping[str, Declared]) -> None:
        self.model = model
        self.builder = AssumingBuilder(Origin(model.name, "", 0, 0))
        self.library = Library(self.builder, formulas)
        self._inputs = inputs
        self._cautious = Folder(self.builder, assume=False)
        self._bold = Folder(self.builder, assume=True)

    def tensor(self, item: Value | Known) -> Value:
        if isinstance(item, Value):
            return item
        if item.value is None:
            item.value = (
                self.builder.sizes(item.elements, item.integers)
                if item.is_symbolic
                else self.builder.constant(item.elements, item.name)
            )
        return item.value

    def varies(self, item: object) -> bool:
        """Whether it is a tensor that depends on the value of an input."""
        return isinstance(item, Value) and bool(self.builder.inputs_behind[item.ssa])

    def peek(self, item: Value | Known) -> Array | None:
        """The elements of a small tensor, if they are known without any assumption."""
        if isinstance(item, Known):
            return item.elements
        size = item.tensor.size
        if self.varies(item) or not isinstance(size, int) or size > SMALL:
            return None
        return _clear(self._cautious.elements(item.ssa))

    def demand(self, item: Value | Known, role: str, *, numbers: bool) -> Array:
        """The elements of a tensor that decides a shape. `numbers` rules out expressions."""
        if isinstance(item, Known):
            _ = item.dtype
        elif inputs := self.builder.inputs_behind[item.ssa]:
            if data := [name for name in sorted(inputs) if not _is_setting(self._inputs[name])]:
                raise DependsOnData(f"its {role} depends on the data of input '{data[0]}'")
            raise Undecided(values=inputs)
        elements = self.peek(item)
        if elements is None:
            assert isinstance(item, Value)
            found = self._bold.elements(item.ssa)
            if (elements := _clear(found)) is None:
                stuck = found if isinstance(found, Opaque) else opaque(found.flat)
                raise Undecided(dims=stuck.dims)
        if numbers and elements.dtype == object:
            raise Undecided(dims=opaque(elements.flat).dims)
        return elements


def _clear(found: Array | Opaque) -> Array | None:
    """The array, if its elements are numbers and expressions alone."""
    if isinstance(found, Opaque):
        return None
    if found.dtype != object:
        return found
    items = [x.top if isinstance(x, Ratio) and x.bottom == 1 else x for x in found.flat]
    if any(isinstance(each, Opaque | Ratio) for each in items):
        return None
    return np.array(items, object).reshape(found.shape)


def _is_setting(declared: Declared) -> bool:
    """Whether an input looks like a shape, a length or a flag, which few calls will change."""
    shape = declared.shape or ()
    static = [extent for extent in shape if isinstance(extent, int)]
    small = len(static) == len(shape) and math.prod(static) <= SMALL
    return (small and len(shape) <= 1) if declared.dtype.is_float else (small or len(shape) <= 1)
