"""A plan, loaded on a GPU."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from threading import Lock

import numpy as np

from fusec.errors import FusecError
from fusec.runtime.failures import failure
from fusec.runtime.gpu.arrays import Allocation, GpuArray, Recycler, require_memory, with_headroom
from fusec.runtime.gpu.call import Call
from fusec.runtime.gpu.context import GpuContext
from fusec.runtime.gpu.device import MAP_BYTES, PARAMETER_BYTES, Device, Handle, OutOfMemory
from fusec.runtime.gpu.kernels import Kernels
from fusec.runtime.gpu.parameters import Parameters
from fusec.runtime.memory import describe_bytes
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import Buffer, Dispatch, GpuCode, KernelStep, Plan, PythonStep, Size, Step
from fusec.runtime.signature import Signature
from fusec.runtime.sizes import Shape


class Program:
    """What all calls of one plan share: weights, kernels, the arena and spare memory."""

    def __init__(self, plan: Plan, device: Device) -> None:
        assert isinstance(plan.code, GpuCode)
        self._text = plan.code.text
        self._dispatches = [each for each in plan.every_launch() if isinstance(each, Dispatch)]
        self._has_python = any(isinstance(each, PythonStep) for each in plan.launches)
        self._numbers = {id(each): number for number, each in enumerate(self._dispatches)}
        _check_limits(plan.code, self._dispatches, device)
        self._weight_bytes = sum(weight.nbytes for weight in plan.weights)
        require_memory(device, self._weight_bytes, f"the weights of '{plan.name}'")
        self.device = device
        self.weights = [GpuArray.copy_of(device, weight, "a weight") for weight in plan.weights]
        blanks = (np.broadcast_to(np.zeros((), w.dtype), w.shape) for w in plan.weights)
        self.plan = replace(plan, weights=tuple(blanks))
        """Its weights keep only their types and shapes, so the host holds no second copy."""
        self._signature, self._parameters = Signature(self.plan), Parameters(plan, self._dispatches)
        self.recycler = Recycler(device, 2 * (len(plan.inputs) + len(plan.outputs)))

        # Kernel objects hold their arguments, and calls share the arena. So calls take turns to
        # queue their launches, which then run in that order.
        self._lock = Lock()
        self._kernels: dict[bool, Kernels] = {}
        self._banks: list[Allocation] = []
        self._status = device.status() if self._parameters.statuses else None
        self._is_status_clear = False

    def call_for(self, *shapes: Shape) -> Call:
        sizes = self._signature.sizes_for(shapes)
        return Call(sizes, self._signature, self._parameters, self.device, self._weight_bytes)

    def run(self, call: Call, tensors: Sequence[GpuArray]) -> None:
        """Takes the inputs and then the outputs."""
        with self._lock:
            try:
                kernels = self._bind(call, tensors) if call.running else None
                if self._has_python:
                    self._run_stretches(self.plan.stretches(), call, tensors, kernels)
                elif kernels:
                    self._launch(kernels.launch_fallible, kernels.launch_rest)
            except OutOfMemory:
                self._drop_arena()  # so that a smaller call can succeed
                self.recycler.clear()
                raise

    def _launch(
        self, fallible: Callable[[], None], rest: Callable[[], None] = lambda: None
    ) -> None:
        """Waits only for what can fail, so the rest keeps the device busy until the next call."""
        if (status := self._status) is None:
            fallible()
            rest()
            return
        if not self._is_status_clear:
            status.clear()
        self._is_status_clear = False
        fallible()
        status.start_reading()
        rest()
        if code := status.value():
            raise failure(self.plan.failures, code)
        self._is_status_clear = True

    def steps(
        self, call: Call, tensors: Sequence[GpuArray]
    ) -> Iterator[Callable[[int], Callable[[], None]]]:
        """For profiles. Each takes a count, and gives what runs its step so many times."""
        kernels = self._bind(call, tensors) if call.running else None

        def repeating(step: Step, times: int) -> Callable[[], None]:
            if kernels and isinstance(step, Dispatch):
                return kernels.repeating(self._numbers[id(step)], times)
            stretches = [step] * times if isinstance(step, PythonStep) else []
            return partial(self._run_stretches, stretches, call, tensors, kernels)

        return (partial(repeating, step) for step in self.plan.launches)

    def _run_stretches(
        self,
        stretches: Iterable[PythonStep | list[KernelStep]],
        call: Call,
        tensors: Sequence[GpuArray],
        kernels: Kernels | None,
    ) -> None:
        places = dict(zip(self._parameters.regions, call.places, strict=True))
        outputs = tensors[len(self.plan.inputs) :]
        spaces = {"input": tensors, "output": outputs, "weight": self.weights}

        def locate(buffer: Buffer, size: Size) -> tuple[Allocation, int]:
            if buffer.space != "arena":
                return spaces[buffer.space][buffer.position].allocation, 0
            # A tensor with elements has a place, since some launch could write them.
            place = places[buffer.position, size]
            assert place is not None
            return self._banks[place[0]], place[1]

        def launch(*steps: FusedOperation) -> None:
            if kernels:
                self._launch(partial(kernels.launch, [self._numbers[id(step)] for step in steps]))

        for stretch in stretches:
            if isinstance(stretch, PythonStep):
                GpuContext(stretch, call.sizes, locate, launch).run()
            else:
                launch(*stretch)

    def _bind(self, call: Call, tensors: Sequence[GpuArray]) -> Kernels:
        if call.is_wide not in self._kernels:
            built = self._build(call.is_wide)
            weights = [weight.allocation for weight in self.weights]
            status = self._status and self._status.memory
            self._kernels[call.is_wide] = Kernels(
                self.device, built, self._dispatches, self._parameters, weights, status
            )
        self._grow_arena(call.banks)
        kernels = self._kernels[call.is_wide]
        kernels.bind(call, self._banks, [x.allocation for x in tensors])
        return kernels

    def _build(self, wide: bool) -> Handle:
        """Not every driver's log tells whose text a line is."""
        try:
            return self.device.build(self._text, wide)
        except FusecError as error:
            users = {each.name for each in self.plan.kernels if each.pattern == "custom"}
            if not users or isinstance(error, OutOfMemory):
                raise
            names = ", ".join(f"'{name}'" for name in sorted(users))
            raise FusecError(f"check the source of your operation {names}: {error}") from None

    def _grow_arena(self, needed: Sequence[int]) -> None:
        device = self.device
        pairs = list(zip_longest(needed, (bank.capacity for bank in self._banks), fillvalue=0))
        if all(size <= room for size, room in pairs):
            return
        # If banks shrank, two sets of sizes could take turns to replace the arena.
        sizes = [room if size <= room else with_headroom(device, size) for size, room in pairs]
        if sum(sizes) > device.limits.memory_bytes // 4:
            sizes = [with_headroom(device, size) for size in needed]
        self._drop_arena()  # so that both arenas never exist at once
        self._banks = [Allocation(device, size) for size in sizes]

    def _drop_arena(self) -> None:
        self._banks = []
        for kernels in self._kernels.values():
            kernels.unbind()


def _has_instructions(arch: str | None, needs: str) -> bool:
    """Those of a name that ends in `a` are not carried over to later chips."""
    if arch is None or needs.endswith("a"):
        return arch == needs
    return int(arch.removeprefix("sm_").removesuffix("a")) >= int(needs.removeprefix("sm_"))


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
    if code.needs and not _has_instructions(limits.arch, code.needs):
        later = "" if code.needs.endswith("a") else " or later"
        raise FusecError(
            f"the kernels use instructions of NVIDIA's {code.needs}{later}, and {device.name} is "
            f"{limits.arch or 'no such chip'}; {again}"
        )
    for each in dispatches:
        kernel = f"the kernel {each.symbol}"
        if each.threads > limits.group_threads:
            need = f"{kernel} has work-groups of {each.threads} threads"
            raise refuse(need, limits.group_threads, again)
        if each.local_bytes > limits.local_bytes:
            need = f"{kernel} needs {describe_bytes(each.local_bytes)} of local memory"
            raise refuse(need, describe_bytes(limits.local_bytes), again)
        buffers = len(each.buffers) + each.fails
        if limits.bindings and buffers > limits.bindings:
            raise refuse(f"{kernel} has {buffers} buffers", limits.bindings, again)
        count = len(each.offsets) + len(each.dims) + (0 if limits.bindings else buffers)
        count += len(each.maps) * MAP_BYTES // PARAMETER_BYTES
        if count > (most := limits.parameter_bytes // PARAMETER_BYTES):
            remedy = "combine fewer tensors in one operation, or compile with less fusion (-O0)"
            if limits.bindings:  # Then they are all dimensions, which fusion does not add to.
                remedy = "fix some named dimensions with --dim"
            raise refuse(f"{kernel} has {count} parameters", most, remedy)
