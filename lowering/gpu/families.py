"""The capability record of each GPU platform: its chips, and what its language lacks."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from fusec.dialects.target import Target
from fusec.lowering.gpu.limits import CUDA_GPUS, GPUS, gpu_target


class Family(NamedTuple):
    chips: Mapping[str, Target]
    """By their names for `--arch`."""
    any_chip: str
    """What to compile for without a device."""
    restricted: Callable[[Target], Target] = lambda gpu: gpu
    """Takes away what the language has no words for."""


def _hip(gpu: Target) -> Target:
    """A wavefront of 64 exchanges registers as two warps would."""
    return replace(gpu, shuffles=True)


def _metal(gpu: Target) -> Target:
    """Of 31 places for buffers, the sizes take one and the status another."""
    return replace(gpu, has_f64=False, most_buffers=29)


def _vulkan(gpu: Target) -> Target:
    """Under NVIDIA's driver, work-groups that take more local memory than this run slower."""
    local_bytes = min(gpu.local_bytes, 24 << 10)
    return replace(gpu, has_pointers=False, has_i64=False, local_bytes=local_bytes)


def _webgpu(gpu: Target) -> Target:
    """Whatever the device offers, a browser must be able to run the same text."""
    return replace(_vulkan(_BROWSER), threads=gpu.threads, has_f64=False, stores_lanes=False)


_BROWSER = replace(GPUS["portable"], most_buffers=7, buffer_bytes=128 << 20)
"""WebGPU's default limits. The status takes the eighth buffer."""
_AMD = {
    arch: gpu_target(cores, group_threads=1024, local_bytes=64 << 10)
    for arch, cores in (("gfx90a", 104), ("gfx942", 304), ("gfx1030", 40), ("gfx1100", 48))
}
_APPLE = {"apple7": gpu_target(cores=16, group_threads=1024, local_bytes=32 << 10)}

FAMILIES = {
    "opencl": Family(GPUS, "portable"),
    # Every NVIDIA chip from sm_80 on has sm_86's instructions and local memory.
    "cuda": Family(CUDA_GPUS, "sm_86"),
    "hip": Family(_AMD, "gfx90a", _hip),
    "metal": Family(_APPLE, "apple7", _metal),
    "vulkan": Family({"portable": _BROWSER, "sm_90": _vulkan(GPUS["sm_90"])}, "portable", _vulkan),
    "webgpu": Family({"portable": _BROWSER}, "portable", _webgpu),
}
GPU_NAMES = tuple(dict.fromkeys(name for family in FAMILIES.values() for name in family.chips))
