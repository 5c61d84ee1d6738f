"""Tensors in a GPU's memory, and the recycling of that memory."""

import weakref
from collections import deque
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from fusec.dtypes import Array
from fusec.runtime import memory
from fusec.runtime.arguments import CpuArray, DeviceArray
from fusec.runtime.gpu.device import Device, OutOfMemory
from fusec.runtime.gpu.discovery import refuse_after_fork
from fusec.runtime.memory import describe_bytes
from fusec.runtime.sizes import Shape

WIDEST_ACCESS = 16
"""In bytes. Even an empty tensor gets as many, because kernels may load its first element."""

_MOST_UNAWAITED = 256 << 20
_serials = count()


def require_buffer(device: Device, size: int, role: str) -> None:
    if size > (most := device.limits.buffer_bytes):
        raise OutOfMemory(
            f"{role} needs {describe_bytes(size)} of memory in one piece, "
            f"and {device.name} allows {describe_bytes(most)}"
        )


def require_memory(device: Device, size: int, purpose: str) -> None:
    if size > (most := device.limits.memory_bytes):
        raise OutOfMemory(
            f"{purpose} needs {describe_bytes(size)} of memory, "
            f"and {device.name} has {describe_bytes(most)}"
        )


def with_headroom(device: Device, size: int) -> int:
    """Sizes that creep upwards then seldom need new memory. Large ones cannot afford it."""
    return memory.with_headroom(size) if size <= device.limits.buffer_bytes // 4 else size


class Allocation:
    def __init__(self, device: Device, size: int) -> None:
        self.device = device
        self.capacity = memory.round_up(max(size, 1), WIDEST_ACCESS)
        self.handle = device.allocate(self.capacity)
        self.serial = next(_serials)
        """Tells it from all others, without keeping it alive."""

    def write(self, array: Array, offset: int = 0) -> None:
        if array.size:
            self.device.write(self.handle, _bytes_of(array), offset)

    def read(self, array: Array, offset: int = 0) -> Array:
        if array.size:
            self.device.read(self.handle, _bytes_of(array), offset)
        return array


def _bytes_of(dense: Array) -> Array:
    """bfloat16 has no buffer format."""
    return dense.reshape(-1).view(np.uint8)


class GpuArray(DeviceArray):
    def __init__(self, allocation: Allocation, shape: Shape, dtype: np.dtype[Any]) -> None:
        super().__init__(shape, dtype)
        self.allocation = allocation

    @staticmethod
    def copy_of(device: Device, dense: Array, role: str) -> "GpuArray":
        require_buffer(device, dense.nbytes, role)
        allocation = Allocation(device, dense.nbytes)
        allocation.write(dense)
        return GpuArray(allocation, dense.shape, dense.dtype)

    def numpy(self) -> Array:
        refuse_after_fork()
        return self.allocation.read(np.empty(self.shape, self.dtype))

    def __copy__(self) -> "GpuArray":
        return GpuArray.copy_of(self.allocation.device, self.numpy(), "a copy")

    def __deepcopy__(self, _: object) -> "GpuArray":
        return self.__copy__()

    def __reduce__(self) -> tuple[type[CpuArray], tuple[Array]]:
        """Another process gets it in host memory, which any executable takes."""
        return CpuArray, (self.numpy(),)


class _Recycled(GpuArray):
    """Its memory serves a later call once it is gone."""

    def __init__(
        self, allocation: Allocation, shape: Shape, dtype: np.dtype[Any], free: deque[Allocation]
    ) -> None:
        super().__init__(allocation, shape, dtype)
        self._free = weakref.ref(free)

    def __del__(self) -> None:
        if (free := self._free()) is not None:
            free.append(self.allocation)


class Recycler:
    """Work runs in order, so memory can be used again while its last reader is still queued."""

    def __init__(self, device: Device, most_allocations: int) -> None:
        self._device, self._unawaited = device, 0
        # Memory comes back at any moment, also from the garbage collector, so there is no lock.
        self._free: deque[Allocation] = deque(maxlen=most_allocations)

    def array(self, shape: Shape, dtype: np.dtype[Any], size: int) -> GpuArray:
        return _Recycled(self._take(size), shape, dtype, self._free)

    def clear(self) -> None:
        self._free.clear()

    def _take(self, size: int) -> Allocation:
        for allocation in reversed(self._free.copy()):
            if size <= allocation.capacity <= 2 * size + WIDEST_ACCESS:
                with suppress(ValueError):  # another thread took it
                    self._free.remove(allocation)
                    return allocation
        # Memory that was dropped is only freed when the queue gets past its last use.
        self._unawaited += size
        if self._unawaited > min(_MOST_UNAWAITED, self._device.limits.memory_bytes // 8):
            self._device.synchronize()
            self._unawaited = 0
        return Allocation(self._device, with_headroom(self._device, size))
