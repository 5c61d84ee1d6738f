"""Tensors in a GPU's memory, and the recycling of that memory."""

import weakref
from collections import deque
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from fusec.dtypes import Array, DType
from fusec.runtime import dlpack_capsules, memory
from fusec.runtime.arguments import CpuArray
from fusec.runtime.dlpack_capsules import Described
from fusec.runtime.gpu.device import Device, OutOfMemory
from fusec.runtime.gpu.discovery import refuse_after_fork
from fusec.runtime.gpu.exchange import Exchange
from fusec.runtime.memory import describe_bytes
from fusec.runtime.resident import ResidentArray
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
    is_exported = False
    """Whether another library has had it, and may still have work queued that uses it."""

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


class GpuArray(ResidentArray):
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

    def is_on(self, device: object) -> bool:
        return self.allocation.device is device

    def overlaps(self, other: object) -> bool:
        return isinstance(other, GpuArray) and self.allocation is other.allocation

    def described(self) -> Described:
        address = self._exchange().address_of(self.allocation.handle)
        return Described(address, self.shape, DType.of(self.dtype), None, True)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._exchange().dlpack_device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Shares its memory. Later work on the consumer's `stream` follows what computes it."""
        refuse_after_fork()
        exchange, array = self._exchange(), self
        if dl_device is not None and tuple(dl_device) != exchange.dlpack_device:
            if dl_device[0] != dlpack_capsules.HOST or copy is False:
                raise BufferError(f"a tensor on {self.allocation.device.name} is only shared there")
            return self.numpy().__dlpack__(max_version=max_version)
        if copy:
            allocation = Allocation(self.allocation.device, self.allocation.capacity)
            array = GpuArray(allocation, self.shape, self.dtype)
            exchange.copy(self.described(), array.described().address)
        array.allocation.is_exported = True
        if stream is not None and stream > 0:
            exchange.hold_back([stream])
        address, shape, dtype, *_ = array.described()
        assert dtype is not None
        device = exchange.dlpack_device
        return dlpack_capsules.make_capsule(array, address, shape, dtype, device, max_version)

    def _exchange(self) -> Exchange:
        if (exchange := self.allocation.device.exchange) is None:
            raise BufferError(
                "only arrays of the cuda target are shared through DLPack; use numpy()"
            )
        return exchange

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
                    if allocation.is_exported and self._device.exchange:
                        self._device.exchange.follow_all_streams()
                        allocation.is_exported = False
                    return allocation
        # Memory that was dropped is only freed when the queue gets past its last use.
        self._unawaited += size
        if self._unawaited > min(_MOST_UNAWAITED, self._device.limits.memory_bytes // 8):
            self._device.synchronize()
            self._unawaited = 0
        return Allocation(self._device, with_headroom(self._device, size))
