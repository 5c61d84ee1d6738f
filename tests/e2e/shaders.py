"""Compiles and checks cases for Vulkan and WebGPU, on whatever device is here."""

from fusec import pipeline
from fusec.compiler import fg
from fusec.runtime.executable import Executable
from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.gpu.discovery import find_device
from tests.e2e.isolated import isolated_runner
from tests.toolchains import missing

SHADER_TARGETS = ("vulkan", "webgpu")


def device_of(target):
    try:
        return find_device(target)
    except Unavailable as error:
        missing(str(error))


def plan_for(case, target, arch=None):
    """Without an `arch`, for the device."""
    if arch is None:
        device_of(target)
    options = pipeline.Options(target, arch, weights=case.weight_data())
    return pipeline.compile_plan(fg.parse(case.source), options)


def check_plan(case, plan):
    """In poisoned memory, and through the runtime."""
    device = device_of(plan.platform)
    case.check(isolated_runner(plan, device=device), Executable(plan, None, device).run)
