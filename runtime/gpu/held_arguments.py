"""Kernels for drivers that take all arguments at each launch, and limit its threads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fusec.runtime.gpu.device import Device, Grid, Handle

MOST_THREADS = (1 << 32) - 1
"""In one launch."""


@dataclass(eq=False)
class Kernel:
    function: Handle
    owner: object = None
    """What must outlive the function."""
    local_bytes: int = 0
    arguments: dict[int, Handle | bytes] = field(default_factory=dict[int, Handle | bytes])


class HoldingDevice(Device):
    def set_local_bytes(self, kernel: Kernel, size: int) -> None:
        kernel.local_bytes = size

    def set_arguments(self, arguments: Sequence[tuple[Kernel, int, Handle | bytes]]) -> None:
        for kernel, position, value in arguments:
            kernel.arguments[position] = value

    def drop_arguments(self, kernel: Kernel) -> None:
        kernel.arguments = {}


def launches(grids: Sequence[Grid]) -> Iterator[tuple[Grid, list[Handle | bytes]]]:
    """Each with its arguments, of which the last is the number of its first task."""
    for kernel, groups, threads in grids:
        arguments = [kernel.arguments[position] for position in range(len(kernel.arguments))]
        most = MOST_THREADS // threads
        for first in range(0, groups, most):
            part = Grid(kernel, min(most, groups - first), threads)
            yield part, [*arguments, first.to_bytes(8, "little")]
