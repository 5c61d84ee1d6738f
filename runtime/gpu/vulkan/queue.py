"""Records and submits a device's commands, each of which sees all that those before it wrote.

It calls the binding's C functions: their Python wrappers would take longer than a small kernel.
"""

import atexit
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusec.dtypes import Array
from fusec.runtime.gpu.bound import Bound
from fusec.runtime.gpu.discovery import is_inherited
from fusec.runtime.gpu.vulkan.objects import Buffer, Opened, Pipeline

_STAGING_BYTES = 8 << 20
_MOST_RUNNING = 64
"""Submissions. Each holds memory of the driver's."""
_FOREVER = (1 << 64) - 1


class Launch:
    """A pipeline with its arguments, which it keeps alive."""

    def __init__(self, vk: Any, pipeline: Pipeline, bound: Bound) -> None:
        self.pipeline, self.bound = pipeline, bound
        # One write runs on through the bindings after its first.
        self._write = vk.VkWriteDescriptorSet(
            descriptorCount=len(bound.buffers),
            descriptorType=vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            pBufferInfo=[(each.handle, 0, each.size) for each in bound.buffers],
        )
        self.descriptors = vk.ffi.addressof(self._write)


class _Submission:
    def __init__(self, opened: Opened, pool: Any) -> None:
        vk = opened.vk
        wanted = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.commands = vk.vkAllocateCommandBuffers(opened.device, wanted)[0]
        self.fence = opened.create("Fence")
        self.fences = vk.ffi.new("VkFence[]", [self.fence.handle])
        self._request = vk.VkSubmitInfo(pCommandBuffers=[self.commands])
        self.request = vk.ffi.addressof(self._request)
        self.uses: list[object] = []
        """What must not be destroyed while it runs."""


class Queue:
    """For one thread at a time."""

    def __init__(self, opened: Opened) -> None:
        self._opened, self._vk, self._lib = opened, opened.vk, opened.vk.lib
        vk, family = opened.vk, opened.adapter.queue_family
        self._queue = vk.vkGetDeviceQueue(opened.device, family, 0)
        resets = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        self._pool = opened.create("CommandPool", flags=resets, queueFamilyIndex=family)
        address = vk.lib.vkGetDeviceProcAddr(opened.device, b"vkCmdPushDescriptorSetKHR")
        self._push_descriptors = vk.ffi.cast("PFN_vkCmdPushDescriptorSetKHR", address)
        self._once = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._barrier = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
        )
        self._working = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        self._running, self._idle = deque[_Submission](), list[_Submission]()
        self._recording: _Submission | None = None

        shared = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        cached = shared | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
        self._staging = Buffer(opened, _STAGING_BYTES, cached, shared)
        mapped = vk.vkMapMemory(opened.device, self._staging.memory.handle, 0, _STAGING_BYTES, 0)
        self._staged = np.frombuffer(mapped, np.uint8)
        # A driver that is unloaded while it works may crash.
        atexit.register(lambda: is_inherited() or vk.lib.vkDeviceWaitIdle(opened.device))

    def record(self, launches: Sequence[tuple[Launch, int, int]]) -> None:
        vk, lib, commands = self._vk, self._lib, self._commands_using(launches)
        compute, stage = vk.VK_PIPELINE_BIND_POINT_COMPUTE, vk.VK_SHADER_STAGE_COMPUTE_BIT
        for launch, columns, rows in launches:
            layout, numbers = launch.pipeline.layout.handle, launch.bound.numbers
            self._wait_at(commands, self._working)
            lib.vkCmdBindPipeline(commands, compute, launch.pipeline.code.handle)
            self._push_descriptors(commands, compute, layout, 0, 1, launch.descriptors)
            lib.vkCmdPushConstants(commands, layout, stage, 0, len(numbers), numbers)
            lib.vkCmdDispatch(commands, columns, rows, 1)

    def submit(self) -> None:
        recorded, self._recording = self._recording, None
        if recorded:
            self._check(self._lib.vkEndCommandBuffer(recorded.commands))
            self._check(self._lib.vkQueueSubmit(self._queue, 1, recorded.request, *recorded.fences))
            self._running.append(recorded)

    def wait(self, most_left: int) -> None:
        """Lets go of the submissions that have ended, and waits until few enough are left."""
        device, running = self._opened.device, self._running
        while running:
            patience = _FOREVER if len(running) > most_left else 0
            result = self._lib.vkWaitForFences(device, 1, running[0].fences, True, patience)
            if result == self._vk.VK_TIMEOUT:
                return
            self._check(result)
            self._idle.append(ended := running.popleft())
            ended.uses.clear()

    def write(self, buffer: Buffer, data: Array, offset: int) -> None:
        for start in range(0, data.size, _STAGING_BYTES):
            part = data[start : start + _STAGING_BYTES]
            self._staged[: part.size] = part
            self._copy(self._staging, buffer, (0, offset + start, part.size))

    def read(self, buffer: Buffer, data: Array, offset: int) -> None:
        for start in range(0, data.size, _STAGING_BYTES):
            part = data[start : start + _STAGING_BYTES]
            self._copy(buffer, self._staging, (offset + start, 0, part.size))
            part[:] = self._staged[: part.size]

    def _copy(self, source: Buffer, target: Buffer, region: tuple[int, int, int]) -> None:
        commands = self._commands_using((source, target))
        self._wait_at(commands, self._working)
        self._lib.vkCmdCopyBuffer(commands, source.handle, target.handle, 1, [region])
        self._wait_at(commands, self._vk.VK_PIPELINE_STAGE_HOST_BIT)
        self.submit()
        self.wait(most_left=0)

    def _wait_at(self, commands: Any, stages: int) -> None:
        ffi = self._vk.ffi
        barriers = 1, ffi.addressof(self._barrier), 0, ffi.NULL, 0, ffi.NULL
        self._lib.vkCmdPipelineBarrier(commands, self._working, stages, 0, *barriers)

    def _commands_using(self, objects: object) -> Any:
        if self._recording is None:
            self.wait(most_left=_MOST_RUNNING)
            fresh = self._idle.pop() if self._idle else _Submission(self._opened, self._pool.handle)
            once = self._vk.ffi.addressof(self._once)
            self._check(self._lib.vkResetFences(self._opened.device, 1, fresh.fences))
            self._check(self._lib.vkBeginCommandBuffer(fresh.commands, once))
            self._recording = fresh
        self._recording.uses.append(objects)
        return self._recording.commands

    def _check(self, result: int) -> None:
        if result != self._vk.VK_SUCCESS:
            raise self._vk.exception_codes[result]
