"""What the shared runtime needs from a platform's driver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.gpu.exchange import Exchange

Handle: TypeAlias = Any
"""One of the driver's own objects: memory, a built program or a kernel."""

MAP_BYTES = 128
"""Of an encoded tensor map."""
STATUS_BYTES = 4
PARAMETER_BYTES = 8
"""Of an address or an offset, and at most of an index."""
UNKNOWN_BYTES = 1 << 62
"""The memory of a device that does not tell."""
_LOG_LINES = 20


def start_of(log: object, lines: int = _LOG_LINES) -> str:
    """As much of a driver's or a compiler's report as an error message shows."""
    return "\n".join(str(log).strip().splitlines()[:lines])


class Unavailable(FusecError):
    """This machine lacks a platform's package, its driver or a device."""


class OutOfMemory(FusecError):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}; use smaller sizes, free other arrays and executables on the device, "
            "or choose another device"
        )


@dataclass(frozen=True)
class Limits:
    cores: int
    group_threads: int
    local_bytes: int
    parameter_bytes: int
    memory_bytes: int
    buffer_bytes: int
    """The largest single allocation."""
    alignment: int
    """That it prefers for the start of a tensor."""
    has_f64: bool
    arch: str | None = None
    """Of an NVIDIA or AMD chip, such as `sm_90a`."""
    bindings: int | None = None
    """How many buffers a kernel may have, where they are bound whole and not passed as pointers."""


@dataclass(frozen=True)
class MapLayout:
    """A `plan.TensorMap` with its sizes filled in."""

    element_bytes: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    lower: tuple[int, ...]
    upper: tuple[int, ...]
    steps: tuple[int, ...]


class Grid(NamedTuple):
    """A kernel whose arguments are set, and the work-groups that run it."""

    kernel: Handle
    groups: int
    threads: int


class Graph(ABC):
    """Launches that a driver has recorded, with the arguments that their kernels had then."""

    @abstractmethod
    def launch(self, changed: Sequence[tuple[int, Grid]]) -> None:
        """Records the launches at these positions anew, starts all, and does not wait."""


class Status(ABC):
    """The number by which kernels report a failure."""

    memory: Handle

    @abstractmethod
    def clear(self) -> None:
        """Sets it to 0, after all work that was started."""

    @abstractmethod
    def start_reading(self) -> None:
        """Does not wait. Kernels that start between this and `value` must not write it."""

    @abstractmethod
    def value(self) -> int:
        """Need only wait for the work that was started before `start_reading`."""


class PlainStatus(Status):
    """It is read as any memory is, after all work."""

    def __init__(self, device: "Device") -> None:
        self._device, self.memory = device, device.allocate(STATUS_BYTES)

    def clear(self) -> None:
        self._device.write(self.memory, np.zeros(STATUS_BYTES, np.uint8))

    def start_reading(self) -> None:
        pass

    def value(self) -> int:
        self._device.read(self.memory, data := np.empty(STATUS_BYTES, np.uint8))
        return int(data.view(np.int32)[0])


@dataclass(eq=False)
class Device(ABC):
    """There is one object for each device. It does its work in the order of the calls to it.

    Every method reports the driver's errors as `FusecError`s. Memory that is dropped stays valid
    for the work that was started before.
    """

    name: str
    kind: Literal["gpu", "accelerator", "cpu"]
    driver: str
    limits: Limits
    exchange: Exchange | None = field(default=None, init=False)
    has_graphs: ClassVar[bool] = False

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.driver})"

    @abstractmethod
    def allocate(self, size: int) -> Handle: ...

    @abstractmethod
    def write(self, memory: Handle, data: Array, offset: int = 0) -> None:
        """Returns once `data`, some bytes, may be changed."""

    @abstractmethod
    def read(self, memory: Handle, data: Array, offset: int = 0) -> None:
        """Returns once `data`, some bytes, is filled."""

    def status(self) -> Status:
        """A new one, which is yet to be cleared."""
        return PlainStatus(self)

    @abstractmethod
    def build(self, text: str, wide: bool) -> Handle:
        """A program, whose indices have 64 bits if `wide` and otherwise 32."""

    @abstractmethod
    def binary(self, program: Handle) -> bytes: ...

    @abstractmethod
    def kernel(self, program: Handle, symbol: str) -> Handle:
        """A new kernel object, which keeps its own arguments."""

    def set_local_bytes(self, kernel: Handle, size: int) -> None:  # noqa: B027
        """For a platform whose kernels get their local memory at launch."""

    @abstractmethod
    def set_arguments(self, arguments: Sequence[tuple[Handle, int, Handle | bytes]]) -> None:
        """Each is a kernel, a position, and memory or the bytes of a number."""

    def drop_arguments(self, kernel: Handle) -> None:  # noqa: B027
        """For a platform whose kernels keep their memory alive. All must then be set again."""

    def tensor_map(self, memory: Handle, offset: int, layout: MapLayout) -> bytes:
        """The argument that describes the tensor at byte `offset` to the copy engine."""
        raise FusecError(f"{self.name} has no tensor maps; compile the model for this device")

    @abstractmethod
    def launch(self, grids: Sequence[Grid]) -> None:
        """Starts them, and does not wait."""

    def graph(self, grids: Sequence[Grid], follows: Sequence[Sequence[int]]) -> Graph:
        """If it `has_graphs`. Each grid waits only for those at the positions that it `follows`."""
        raise NotImplementedError

    @abstractmethod
    def synchronize(self) -> None: ...
