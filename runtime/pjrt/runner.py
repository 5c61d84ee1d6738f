"""Calls a StableHLO plan, with tensors that are on its device or on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from threading import Lock
from typing import Any

from fusec.dtypes import Array
from fusec.runtime import arguments, artifact, memory
from fusec.runtime.arguments import DeviceArray
from fusec.runtime.gpu.device import Handle
from fusec.runtime.gpu.discovery import refuse_after_fork
from fusec.runtime.gpu.stablehlo import XlaDevice, find_device
from fusec.runtime.pjrt.arrays import XlaArray
from fusec.runtime.pjrt.program import Program
from fusec.runtime.plan import Argument, Plan


class XlaRunner:
    """It opens jax at first use, so any plan can be read and saved without it."""

    def __init__(self, plan: Plan, device: XlaDevice | None) -> None:
        self.plan = replace(plan, weights=memory.resident(plan.weights))
        self._device, self._lock = device, Lock()
        self._program: Program | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return XlaRunner, (artifact.Pickled(self.plan), None)

    def _load(self) -> Program:
        refuse_after_fork()
        with self._lock:
            if self._program is None:
                self._program = Program(self.plan, self._device or find_device())
            return self._program

    def plan_with_weights(self) -> Plan:
        return self.plan

    def gpu(self) -> None:
        """XLA's devices are not driven as the GPU targets' are."""

    def to_device(self, dense: Array) -> DeviceArray:
        return XlaArray.copy_of(self._load().device, dense)

    def synchronize(self) -> None:
        self._load().device.synchronize()

    def execute(self, values: Sequence[object]) -> list[Any]:
        return self.execute_into(values, {})

    def execute_into(self, values: Sequence[object], out: Mapping[str, object]) -> list[Any]:
        program, plan = self._load(), self.plan
        device = program.device
        given = [
            XlaArray.as_input(argument, value, device)
            for argument, value in zip(plan.inputs, values, strict=True)
        ]
        call = program.call_for(*(each.shape for each in given))
        shapes = [form.shape for form in call.outputs]
        targets = XlaArray.as_outputs(plan, given, shapes, out, device)
        stays = any(isinstance(value, DeviceArray) for value in values)
        returns_early = stays or any(isinstance(x, XlaArray) for x in targets.values())

        def on_device(argument: Argument, tensor: XlaArray | Array) -> Handle:
            if isinstance(tensor, XlaArray):
                return tensor.buffer
            dense = arguments.as_dense(tensor, argument.dtype, f"input '{argument.name}'")
            # Once the call has returned, the caller may change what XLA has yet to read.
            return XlaArray.copy_of(device, dense).buffer if returns_early else device.upload(dense)

        inputs = [on_device(*each) for each in zip(plan.inputs, given, strict=True)]
        buffers = program.run(call, inputs)
        if returns_early:
            device.watch(buffers[0])
        results: list[object] = []
        for argument, buffer in zip(plan.outputs, buffers, strict=True):
            if (target := targets.get(argument.name)) is None:
                array = XlaArray(device, buffer)
                results.append(array if stays else array.numpy())
                continue
            if isinstance(target, XlaArray):
                target.buffer = buffer
            else:
                target[...] = device.view(buffer)
            results.append(out[argument.name])
        return results
