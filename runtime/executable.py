"""A plan that can be called."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, cast

from numpy import dtype

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import arguments, artifact
from fusec.runtime.arguments import DeviceArray
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import Argument, FusedKernel, GpuCode, Plan, StableHloCode

if TYPE_CHECKING:
    from fusec.runtime.gpu.device import Device
    from fusec.runtime.gpu.stablehlo import XlaDevice

    AnyDevice: TypeAlias = Device | XlaDevice


class TensorSpec(NamedTuple):
    """An input or an output, as a caller sees it."""

    name: str
    dtype: dtype[Any]
    shape: tuple[int | str, ...]


def _specs(arguments: Sequence[Argument]) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(each.name, each.dtype.numpy, each.shape) for each in arguments)


class Interface(NamedTuple):
    name: str
    platform: str
    inputs: Sequence[Argument]
    outputs: Sequence[Argument]

    @staticmethod
    def of(plan: Plan) -> "Interface":
        return Interface(plan.name, plan.platform, plan.inputs, plan.outputs)


class Runner(Protocol):
    """Calls a plan on one kind of device. It pickles."""

    @property
    def plan(self) -> Plan: ...

    def plan_with_weights(self) -> Plan: ...

    def execute(self, values: Sequence[Any]) -> list[Any]: ...

    def execute_into(self, values: Sequence[object], out: Mapping[str, object]) -> list[Any]: ...

    def gpu(self) -> "Device | None": ...

    def to_device(self, dense: Array) -> DeviceArray: ...

    def synchronize(self) -> None: ...


def runner_for(plan: Plan, threads: int | None, device: "AnyDevice | None") -> Runner:
    """Each is imported when needed. The device is one of the plan's platform."""
    if isinstance(plan.code, GpuCode):
        from fusec.runtime.gpu.runner import GpuRunner

        return GpuRunner(plan, cast("Device | None", device))
    if isinstance(plan.code, StableHloCode):
        from fusec.runtime.pjrt.runner import XlaRunner

        return XlaRunner(plan, cast("XlaDevice | None", device))

    from fusec.runtime.cpu.runner import CpuRunner

    return CpuRunner(plan, threads)


class Executable:
    """A compiled graph. Get one from `fusec.compile` or `fusec.load`; threads may share it."""

    def __init__(
        self, plan: Plan, threads: int | None = None, device: "AnyDevice | None" = None
    ) -> None:
        self._attach(runner_for(plan, threads, device), Interface.of(plan))

    @classmethod
    def around(cls, runner: Runner, interface: Interface) -> Self:
        """For a runner that may have no plan until its first call."""
        self = cls.__new__(cls)
        self._attach(runner, interface)
        return self

    def _attach(self, runner: Runner, interface: Interface) -> None:
        self._runner, self._interface = runner, interface
        self._input_names = [argument.name for argument in interface.inputs]
        self._output_names = [argument.name for argument in interface.outputs]

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return _specs(self._interface.inputs)

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return _specs(self._interface.outputs)

    @property
    def kernels(self) -> tuple[FusedKernel, ...]:
        """In launch order."""
        return self._runner.plan.kernels

    @property
    def operations(self) -> tuple[FusedOperation, ...]:
        """What runs each of `kernels`."""
        return self._runner.plan.operations

    def __call__(self, /, *positional: object, **named: object) -> Any:
        """Take inputs by position or by name, and return the output, or a tuple of several."""
        values = positional
        if named or len(positional) != len(self._input_names):
            values = arguments.in_order(self._input_names, positional, named)
        outputs = self._runner.execute(values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, inputs: Mapping[str, object], out: Mapping[str, object] | None = None
    ) -> dict[str, Any]:
        """Return the outputs by name. Those that `out` names are written into its arrays."""
        values = arguments.in_order(self._input_names, (), inputs)
        if out is None:
            outputs = self._runner.execute(values)
        else:
            outputs = self._runner.execute_into(
                values, arguments.by_name("output", self._output_names, out)
            )
        return {name: outputs[position] for position, name in enumerate(self._output_names)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.fgx` file, which `fusec.load` opens."""
        artifact.write(self._runner.plan_with_weights(), path)

    def to_device(self, tensor: object) -> DeviceArray:
        """Copy a tensor to the device. A call that is given one leaves its outputs there."""
        if (device := self._runner.gpu()) and device.exchange:
            from fusec.runtime.gpu.loans import Loans

            with Loans(device) as loans:
                if copied := loans.copy(tensor, "the tensor"):
                    return copied
        array = arguments.as_array(tensor, "the tensor")
        if (element := arguments.element_type(array)) is None:
            raise FusecError(f"tensors of type {array.dtype} are not supported")
        return self._runner.to_device(arguments.as_dense(array, element, "the tensor"))

    def synchronize(self) -> None:
        """Wait for earlier calls. On the CPU, a call has finished when it returns."""
        self._runner.synchronize()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self).around, (self._runner, self._interface)

    def __copy__(self) -> Self:
        """It never changes, so it is its own copy, as a function is."""
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __repr__(self) -> str:
        name, platform, *sides = self._interface
        inputs, outputs = (", ".join(map(str, side)) for side in sides)
        return f"<Executable {name}({inputs}) -> ({outputs}) for {platform}>"


def plan_of(executable: object) -> Plan:
    if not isinstance(executable, Executable):
        raise FusecError(f"expected an executable, not {type(executable).__name__}")
    return executable._runner.plan_with_weights()  # pyright: ignore[reportPrivateUsage]
