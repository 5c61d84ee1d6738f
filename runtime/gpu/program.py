"""A plan, loaded on a GPU."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fusec.errors import FusecError
from fusec.runtime.gpu.arena import Region
from fusec.runtime.gpu.arrays import Allocation, GpuArray, Recycler, require_memory, with_headroom
from fusec.runtime.gpu.call import Call
from fusec.runtime.gpu.device import Device, Grid, Handle, OutOfMemory
from fusec.runtime.memory import describe_bytes
from fusec.runtime.plan import Dispatch, GpuCode, Plan

_PARAMETER_BYTES = 8
"""Of an address or an offset, and at most of an index."""


class _Binding(NamedTuple):
    """The kernels' arguments for one set of sizes."""

    fixed: list[tuple[Handle, int, Handle | bytes]]
    slots: list[list[tuple[Handle, int]]]
    """For each input and then each output, the kernels that take it, and where."""
    grids: list[Grid]


class Program:
    """What all calls of one plan share: weights, kernels, the arena and spare memory."""

    def __init__(self, plan: Plan, device: Device) -> None:
        assert isinstance(plan.code, GpuCode)
        self._text = plan.code.text
        self._dispatches = [each for each in plan.launches if isinstance(each, Dispatch)]
        _check_limits(plan.code, self._dispatches, device)
        require_memory(device, sum(w.nbytes for w in plan.weights), f"the weights of '{plan.name}'")
        self.device = device
        self.weights = [GpuArray.copy_of(device, weight, "a weight") for weight in plan.weights]
        blanks = (np.broadcast_to(np.zeros((), w.dtype), w.shape) for w in plan.weights)
        self.plan = replace(plan, weights=tuple(blanks))
        """Its weights keep only their types and shapes, so the host holds no second copy."""
        self.recycler = Recycler(device, 2 * (len(plan.inputs) + len(plan.outputs)))

        # Kernel objects hold their arguments, and calls share the arena. So calls take turns to
        # queue their launches, which then run in that order.
        self._lock = Lock()
        self._kernels: dict[bool, list[Handle]] = {}
        self._banks: list[Allocation] = []
        self._bindings: WeakKeyDictionary[Call, _Binding] = WeakKeyDictionary()
        self._bound: _Binding | None = None
        self._bound_serials: list[int] = []
        self._empty, self._status = Allocation(device, 0), Allocation(device, 4)
        self._is_status_clear = False

    def run(self, call: Call, tensors: Sequence[GpuArray]) -> None:
        """Takes the inputs and then the outputs."""
        with self._lock:
            try:
                grids = self._bind(call, tensors)
                if self.plan.failures and not self._is_status_clear:
                    self._status.write(np.zeros(1, np.int32))
                self._is_status_clear = False
                self.device.launch(grids)
                if self.plan.failures and (status := self._status.read(np.zeros(1, np.int32))[0]):
                    raise FusecError(self.plan.failures[int(status) - 1])
                self._is_status_clear = True
            except OutOfMemory:
                self._drop_arena()  # so that a smaller call can succeed
                self.recycler.clear()
                raise

    def _bind(self, call: Call, tensors: Sequence[GpuArray]) -> list[Grid]:
        """Sets the arguments that differ from the last call's."""
        binding = self._bindings.get(call) or self._new_binding(call)
        serials = [tensor.allocation.serial for tensor in tensors]
        is_bound, self._bound = binding is self._bound, None  # until all are set
        changes = [] if is_bound else list(binding.fixed)
        for position, slots in enumerate(binding.slots):
            if not is_bound or serials[position] != self._bound_serials[position]:
                handle = tensors[position].allocation.handle
                changes += [(kernel, slot, handle) for kernel, slot in slots]
        if changes:
            self.device.set_arguments(changes)
        self._bound, self._bound_serials = binding, serials
        return binding.grids

    def _new_binding(self, call: Call) -> _Binding:
        kernels = self._kernels_for(call)
        self._grow_arena(call)
        dims = [np.array(size, np.int64 if call.is_wide else np.int32) for size in call.dims]
        binding = _Binding([], [[] for _ in call.tensors], [])
        for step in call.steps:
            kernel, dispatch = kernels[step.position], step.dispatch
            # Sub-buffers would spare these, but NVIDIA's driver crashes on ones that overlap.
            offsets = [0] * len(step.buffers)
            for slot, buffer in enumerate(step.buffers):
                if isinstance(buffer, Region) and buffer.size:
                    bank, offsets[slot] = call.layout.places[buffer.offset]
                    binding.fixed.append((kernel, slot, self._banks[bank].handle))
                elif isinstance(buffer, Region):
                    binding.fixed.append((kernel, slot, self._empty.handle))
                elif buffer.space == "weight":
                    handle = self.weights[buffer.position].allocation.handle
                    binding.fixed.append((kernel, slot, handle))
                else:
                    first = len(self.plan.inputs) if buffer.space == "output" else 0
                    binding.slots[first + buffer.position].append((kernel, slot))
            rest: list[Handle | bytes] = [np.uint64(offsets[n]).tobytes() for n in dispatch.offsets]
            rest += [dims[position].tobytes() for position in dispatch.dims]
            rest += [self._status.handle] * dispatch.fails
            binding.fixed.extend((kernel, *each) for each in enumerate(rest, len(step.buffers)))
            binding.grids.append(Grid(kernel, step.groups, dispatch.threads))
        self._bindings[call] = binding
        return binding

    def _kernels_for(self, call: Call) -> list[Handle]:
        """One for each launch, also where launches share their code."""
        if call.steps and call.is_wide not in self._kernels:
            built = self.device.build(self._text, call.is_wide)
            kernels = [self.device.kernel(built, each.symbol) for each in self._dispatches]
            self._kernels[call.is_wide] = kernels
        return self._kernels.get(call.is_wide, [])

    def _grow_arena(self, call: Call) -> None:
        device, needed = self.device, call.layout.banks
        if len(needed) > len(self._banks) or any(
            size > bank.capacity for size, bank in zip(needed, self._banks, strict=False)
        ):
            self._drop_arena()
            self._banks = [Allocation(device, with_headroom(device, size)) for size in needed]

    def _drop_arena(self) -> None:
        self._bindings.clear()
        self._bound, self._banks = None, []


def _check_limits(code: GpuCode, dispatches: Sequence[Dispatch], device: Device) -> None:
    limits = device.limits

    def refuse(need: str, most: object, remedy: str) -> FusecError:
        return FusecError(f"{need}, and {device.name} allows {most}; {remedy}")

    if code.uses_f64 and not limits.has_f64:
        raise FusecError(
            f"the model computes in f64, which {device.name} lacks; "
            "use f32, or choose another device"
        )
    again = "compile it again for this device, or for the architecture 'portable'"
    for each in dispatches:
        kernel = f"the kernel {each.symbol}"
        if each.threads > limits.group_threads:
            need = f"{kernel} has work-groups of {each.threads} threads"
            raise refuse(need, limits.group_threads, again)
        if each.local_bytes > limits.local_bytes:
            need = f"{kernel} needs {describe_bytes(each.local_bytes)} of local memory"
            raise refuse(need, describe_bytes(limits.local_bytes), again)
        count = len(each.buffers) + len(each.offsets) + len(each.dims) + each.fails
        if count > (most := limits.parameter_bytes // _PARAMETER_BYTES):
            remedy = "combine fewer tensors in one operation, or compile with less fusion (-O0)"
            raise refuse(f"{kernel} has {count} parameters", most, remedy)
