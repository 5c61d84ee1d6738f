"""Every graph of the table of miscompiles, on every target."""

import numpy as np
import pytest

from fusec.targets import TARGETS
from tests.onnx.miscompiles import TRAPS
from tests.onnx.text_models import Compiled


@pytest.mark.sampled(every=9)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", TRAPS)
def test_trap(name, target):
    with np.errstate(all="ignore"):
        trap = TRAPS[name]()
    Compiled(trap.model, target=target).check(trap.inputs, trap.expected)
