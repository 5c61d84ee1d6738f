"""Calls a plan on a GPU, with tensors that are there or on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from threading import Lock
from typing import Any

from fusec.dtypes import Array
from fusec.runtime import arguments, artifact, memory
from fusec.runtime.arguments import DeviceArray
from fusec.runtime.gpu.arrays import GpuArray
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.discovery import find_device, refuse_after_fork
from fusec.runtime.gpu.loans import NEVER_LENT, Loans
from fusec.runtime.gpu.program import Program
from fusec.runtime.plan import Plan
from fusec.runtime.sizes import CACHED_SHAPES


class _Loaded:
    def __init__(self, plan: Plan, device: Device) -> None:
        self.program = Program(plan, device)
        self.host_outputs = memory.Recycler(most_blocks=2 * len(plan.outputs))
        self.call_for = lru_cache(CACHED_SHAPES)(self.program.call_for)


class GpuRunner:
    """Without a device it takes the default one at first use, so any plan can be read and saved."""

    def __init__(self, plan: Plan, device: Device | None) -> None:
        self._lock = Lock()
        self._loaded: _Loaded | None = None
        if device is None:
            self.plan = replace(plan, weights=memory.resident(plan.weights))
        else:
            self._loaded = _Loaded(plan, device)
            self.plan = self._loaded.program.plan

    def __reduce__(self) -> tuple[object, ...]:
        return GpuRunner, (artifact.Pickled(self.plan_with_weights()), None)

    def _load(self) -> _Loaded:
        refuse_after_fork()
        if self._loaded is None:
            with self._lock:
                if self._loaded is None:
                    self._loaded = _Loaded(self.plan, find_device(self.plan.platform))
                    self.plan = self._loaded.program.plan
        return self._loaded

    def plan_with_weights(self) -> Plan:
        plan = self.plan  # read first: another thread may be loading
        if self._loaded is None:
            return plan
        return replace(plan, weights=tuple(each.numpy() for each in self._loaded.program.weights))

    def gpu(self) -> Device:
        return self._load().program.device

    def to_device(self, dense: Array) -> DeviceArray:
        return GpuArray.copy_of(self.gpu(), dense, "the tensor")

    def synchronize(self) -> None:
        self.gpu().synchronize()

    def execute(self, values: Sequence[object]) -> list[Any]:
        return self.execute_into(values, {})

    def execute_into(self, values: Sequence[object], out: Mapping[str, object]) -> list[Any]:
        loaded = self._load()
        if loaded.program.device.exchange:
            for value in (*values, *out.values()):
                if not isinstance(value, NEVER_LENT):
                    return self._execute_borrowing(loaded, values, out)
        return self._execute(loaded, values, out)

    def _execute_borrowing(
        self, loaded: _Loaded, values: Sequence[object], out: Mapping[str, object]
    ) -> list[Any]:
        plan, program = self.plan, loaded.program
        with Loans(program.device, program.recycler.array) as loans:
            given = [
                loans.input(value, f"input '{argument.name}'")
                for argument, value in zip(plan.inputs, values, strict=True)
            ]
            targets = {name: loans.output(value, f"out['{name}']") for name, value in out.items()}
            results = self._execute(loaded, given, targets)
        return [out.get(x.name, result) for x, result in zip(plan.outputs, results, strict=True)]

    def _execute(
        self, loaded: _Loaded, values: Sequence[object], out: Mapping[str, object]
    ) -> list[Any]:
        program, plan = loaded.program, self.plan
        given = [
            GpuArray.as_input(argument, value, program.device)
            for argument, value in zip(plan.inputs, values, strict=True)
        ]
        call = loaded.call_for(*[each.shape for each in given])
        targets: dict[str, GpuArray | Array] = {}
        if out:
            shapes = [shape for shape, _, _ in call.tensors[len(given) :]]
            targets = GpuArray.as_outputs(plan, given, shapes, out, program.device)

        tensors: list[GpuArray] = []
        for argument, each, tensor in zip(plan.inputs, given, call.tensors, strict=False):
            if not isinstance(each, GpuArray):
                dense = arguments.as_dense(each, argument.dtype, f"input '{argument.name}'")
                each = program.recycler.array(*tensor)
                each.allocation.write(dense)
            tensors.append(each)
        for argument, tensor in zip(plan.outputs, call.tensors[len(given) :], strict=True):
            each = targets.get(argument.name)
            tensors.append(each if isinstance(each, GpuArray) else program.recycler.array(*tensor))
        program.run(call, tensors)

        stays = any(isinstance(value, DeviceArray) for value in values)
        results: list[object] = []
        for argument, tensor in zip(plan.outputs, tensors[len(given) :], strict=True):
            if (target := targets.get(argument.name)) is not None:
                if not isinstance(target, GpuArray):
                    tensor.allocation.read(target)
                results.append(out[argument.name])
            elif stays:
                results.append(tensor)
            else:
                allocate = loaded.host_outputs.allocator(tensor.shape, tensor.dtype)
                results.append(tensor.allocation.read(allocate()))
        return results
