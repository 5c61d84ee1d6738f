"""A Vulkan device, as the shared runtime uses it."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cached_property
from threading import Lock

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.gpu import glslang
from fusec.runtime.gpu.bound import BindingDevice, Bound
from fusec.runtime.gpu.device import Device, Handle, OutOfMemory
from fusec.runtime.gpu.vulkan.adapters import Adapter, adapters, binding
from fusec.runtime.gpu.vulkan.objects import Buffer, Opened, Pipeline
from fusec.runtime.gpu.vulkan.queue import Launch, Queue


def devices() -> list[Device]:
    found = adapters()
    glslang.program()
    return [*map(VulkanDevice, found)]


class VulkanDevice(BindingDevice):
    def __init__(self, adapter: Adapter) -> None:
        super().__init__(adapter.name, adapter.kind, adapter.driver, adapter.limits)
        self._vk, self._adapter, self._lock = binding(), adapter, Lock()
        self.macros = adapter.macros

    @cached_property
    def _opened(self) -> Opened:
        return Opened(self._adapter)

    @cached_property
    def _queue(self) -> Queue:
        return Queue(self._opened)

    @contextmanager
    def _driving(self) -> Generator[None]:
        vk = self._vk
        try:
            with self._lock:
                yield
        except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects):
            raise OutOfMemory(f"{self.name} is out of memory") from None
        except (vk.VkError, vk.VkException) as error:
            name = type(error).__name__
            raise FusecError(f"the Vulkan driver of {self.name} reports {name}") from None

    def allocate(self, size: int) -> Handle:
        with self._driving():
            return Buffer(self._opened, size, self._vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)

    def _write(self, memory: Handle, data: Array, offset: int) -> None:
        self._queue.write(memory, data, offset)

    def _read(self, memory: Handle, data: Array, offset: int) -> None:
        self._queue.read(memory, data, offset)

    def _wait(self) -> None:
        self._queue.wait(most_left=0)

    def _build(self, text: str) -> dict[str, bytes]:
        return glslang.modules(text, self.macros)

    def _pipeline(self, code: dict[str, bytes], symbol: str, example: Bound) -> Pipeline:
        return Pipeline(self._opened, code[symbol], len(example.buffers), len(example.numbers))

    def _bind(self, pipeline: Pipeline, bound: Bound) -> Launch:
        return Launch(self._vk, pipeline, bound)

    def _record(self, launches: Sequence[tuple[Launch, int, int]]) -> None:
        self._queue.record(launches)

    def _submit(self) -> None:
        self._queue.submit()
