"""From the shapes of a call's inputs to all of its sizes, quickly enough to do for every call."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fusec.errors import FusecError
from fusec.runtime.plan import Argument, Plan
from fusec.runtime.sizes import Shape, Sizes, sizes_for


class Form(NamedTuple):
    """What a call knows of an input or an output before it has the data."""

    shape: Shape
    dtype: np.dtype[Any]
    bytes: int


class Forms:
    """A decoder has dozens of caches of one form, which is worked out once for all of them."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        distinct = {(each.dtype, each.sizes): each for each in arguments}
        numbers = {key: number for number, key in enumerate(distinct)}
        self._distinct = list(distinct.values())
        self._numbers = [numbers[each.dtype, each.sizes] for each in arguments]

    def at(self, sizes: Sizes) -> list[Form]:
        forms = [
            Form(shape := sizes.shape(each), each.dtype.numpy, prod(shape) * each.dtype.bytes)
            for each in self._distinct
        ]
        return [forms[number] for number in self._numbers]


class Signature:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.inputs, self.outputs = Forms(plan.inputs), Forms(plan.outputs)
        self._places = {
            name: (position, axis)
            for position, argument in enumerate(plan.inputs)
            for axis, name in enumerate(argument.shape)
            if isinstance(name, str) and name in plan.dims
        }

    def sizes_for(self, shapes: Sequence[Shape]) -> Sizes:
        """Reads each dimension in one place. Only bad shapes take the long way, to be explained."""
        with suppress(IndexError, FusecError):
            dims = {name: shapes[position][axis] for name, (position, axis) in self._places.items()}
            sizes = Sizes(self._plan, dims)
            if [form.shape for form in self.inputs.at(sizes)] == list(shapes):
                return sizes
        return sizes_for(self._plan, shapes)
