"""Which dimensions and inputs of an ONNX model a call needs fixed at compile time."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from fusec.compiler.weights import open_weights
from fusec.dtypes import Array, DType
from fusec.errors import FusecError
from fusec.options import Options
from fusec.runtime import arguments
from fusec.runtime.arguments import DeviceArray
from fusec.runtime.plan import ANY_RANK, Argument, describe_shape
from fusec.runtime.sizes import Shape, SizeError

if TYPE_CHECKING:
    from fusec.compiler import onnx

T = TypeVar("T")

MOST_ELEMENTS = 1024
"""Of an input whose value a variant is compiled for."""


class Port(NamedTuple):
    """An input or an output, as the model declares it."""

    name: str
    dtype: DType
    shape: Sequence[int | str] | None

    def as_argument(self, dims: Mapping[str, int]) -> Argument:
        shape = ANY_RANK if self.shape is None else self.shape
        extents = tuple(dims.get(x, x) if isinstance(x, str) else x for x in shape)
        return Argument(self.name, self.dtype, extents, sizes=())


class Signature(NamedTuple):
    """All that an executable needs of its model, until it has to compile."""

    label: str
    name: str
    inputs: list[Port]
    outputs: list[Port] | None
    """None unless each has a type."""

    @staticmethod
    def of(model: "onnx.Model") -> "Signature":
        inputs = [Port(x.name, x.dtype, x.shape) for x in model.inputs.values()]
        try:
            outputs = [Port(x.name, x.dtype, x.shape) for x in model.outputs.values()]
        except FusecError:
            outputs = None
        return Signature(model.label, model.name, inputs, outputs)

    @staticmethod
    def from_json(data: Any) -> "Signature":
        def ports(rows: Iterable[Any]) -> list[Port]:
            return [Port(name, DType(dtype), shape) for name, dtype, shape in rows]

        label, name, inputs, outputs = data
        return Signature(label, name, ports(inputs), outputs and ports(outputs))


class Need(NamedTuple):
    """What a compilation gives instead of a plan, if that depends on more than is fixed."""

    message: str
    values: list[str]
    """The inputs whose values it needs."""
    dims: list[str]


def decided(result: T | Need) -> T:
    if isinstance(result, Need):
        raise FusecError(result.message)
    return result


class Fixed(NamedTuple):
    """What a call settles of a model, under the names that `onnx.Model` has for it."""

    shapes: Mapping[str, tuple[int | None, ...]]
    values: Mapping[str, Array]

    def key(self) -> Hashable:
        values = tuple((name, x.tobytes()) for name, x in self.values.items())
        return tuple(self.shapes.items()), values


class Variants:
    """Finds the model as a call needs it: with some of its dimensions and inputs fixed.

    A general plan assumes that sizes which meet are equal. An extent of 0 or 1 is the usual
    exception, so those are fixed first, and the other dimensions stay named if they can.
    """

    def __init__(self, signature: Signature, options: Options) -> None:
        constants = open_weights(options.weights or {}).names
        self._declared = [each for each in signature.inputs if each.name not in constants]
        self.inputs = tuple(x.as_argument(options.dims or {}) for x in self._declared)

    def _shapes(self, values: Sequence[object]) -> list[Shape]:
        """Of a call's inputs, once they are known to fit what the model declares."""
        shapes: list[Shape] = []
        for argument, value in zip(self.inputs, values, strict=True):
            array = value if isinstance(value, DeviceArray) else arguments.as_input(argument, value)
            pairs = zip(argument.shape, array.shape, strict=False)
            fits = all(isinstance(extent, str) or extent == actual for extent, actual in pairs)
            if argument.shape != ANY_RANK and not (
                fits and len(argument.shape) == len(array.shape)
            ):
                raise FusecError(
                    f"input '{argument.name}' has shape {describe_shape(array.shape)}, "
                    f"but must have {describe_shape(argument.shape)}"
                )
            shapes.append(array.shape)
        return shapes

    def search(self, values: Sequence[object], attempt: Callable[[Fixed], T | Need]) -> T:
        """`attempt` compiles a variant, and tries it on the call."""
        shapes = self._shapes(values)
        dims: frozenset[str] = frozenset()
        inputs: frozenset[str] = frozenset()
        extents = [
            (name, extent)
            for declared, shape in zip(self._declared, shapes, strict=True)
            for name, extent in zip(declared.shape or (), shape, strict=False)
            if isinstance(name, str)
        ]
        while True:
            try:
                result = attempt(self._fixed(values, shapes, dims, inputs))
            except SizeError:
                left = [(name, extent) for name, extent in extents if name not in dims]
                if not left:
                    raise
                sizes = dict(left)
                odd = {name for name, extent in left if extent <= 1 or extent != sizes[name]}
                dims |= odd or sizes.keys()
            else:
                if not isinstance(result, Need):
                    return result
                if dims.issuperset(result.dims) and inputs.issuperset(result.values):
                    raise FusecError(result.message)
                dims, inputs = dims.union(result.dims), inputs.union(result.values)

    def _fixed(
        self,
        values: Sequence[object],
        shapes: Sequence[Shape],
        dims: frozenset[str],
        inputs: frozenset[str],
    ) -> Fixed:
        extents: dict[str, tuple[int | None, ...]] = {}
        arrays: dict[str, Array] = {}
        for argument, declared, value, shape in zip(
            self.inputs, self._declared, values, shapes, strict=True
        ):
            if declared.shape is None or declared.name in inputs:
                extents[declared.name] = shape
            elif not dims.isdisjoint(declared.shape):
                pairs = zip(declared.shape, shape, strict=True)
                extents[declared.name] = tuple(n if name in dims else None for name, n in pairs)
            if declared.name in inputs:
                arrays[declared.name] = _setting(argument, value)
        return Fixed(extents, arrays)


def _setting(argument: Argument, value: object) -> Array:
    array = arguments.as_input(argument, value)
    if array.size > MOST_ELEMENTS:
        raise FusecError(
            f"a shape depends on the value of input '{argument.name}', "
            f"whose {array.size} elements are past the limit of {MOST_ELEMENTS}"
        )
    return np.array(array, argument.dtype.numpy, order="C")
