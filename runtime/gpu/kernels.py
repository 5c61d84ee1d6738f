"""A driver's kernel objects, which keep their arguments from one call to the next."""

import sys
from collections.abc import Iterable, Sequence

from fusec.runtime.gpu.arrays import Allocation
from fusec.runtime.gpu.call import Call
from fusec.runtime.gpu.device import Device, Grid, Handle
from fusec.runtime.gpu.parameters import Parameters, Slot
from fusec.runtime.plan import Dispatch

_OFFSET_BYTES = 8


class Kernels:
    """One for each launch, also where launches share their code.

    Setting an argument is a call into the driver, so only those that change are set.
    """

    def __init__(
        self,
        device: Device,
        built: Handle,
        dispatches: Sequence[Dispatch],
        parameters: Parameters,
        weights: Sequence[Allocation],
        status: Allocation,
    ) -> None:
        self._device, self._parameters = device, parameters
        self._handles = [device.kernel(built, each.symbol) for each in dispatches]
        self._grids = [
            Grid(handle, 0, each.threads)
            for handle, each in zip(self._handles, dispatches, strict=True)
        ]
        self._constants = [*zip(parameters.weights, weights, strict=True)]
        self._constants.append((parameters.statuses, status))
        self._empty = Allocation(device, 0)
        self._changes: list[tuple[Handle, int, Handle | bytes]] = []
        self._held: dict[Slot, int] = {}
        """By the first slot of each group, its number or its allocation's serial."""
        self._call: Call | None = None
        """The last call, if all of its arguments were set."""
        self._banks: list[int] = []
        self._running: list[Grid] = []

    def bind(
        self, call: Call, banks: Sequence[Allocation], tensors: Sequence[Allocation]
    ) -> list[Grid]:
        last, self._call = self._call, None
        self._changes = []
        if last is None:
            self._held = {}
            self._set_number(self._parameters.zero_offsets, 0, _OFFSET_BYTES)
            for slots, allocation in self._constants:
                self._set_memory(slots, allocation)
        serials = [bank.serial for bank in banks]
        if call is not last or serials != self._banks:
            self._set_sizes(call, banks)
            self._set_grids(call, last)
        for slots, allocation in zip(self._parameters.tensors, tensors, strict=True):
            self._set_memory(slots, allocation)
        # The list would keep alive the memory that it names.
        changes, self._changes = self._changes, []
        if changes:
            self._device.set_arguments(changes)
        self._call, self._banks = call, serials
        return self._running

    def grids(self, launches: Iterable[int]) -> list[Grid]:
        """Of some launches of the call that was bound last."""
        return [self._grids[launch] for launch in launches if self._grids[launch].groups]

    def _set_sizes(self, call: Call, banks: Sequence[Allocation]) -> None:
        # Sub-buffers would spare the offsets, but NVIDIA's driver crashes on ones that overlap.
        for uses, place in zip(self._parameters.regions.values(), call.places, strict=True):
            self._set_memory(uses.buffers, banks[place[0]] if place else self._empty)
            self._set_number(uses.offsets, place[1] if place else 0, _OFFSET_BYTES)
        for slots, size in zip(self._parameters.dims, call.dims, strict=True):
            self._set_number(slots, size, 8 if call.is_wide else 4)

    def _set_grids(self, call: Call, last: Call | None) -> None:
        for tasks, groups in call.groups.items():
            if last is None or groups != last.groups[tasks]:
                for launch in self._parameters.launches[tasks]:
                    kernel, _, threads = self._grids[launch]
                    self._grids[launch] = Grid(kernel, groups, threads)
        self._running = [grid for grid in self._grids if grid.groups]

    def _set_memory(self, slots: list[Slot], allocation: Allocation) -> None:
        if slots and self._held.get(slots[0]) != allocation.serial:
            self._set(slots, allocation.serial, allocation.handle)

    def _set_number(self, slots: list[Slot], number: int, size: int) -> None:
        if slots and self._held.get(slots[0]) != number:
            self._set(slots, number, number.to_bytes(size, sys.byteorder))

    def _set(self, slots: list[Slot], identity: int, value: Handle | bytes) -> None:
        self._held[slots[0]] = identity
        self._changes += [(self._handles[launch], position, value) for launch, position in slots]
