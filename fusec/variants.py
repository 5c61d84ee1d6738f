"""Which dimensions and inputs of an ONNX model a call needs fixed at compile time."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fusec import pipeline
from fusec.compiler import onnx
from fusec.compiler.onnx.signature import Declared
from fusec.compiler.weights import open_weights
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import arguments
from fusec.runtime.arguments import DeviceArray
from fusec.runtime.plan import ANY_RANK, Argument, describe_shape
from fusec.runtime.sizes import Shape, SizeError

T = TypeVar("T")

MOST_ELEMENTS = 1024
"""Of an input whose value a variant is compiled for."""


def as_argument(declared: Declared, dims: Mapping[str, int]) -> Argument:
    shape = ANY_RANK if declared.shape is None else declared.shape
    extents = tuple(dims.get(x, x) if isinstance(x, str) else x for x in shape)
    return Argument(declared.name, declared.dtype, extents, sizes=())


class Variants:
    """Finds the model as a call needs it: with some of its dimensions and inputs fixed.

    A general plan assumes that sizes which meet are equal. An extent of 0 or 1 is the usual
    exception, so those are fixed first, and the other dimensions stay named if they can.
    """

    def __init__(self, model: onnx.Model, options: pipeline.Options) -> None:
        self._model = model
        constants = open_weights(options.weights or {}).names
        self._declared = [each for name, each in model.inputs.items() if name not in constants]
        self.inputs = tuple(as_argument(x, options.dims or {}) for x in self._declared)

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

    def search(self, values: Sequence[object], attempt: Callable[[Hashable, onnx.Model], T]) -> T:
        """`attempt` compiles a variant, which the key identifies, and tries it on the call."""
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
                return attempt(*self._fixed(values, shapes, dims, inputs))
            except onnx.Undecided as need:
                if need.dims <= dims and need.values <= inputs:
                    raise FusecError(str(need)) from None
                dims, inputs = dims | need.dims, inputs | need.values
            except SizeError:
                left = [(name, extent) for name, extent in extents if name not in dims]
                if not left:
                    raise
                sizes = dict(left)
                odd = {name for name, extent in left if extent <= 1 or extent != sizes[name]}
                dims |= odd or sizes.keys()

    def _fixed(
        self,
        values: Sequence[object],
        shapes: Sequence[Shape],
        dims: frozenset[str],
        inputs: frozenset[str],
    ) -> tuple[Hashable, onnx.Model]:
        extents: dict[str, tuple[int | None, ...]] = {}
        arrays: dict[str, Array] = {}
        for argument, declared, value, shape in zip(
            self.inputs, self._declared, values, shapes, strict=True
        ):
            if declared.shape is None or declared.name in inputs:
                extents[declared.name] = shape
            elif not dims.isdisjoint(declared.dims):
                pairs = zip(declared.shape, shape, strict=True)
                extents[declared.name] = tuple(n if name in dims else None for name, n in pairs)
            if declared.name in inputs:
                arrays[declared.name] = _setting(argument, value)
        key = tuple(extents.items()), tuple((name, x.tobytes()) for name, x in arrays.items())
        return key, replace(self._model, shapes=extents, values=arrays)


def _setting(argument: Argument, value: object) -> Array:
    array = arguments.as_input(argument, value)
    if array.size > MOST_ELEMENTS:
        raise FusecError(
            f"a shape depends on the value of input '{argument.name}', "
            f"whose {array.size} elements are past the limit of {MOST_ELEMENTS}"
        )
    return np.array(array, argument.dtype.numpy, order="C")
