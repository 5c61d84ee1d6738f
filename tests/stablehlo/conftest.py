"""These tests run on jax's first device. For a GPU, see docs/stablehlo.md."""

import pytest

from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.gpu.stablehlo import find_device
from tests.toolchains import missing


@pytest.fixture(scope="session")
def device():
    try:
        return find_device()
    except Unavailable as error:
        missing(str(error))
