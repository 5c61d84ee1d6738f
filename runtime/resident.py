"""Checks the arguments of a call on a device, where each may be there or on the host."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import arguments
from fusec.runtime.arguments import DeviceArray
from fusec.runtime.plan import Argument, Plan


class ResidentArray(DeviceArray):
    """A tensor in memory that the host cannot address."""

    @abstractmethod
    def is_on(self, device: object) -> bool: ...

    @abstractmethod
    def overlaps(self, other: object) -> bool: ...

    @classmethod
    def as_input(cls, argument: Argument, value: object, device: object) -> Self | Array:
        """An array of another device comes by way of the host."""
        if not (isinstance(value, cls) and value.is_on(device)):
            return arguments.as_input(argument, value)
        if value.dtype != argument.dtype.numpy:
            raise arguments.wrong_type(argument, value.dtype)
        return value

    @classmethod
    def as_outputs(
        cls,
        plan: Plan,
        inputs: Sequence[Self | Array],
        shapes: Sequence[tuple[int, ...]],
        out: Mapping[str, object],
        device: object,
    ) -> dict[str, Self | Array]:
        """The caller's buffers, once each has its output's shape and overlaps nothing."""
        in_use = {f"input '{a.name}'": each for a, each in zip(plan.inputs, inputs, strict=True)}
        targets: dict[str, Self | Array] = {}
        for argument, shape in zip(plan.outputs, shapes, strict=True):
            if argument.name not in out:
                continue
            role, value = f"out['{argument.name}']", out[argument.name]
            if isinstance(value, cls) and value.is_on(device):
                arguments.check_output_type(argument, shape, value)
                for other_role, other in in_use.items():
                    if value.overlaps(other):
                        raise FusecError(f"{role} overlaps {other_role}")
            else:
                on_host = {n: x for n, x in in_use.items() if not isinstance(x, ResidentArray)}
                value = arguments.as_output(argument, shape, value, on_host)
            in_use[role] = targets[argument.name] = value
        return targets
