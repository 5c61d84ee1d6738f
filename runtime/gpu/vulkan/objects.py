"""An opened Vulkan device, and the objects that it makes. Each is destroyed once it is dropped."""

import weakref
from collections.abc import Callable
from typing import Any

from fusec.runtime.gpu.discovery import is_inherited
from fusec.runtime.gpu.vulkan.adapters import Adapter, binding


class Owned:
    def __init__(self, device: Any, handle: Any, destroy: Callable[..., None]) -> None:
        self.handle = handle
        weakref.finalize(self, _destroy, destroy, device, handle).atexit = False


def _destroy(destroy: Callable[..., None], device: Any, handle: Any) -> None:
    if not is_inherited():
        destroy(device, handle, None)


class Buffer:
    def __init__(self, opened: "Opened", size: int, *wanted: int) -> None:
        """Its memory has the first of the `wanted` sets of flags that the device offers."""
        vk, device = opened.vk, opened.device
        copied = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | copied
        self._buffer = opened.create("Buffer", size=size, usage=usage)
        self.handle, self.size = self._buffer.handle, size
        needs = vk.vkGetBufferMemoryRequirements(device, self.handle)
        kind = next(
            number
            for flags in wanted
            for number, has in enumerate(opened.adapter.memory_types)
            if needs.memoryTypeBits >> number & 1 and has & flags == flags
        )
        request = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        self.memory = Owned(device, vk.vkAllocateMemory(device, request, None), vk.vkFreeMemory)
        vk.vkBindBufferMemory(device, self.handle, self.memory.handle, 0)


class Pipeline:
    def __init__(self, opened: "Opened", spirv: bytes, buffers: int, number_bytes: int) -> None:
        vk, device = opened.vk, opened.device
        stage, storage = vk.VK_SHADER_STAGE_COMPUTE_BIT, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        self._bindings = opened.create(
            "DescriptorSetLayout",
            flags=vk.VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR,
            pBindings=[
                vk.VkDescriptorSetLayoutBinding(number, storage, 1, stage)
                for number in range(buffers)
            ],
        )
        self.layout = opened.create(
            "PipelineLayout",
            pSetLayouts=[self._bindings.handle],
            pPushConstantRanges=[vk.VkPushConstantRange(stage, 0, number_bytes)],
        )
        module = opened.create("ShaderModule", codeSize=len(spirv), pCode=spirv)
        # The binding copies a structure, and frees what it points to with the original.
        entry = vk.VkPipelineShaderStageCreateInfo(stage=stage, module=module.handle, pName="main")
        wanted = vk.VkComputePipelineCreateInfo(stage=entry, layout=self.layout.handle)
        made = vk.vkCreateComputePipelines(device, vk.VK_NULL_HANDLE, 1, [wanted], None)
        self.code = Owned(device, made[0], vk.vkDestroyPipeline)


class Opened:
    """It takes time and memory, which listing devices and compiling do without."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.vk = adapter, binding()
        vk, has_f64 = self.vk, adapter.limits.has_f64
        queue = vk.VkDeviceQueueCreateInfo(
            queueFamilyIndex=adapter.queue_family, queueCount=1, pQueuePriorities=[1.0]
        )
        wanted = vk.VkDeviceCreateInfo(
            pQueueCreateInfos=[queue],
            ppEnabledExtensionNames=adapter.extensions,
            pEnabledFeatures=vk.VkPhysicalDeviceFeatures(
                shaderFloat64=has_f64, shaderInt64=has_f64
            ),
        )
        self.device = vk.vkCreateDevice(adapter.handle, wanted, None)

    def create(self, kind: str, **fields: object) -> Owned:
        vk = self.vk
        wanted = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        handle = getattr(vk, f"vkCreate{kind}")(self.device, wanted, None)
        return Owned(self.device, handle, getattr(vk, f"vkDestroy{kind}"))
