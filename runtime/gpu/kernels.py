"""A driver's kernel objects, which keep their arguments from one call to the next."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

from fusec.runtime.gpu import replays
from fusec.runtime.gpu.arrays import Allocation
from fusec.runtime.gpu.call import Call
from fusec.runtime.gpu.device import Device, Grid, Handle
from fusec.runtime.gpu.parameters import Parameters, Slot
from fusec.runtime.plan import Dispatch

_OFFSET_BYTES = 8
_EMPTY = "empty"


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
        status: Handle,
    ) -> None:
        self._device, self._parameters = device, parameters
        self._handles = [device.kernel(built, each.symbol) for each in dispatches]
        for handle, each in zip(self._handles, dispatches, strict=True):
            device.set_local_bytes(handle, each.local_bytes)
        self._grids = [
            Grid(handle, 0, each.threads)
            for handle, each in zip(self._handles, dispatches, strict=True)
        ]
        self._weights, self._status = weights, status
        self._maps = [(mapped, uses.slots) for mapped, uses in parameters.maps.items()]
        self._tensor_maps = [n for n, (x, _) in enumerate(self._maps) if x.space == "tensor"]
        """The maps of inputs and outputs, which alone can change while the sizes stay."""
        self._empties: dict[int, Allocation] = defaultdict(lambda: Allocation(device, 0))
        """By a parameter's position: WebGPU binds no buffer twice if it may be written."""
        self._changes: list[tuple[Handle, int, Handle | bytes]] = []
        self._held: dict[Slot, Hashable] = {}
        """By the first slot of each group: its number, its allocation's serial, or what it maps."""
        self._call: Call | None = None
        """The last call, if all of its arguments were set."""
        self._banks: list[int] = []
        fallible = max((launch + 1 for launch, _ in parameters.statuses), default=0)
        self._parts = range(fallible), range(fallible, len(dispatches))
        """The launches up to the last that can fail, and the rest."""
        self._running: list[list[Grid]] = []
        """Of each part."""
        self._replays = [
            replays.Replays(device, dispatches, parameters, part)
            for part in (self._parts if device.has_graphs else ())
        ]
        self._changed: set[int] = set()
        """The launches whose arguments or grids have changed, unknown to the graphs."""

    def bind(self, call: Call, banks: Sequence[Allocation], tensors: Sequence[Allocation]) -> None:
        last, self._call = self._call, None
        self._changes = []
        if last is None:
            self._held = {}
            self._set_number(self._parameters.zero_offsets, 0, _OFFSET_BYTES)
            for slots, allocation in zip(self._parameters.weights, self._weights, strict=True):
                self._set_memory(slots, allocation)
            if self._parameters.statuses:
                self._set(self._parameters.statuses, None, self._status)
        serials = [bank.serial for bank in banks]
        maps: Iterable[int] = self._tensor_maps
        if call is not last or serials != self._banks:
            maps = range(len(self._maps))
            self._set_sizes(call, banks)
            self._set_grids(call, last)
        for slots, allocation in zip(self._parameters.tensors, tensors, strict=True):
            self._set_memory(slots, allocation)
        for number in maps:
            self._set_map(number, call, banks, tensors)
        # The list would keep alive the memory that it names.
        changes, self._changes = self._changes, []
        if changes:
            self._device.set_arguments(changes)
        self._call, self._banks = call, serials

    def unbind(self) -> None:
        self._call = None
        for handle in self._handles:
            self._device.drop_arguments(handle)

    def launch_fallible(self) -> None:
        """Of the call that was bound last, up to the last launch that can fail."""
        self._launch_part(0)

    def launch_rest(self) -> None:
        self._launch_part(1)

    def launch(self, launches: Iterable[int]) -> None:
        """Some of the call that was bound last."""
        self._device.launch([self._grids[each] for each in launches if self._grids[each].groups])

    def repeating(self, launch: int, times: int) -> Callable[[], None]:
        """What starts one launch so many times in a row, in the way that a call would start it."""
        grids = [self._grids[launch]] * (times if self._grids[launch].groups else 0)
        if not (grids and self._replays):
            return partial(self._device.launch, grids)
        follows = [[position - 1] if position else [] for position in range(times)]
        return partial(self._device.graph(grids, follows).launch, ())

    def _launch_part(self, part: int) -> None:
        if not (running := self._running[part]):
            return
        if not self._replays or len(running) < replays.FEWEST_LAUNCHES:
            self._device.launch(running)
            return
        if self._changed:
            for each in self._replays:
                each.note_changes(self._changed)
            self._changed.clear()
        assert self._call is not None
        self._replays[part].launch(self._call, self._grids)

    def _set_sizes(self, call: Call, banks: Sequence[Allocation]) -> None:
        # Sub-buffers would spare the offsets, but NVIDIA's driver crashes on ones that overlap.
        for uses, place in zip(self._parameters.regions.values(), call.places, strict=True):
            if place:
                self._set_memory(uses.buffers, banks[place[0]])
            elif self._held.get(uses.buffers[0]) != _EMPTY:
                for slot in uses.buffers:
                    self._set([slot], _EMPTY, self._empties[slot.position].handle)
            self._set_number(uses.offsets, place[1] if place else 0, _OFFSET_BYTES)
        for slots, size in zip(self._parameters.dims, call.dims, strict=True):
            self._set_number(slots, size, 8 if call.is_wide else 4)

    def _set_grids(self, call: Call, last: Call | None) -> None:
        for tasks, groups in call.groups.items():
            if last is None or groups != last.groups[tasks]:
                for launch in self._parameters.launches[tasks]:
                    kernel, _, threads = self._grids[launch]
                    self._grids[launch] = Grid(kernel, groups, threads)
                    self._changed.add(launch)
        self._running = [
            [self._grids[n] for n in part if self._grids[n].groups] for part in self._parts
        ]

    def _set_map(
        self, number: int, call: Call, banks: Sequence[Allocation], tensors: Sequence[Allocation]
    ) -> None:
        if (layout := call.layouts[number]) is None:
            return
        (space, position, _), slots = self._maps[number]
        if space != "region":
            allocation, offset = (tensors if space == "tensor" else self._weights)[position], 0
        elif place := call.places[position]:
            allocation, offset = banks[place[0]], place[1]
        else:
            allocation, offset = self._empties[0], 0
        identity = allocation.serial, offset, layout
        if self._held.get(slots[0]) != identity:
            self._set(slots, identity, self._device.tensor_map(allocation.handle, offset, layout))

    def _set_memory(self, slots: list[Slot], allocation: Allocation) -> None:
        if slots and self._held.get(slots[0]) != allocation.serial:
            self._set(slots, allocation.serial, allocation.handle)

    def _set_number(self, slots: list[Slot], number: int, size: int) -> None:
        if slots and self._held.get(slots[0]) != number:
            self._set(slots, number, number.to_bytes(size, sys.byteorder))

    def _set(self, slots: list[Slot], identity: Hashable, value: Handle | bytes) -> None:
        self._held[slots[0]] = identity
        for launch, position in slots:
            self._changes.append((self._handles[launch], position, value))
            self._changed.add(launch)
