"""Compiles cases for CUDA, and finds what runs them: a Hopper GPU, or else the emulator."""

import re
from functools import cache

from fusec import pipeline
from fusec.compiler import fg
from fusec.runtime.executable import Executable
from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.gpu.discovery import find_device
from tests.e2e.isolated import isolated_runner
from tests.emulator.device import EmulatedDevice
from tests.shims import require_emulator

ALGORITHMS = ["tma", "specialised", "simple"]


@cache
def hopper():
    try:
        device = find_device("cuda")
    except Unavailable:
        return None
    return device if device.limits.arch == "sm_90a" else None


def cuda_device(arch="sm_90a"):
    if not hopper():
        require_emulator()
    return hopper() or EmulatedDevice(arch)


def cuda_plan(case, arch="sm_90a", **options):
    options = pipeline.Options("cuda", arch, weights=case.weight_data(), **options)
    return pipeline.compile_plan(fg.parse(case.source), options)


def check_plan(case, plan, arch="sm_90a"):
    """In poisoned memory, and through the runtime."""
    device = cuda_device(arch)
    case.check(isolated_runner(plan, device=device), Executable(plan, None, device).run)


def feeds_of(plan):
    """The algorithm of each kernel that runs on tensor cores."""
    found = (re.search(r"feed = (\w+)", kernel.schedule or "") for kernel in plan.kernels)
    return [match[1] for match in found if match]
