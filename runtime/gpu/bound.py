"""What Vulkan and WebGPU share: a shader has buffers bound to it, and a block of numbers."""

import time
from abc import abstractmethod
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.parallel import mapped, usable_cores
from fusec.runtime.gpu.device import Device, Grid, Handle

LONGEST_ROW = 65535
"""The work-groups along one dimension of a grid that every device allows."""
NUMBER_BYTES = 4
_BURST_SECONDS = 0.001


def likely_cores(is_card: bool, is_cpu: bool) -> int:
    """Neither interface tells. Too many only make kernels cut their work finer than they need."""
    return 128 if is_card else usable_cores() if is_cpu else 16


def folded(groups: int) -> tuple[int, int]:
    """The columns and rows of a grid that has at least so many work-groups."""
    rows = -(-groups // LONGEST_ROW)
    return -(-groups // rows), rows


class Bound(NamedTuple):
    """A kernel's arguments, as its shader takes them."""

    buffers: tuple[Handle, ...]
    numbers: bytes
    """The count of tasks, a zero, and the dimensions."""


class Shaders(NamedTuple):
    """A built program."""

    code: Handle
    pipelines: dict[str, Handle]
    """By their symbols. The driver compiles each at its first launch."""


@dataclass(eq=False)
class Kernel:
    program: Shaders
    symbol: str
    arguments: dict[int, Handle | bytes] = field(default_factory=dict[int, Handle | bytes])
    groups: int | None = None
    """Of the last launch, unless an argument has changed since."""
    commands: Handle = None
    """What the device made of the arguments of the last launch."""

    def bound(self, groups: int) -> Bound:
        values = [self.arguments[position] for position in range(len(self.arguments))]
        dims = b"".join(each for each in values if isinstance(each, bytes))
        buffers = tuple(each for each in values if not isinstance(each, bytes))
        return Bound(buffers, groups.to_bytes(2 * NUMBER_BYTES, "little") + dims)


class BindingDevice(Device):
    """A submission costs as much as a kernel, so launches in quick succession share the next one.

    Whatever could tell, such as a read, submits them first.
    """

    _burst_ends = 0.0

    def write(self, memory: Handle, data: Array, offset: int = 0) -> None:
        with self._after_launches():
            self._write(memory, data, offset)

    def read(self, memory: Handle, data: Array, offset: int = 0) -> None:
        with self._after_launches():
            self._read(memory, data, offset)

    def synchronize(self) -> None:
        with self._after_launches():
            self._wait()

    @contextmanager
    def _after_launches(self) -> Generator[None]:
        with self._driving():
            self._submit()
            self._burst_ends = 0.0
            yield

    def build(self, text: str, wide: bool) -> Shaders:
        if wide:
            raise FusecError(
                f"at these sizes an index passes 2^31, and those of {self.name} have 32 bits; "
                "use smaller sizes, or compile with them fixed (--dim)"
            )
        return Shaders(self._build(text), {})

    def binary(self, program: Handle) -> bytes:
        raise FusecError(f"the driver of {self.name} shows no assembly; use --emit source")

    def kernel(self, program: Shaders, symbol: str) -> Kernel:
        return Kernel(program, symbol)

    def set_arguments(self, arguments: Sequence[tuple[Kernel, int, Handle | bytes]]) -> None:
        for kernel, position, value in arguments:
            kernel.arguments[position], kernel.groups = value, None

    def drop_arguments(self, kernel: Kernel) -> None:
        kernel.arguments, kernel.groups, kernel.commands = {}, None, None

    def launch(self, grids: Sequence[Grid]) -> None:
        with self._driving():
            if stale := [grid for grid in grids if grid.kernel.groups != grid.groups]:
                self._create_pipelines([grid.kernel for grid in stale])
                for kernel, groups, _ in stale:
                    pipeline = kernel.program.pipelines[kernel.symbol]
                    kernel.commands = self._bind(pipeline, kernel.bound(groups))
                    kernel.groups = groups
            self._record([(kernel.commands, *folded(groups)) for kernel, groups, _ in grids])
            if time.perf_counter() > self._burst_ends:
                self._submit()
                self._burst_ends = time.perf_counter() + _BURST_SECONDS

    def _create_pipelines(self, kernels: Sequence[Kernel]) -> None:
        def create(kernel: Kernel) -> None:
            code, pipelines = kernel.program
            pipelines[kernel.symbol] = self._pipeline(code, kernel.symbol, kernel.bound(0))

        new = {(id(x.program), x.symbol): x for x in kernels if x.symbol not in x.program.pipelines}
        if new:
            mapped(create, new.values())

    @abstractmethod
    def _driving(self) -> AbstractContextManager[None]:
        """Lets one thread in at a time, and reports the driver's errors as ours."""

    @abstractmethod
    def _build(self, text: str) -> Handle: ...

    @abstractmethod
    def _pipeline(self, code: Handle, symbol: str, example: Bound) -> Handle:
        """Several threads call it at once."""

    @abstractmethod
    def _bind(self, pipeline: Handle, bound: Bound) -> Handle: ...

    @abstractmethod
    def _record(self, launches: Sequence[tuple[Handle, int, int]]) -> None:
        """Each is a result of `_bind`, with its grid's columns and rows."""

    @abstractmethod
    def _submit(self) -> None:
        """Starts what is recorded, if anything is."""

    @abstractmethod
    def _write(self, memory: Handle, data: Array, offset: int) -> None: ...

    @abstractmethod
    def _read(self, memory: Handle, data: Array, offset: int) -> None: ...

    @abstractmethod
    def _wait(self) -> None: ...
