"""What runs CUDA in tests: the machine's GPU, or else the emulator."""

from functools import cache

import pytest

from fusec.runtime.gpu import discovery
from fusec.runtime.gpu.device import Unavailable
from tests.emulator.device import EmulatedDevice


@cache
def gpu_or_emulator():
    """Skips the test if there is neither."""
    try:
        return discovery.find_device("cuda")
    except Unavailable:
        pass
    try:
        return EmulatedDevice()
    except Unavailable as error:
        pytest.skip(f"there is no NVIDIA GPU, and {error}")


def is_emulated(device):
    return device.name.startswith("emulated ")
