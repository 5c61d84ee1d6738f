"""Vulkan devices, through the `vulkan` binding."""

from fusec.runtime.gpu.vulkan.device import devices

__all__ = ["devices"]
