"""A plan that can be called."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from numpy import dtype, ndarray

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import arguments, artifact, memory
from fusec.runtime.arguments import DeviceArray, is_dense
from fusec.runtime.cpu.program import Call, Program
from fusec.runtime.host import default_threads
from fusec.runtime.plan import Argument, FusedKernel, Plan
from fusec.runtime.sizes import Shape, sizes_for

_CACHED_SHAPES = 256


class TensorSpec(NamedTuple):
    """An input or an output, as a caller sees it."""

    name: str
    dtype: dtype[Any]
    shape: tuple[int | str, ...]


def _specs(arguments: Sequence[Argument]) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(each.name, each.dtype.numpy, each.shape) for each in arguments)


def _calls_by_shape(plan: Plan, threads: int) -> Callable[..., Call]:
    """Code is loaded by the first call, so a plan for another chip can still be read and saved."""
    program = cache(lambda: Program(plan, threads))

    @lru_cache(_CACHED_SHAPES)
    def call_for(*shapes: Shape) -> Call:
        return Call(program(), sizes_for(plan, shapes))

    return call_for


class Executable:
    """A compiled graph. Get one from `fusec.compile` or `fusec.load`; threads may share it."""

    def __init__(self, plan: Plan, threads: int | None = None) -> None:
        self._plan = replace(plan, weights=memory.resident(plan.weights))
        self._threads = threads or default_threads()
        self._input_names = [argument.name for argument in plan.inputs]
        self._output_names = [argument.name for argument in plan.outputs]
        self._input_types = [argument.dtype.numpy for argument in plan.inputs]
        self._call_for = _calls_by_shape(self._plan, self._threads)

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return _specs(self._plan.inputs)

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return _specs(self._plan.outputs)

    @property
    def kernels(self) -> tuple[FusedKernel, ...]:
        """In launch order."""
        return self._plan.kernels

    def __call__(self, /, *positional: object, **named: object) -> Any:
        """Take inputs by position or by name, and return the output, or a tuple of several."""
        values = positional
        if named or len(positional) != len(self._input_types):
            values = arguments.in_order(self._input_names, positional, named)
        outputs = self._execute(values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, inputs: Mapping[str, object], out: Mapping[str, object] | None = None
    ) -> dict[str, Any]:
        """Return the outputs by name. Those that `out` names are written into its arrays."""
        values = arguments.in_order(self._input_names, (), inputs)
        if out is None:
            outputs = self._execute(values)
        else:
            outputs = self._execute_any(
                values, arguments.by_name("output", self._output_names, out)
            )
        return {name: outputs[position] for position, name in enumerate(self._output_names)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.fgx` file, which `fusec.load` opens."""
        artifact.write(self._plan, path)

    def to_device(self, tensor: object) -> DeviceArray:
        """Copy a tensor to the device. A call that is given one leaves its outputs there."""
        array = arguments.as_array(tensor, "the tensor")
        if (element := arguments.element_type(array)) is None:
            raise FusecError(f"tensors of type {array.dtype} are not supported")
        return DeviceArray(arguments.dense_copy(array, element, "the tensor"))

    def synchronize(self) -> None:
        """Wait for earlier calls. On the CPU, a call has finished when it returns."""

    def __repr__(self) -> str:
        plan = self._plan
        inputs, outputs = (", ".join(map(str, side)) for side in (plan.inputs, plan.outputs))
        return f"<Executable {plan.name}({inputs}) -> ({outputs}) for {plan.platform}>"

    def _execute(self, values: Sequence[Any]) -> list[Any]:
        """The usual call, of dense arrays. It is lean because small graphs take less than it."""
        shapes: list[Shape] = []
        for position, value in enumerate(values):
            if type(value) is not ndarray or not is_dense(value, self._input_types[position]):
                return self._execute_any(values, {})
            shapes.append(value.shape)
        call = self._call_for(*shapes)
        outputs = [allocate() for allocate in call.allocators]
        call.run(values, outputs)
        return outputs

    def _execute_any(self, values: Sequence[object], out: Mapping[str, object]) -> list[Any]:
        in_use = {
            f"input '{argument.name}'": arguments.as_input(argument, value)
            for argument, value in zip(self._plan.inputs, values, strict=True)
        }
        call = self._call_for(*(view.shape for view in in_use.values()))
        inputs = [
            view
            if is_dense(view, argument.dtype.numpy)
            else arguments.dense_copy(view, argument.dtype, role)
            for argument, (role, view) in zip(self._plan.inputs, in_use.items(), strict=True)
        ]
        on_device = any(isinstance(value, DeviceArray) for value in values)
        outputs: list[Array] = []
        results: list[object] = []
        for argument, shape, allocate in zip(
            self._plan.outputs, call.output_shapes, call.allocators, strict=True
        ):
            if argument.name in out:
                result = out[argument.name]
                array = arguments.as_output(argument, shape, result, in_use)
                in_use[f"out['{argument.name}']"] = array
            else:
                array = allocate()
                result = DeviceArray(array) if on_device else array
            outputs.append(array)
            results.append(result)
        call.run(inputs, outputs)
        return results
