"""The devices of `hip` and `metal`, over mocks of their drivers that run kernels on the CPU.

The source is compiled as C++ for the machine in tests/emulator, which finds stray and misaligned
accesses, and takes the order of threads that is worst for a race. Arithmetic is the host's.
"""

from functools import cache

from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.gpu.hip import HipDevice
from fusec.runtime.gpu.metal import MetalDevice
from tests import toolchains
from tests.emulator import toolchain
from tests.shims import hip, metal


def require_emulator():
    if obstacle := toolchain.obstacle():
        toolchains.missing(obstacle)


@cache
def shim_device(platform, arch="gfx90a"):
    """For `hip`, the chip decides whether wavefronts have 32 lanes or 64."""
    require_emulator()
    if platform == "hip":
        return HipDevice(hip.Bindings(arch), 0)
    framework = metal.Framework()
    return MetalDevice(framework, framework, *framework.MTLCopyAllDevices())


@cache
def gpu_or_shim(platform):
    try:
        return find_device(platform)
    except Unavailable:
        return shim_device(platform)
