"""Finds Vulkan's physical devices, and what each can do."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Literal

from fusec.runtime.gpu.bound import NUMBER_BYTES, likely_cores
from fusec.runtime.gpu.device import PARAMETER_BYTES, Limits, Unavailable

GET_A_DRIVER = (
    "install your GPU's driver and the loader (apt install libvulkan1), "
    "or a driver that runs on the CPU: conda install -c conda-forge mesa-lavapipe"
)
PUSH_DESCRIPTORS = "VK_KHR_push_descriptor"
PORTABILITY = "VK_KHR_portability_subset"
"""A device that has it, as on a Mac, must be opened with it."""
_LIST_PORTABLE = "VK_KHR_portability_enumeration"
_VERSION = 1 << 22 | 2 << 12
_LARGEST_BUFFER = 1 << 31
"""Drivers compute an access's byte in 32 bits."""


@cache
def binding() -> Any:
    try:
        return import_module("vulkan")
    except ImportError as error:
        raise Unavailable(
            f"the vulkan target needs its binding ({error}); "
            "install it: pip install 'fusec[vulkan]'"
        ) from None
    except OSError:
        raise Unavailable(f"Vulkan's loader is not installed; {GET_A_DRIVER}") from None


@dataclass(frozen=True)
class Adapter:
    handle: Any
    name: str
    kind: Literal["gpu", "accelerator", "cpu"]
    driver: str
    is_card: bool
    limits: Limits
    extensions: tuple[str, ...]
    """That it is opened with."""
    macros: tuple[str, ...]
    """Each has a shader ask for a promise about floats that this device can keep."""
    queue_family: int
    memory_types: tuple[int, ...]
    """The flags of each."""


def adapters() -> list[Adapter]:
    vk = binding()
    try:
        offered = {each.extensionName for each in vk.vkEnumerateInstanceExtensionProperties(None)}
        portable = _LIST_PORTABLE in offered
        application = vk.VkApplicationInfo(pEngineName="fusec", apiVersion=_VERSION)
        wanted = vk.VkInstanceCreateInfo(
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR * portable,
            pApplicationInfo=application,
            ppEnabledExtensionNames=[_LIST_PORTABLE] * portable,
        )
        handles = vk.vkEnumeratePhysicalDevices(vk.vkCreateInstance(wanted, None))
        found = [adapter for each in handles if (adapter := _describe(vk, each))]
    except vk.VkError as error:
        raise Unavailable(f"Vulkan finds no driver ({error!r}); {GET_A_DRIVER}") from None
    if not found:
        raise Unavailable(f"no device has Vulkan 1.2 and {PUSH_DESCRIPTORS}; {GET_A_DRIVER}")
    return sorted(found, key=lambda each: not each.is_card)


def _describe(vk: Any, handle: Any) -> Adapter | None:
    basic = vk.vkGetPhysicalDeviceProperties(handle)
    offered = {each.extensionName for each in vk.vkEnumerateDeviceExtensionProperties(handle, None)}
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
    computing = [n for n, x in enumerate(families) if x.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
    if basic.apiVersion < _VERSION or PUSH_DESCRIPTORS not in offered or not computing:
        return None
    pushed = vk.VkPhysicalDevicePushDescriptorPropertiesKHR()
    sizes = vk.VkPhysicalDeviceVulkan11Properties(pNext=pushed)
    later = vk.VkPhysicalDeviceVulkan12Properties(pNext=sizes)
    chain = vk.VkPhysicalDeviceProperties2(pNext=later)  # An address would not keep it alive.
    vk.lib.vkGetPhysicalDeviceProperties2(handle, vk.ffi.addressof(chain))
    features, most = vk.vkGetPhysicalDeviceFeatures(handle), basic.limits
    memory = vk.vkGetPhysicalDeviceMemoryProperties(handle)
    heaps = memory.memoryHeaps[0 : memory.memoryHeapCount]
    is_card = basic.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
    is_cpu = basic.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
    limits = Limits(
        cores=likely_cores(is_card, is_cpu),
        group_threads=min(most.maxComputeWorkGroupInvocations, most.maxComputeWorkGroupSize[0]),
        local_bytes=most.maxComputeSharedMemorySize,
        parameter_bytes=(most.maxPushConstantsSize // NUMBER_BYTES - 2) * PARAMETER_BYTES,
        memory_bytes=max(x.size for x in heaps if x.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT),
        buffer_bytes=min(
            most.maxStorageBufferRange // 16 * 16, sizes.maxMemoryAllocationSize, _LARGEST_BUFFER
        ),
        alignment=most.minStorageBufferOffsetAlignment,
        has_f64=bool(features.shaderFloat64 and features.shaderInt64),
        bindings=min(most.maxPerStageDescriptorStorageBuffers, pushed.maxPushDescriptors),
    )
    promises = {
        "FUSEC_KEEP_NAN": later.shaderSignedZeroInfNanPreserveFloat32,
        "FUSEC_KEEP_NAN_F64": later.shaderSignedZeroInfNanPreserveFloat64,
        "FUSEC_KEEP_SUBNORMALS": later.shaderDenormPreserveFloat32
        and later.denormBehaviorIndependence != vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE,
    }
    driver = b" ".join(map(vk.ffi.string, (later.driverName, later.driverInfo)))
    return Adapter(
        handle,
        basic.deviceName,
        "cpu" if is_cpu else "gpu",
        driver.decode(errors="replace"),
        is_card,
        limits,
        tuple(each for each in (PUSH_DESCRIPTORS, PORTABILITY) if each in offered),
        tuple(macro for macro, is_kept in promises.items() if is_kept),
        computing[0],
        tuple(each.propertyFlags for each in memory.memoryTypes[0 : memory.memoryTypeCount]),
    )
