"""Tensors in the memory of one of XLA's devices."""

from fusec.dtypes import Array
from fusec.runtime import memory
from fusec.runtime.gpu.device import Handle
from fusec.runtime.gpu.discovery import refuse_after_fork
from fusec.runtime.gpu.stablehlo import XlaDevice
from fusec.runtime.resident import ResidentArray


class XlaArray(ResidentArray):
    """XLA's buffers never change, so a call that writes this array gives it another."""

    def __init__(self, device: XlaDevice, buffer: Handle) -> None:
        super().__init__(buffer.shape, buffer.dtype)
        self.device, self.buffer = device, buffer

    @staticmethod
    def copy_of(device: XlaDevice, dense: Array) -> "XlaArray":
        memory.require(dense.nbytes, "a copy of the tensor")
        buffer = device.upload(dense.copy())
        device.watch(buffer)
        return XlaArray(device, buffer)

    def numpy(self) -> Array:
        refuse_after_fork()
        return self.device.view(self.buffer).copy()

    def is_on(self, device: object) -> bool:
        return self.device is device

    def overlaps(self, other: object) -> bool:
        return self is other
