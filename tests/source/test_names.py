"""Names that mean something in a GPU's language, from a user's model to its result."""

import numpy as np
import pytest

import fusec
from fusec.runtime.executable import plan_of
from fusec.runtime.gpu.platforms import PLATFORMS
from tests.source.harness import check_with_nvrtc

pytestmark = pytest.mark.sampled(every=48)

NAMES = ["shared", "class", "min", "threadIdx", "float4", "norm", "y1", "j0"]
PLAIN = [f"plain{number}" for number in range(len(NAMES))]


def compiled(target, name, inputs, dims):
    parameters = ", ".join(f"{x}: f32[{dim}]" for x, dim in zip(inputs, dims, strict=True))
    total = " + ".join(f"{x}[-1]" for x in inputs)
    source = f"graph {name}({parameters}) {{ return {total} }}"
    executable = fusec.compile(fusec.parse(source), target)
    if target == "cuda":
        check_with_nvrtc(plan_of(executable).code.text)
    return executable


@pytest.mark.parametrize("target", PLATFORMS)
@pytest.mark.parametrize(("inputs", "dims"), [(NAMES, PLAIN), (PLAIN, NAMES)], ids=["in", "dim"])
def test_inputs_and_dimensions(target, inputs, dims):
    arrays = [np.arange(2 + n, dtype=np.float32) for n in range(len(NAMES))]
    assert compiled(target, "g", inputs, dims)(*arrays) == sum(each[-1] for each in arrays)


@pytest.mark.parametrize("target", PLATFORMS)
@pytest.mark.parametrize("name", NAMES)
def test_graphs(target, name):
    assert compiled(target, name, ["x"], [3])(np.arange(3, dtype=np.float32)) == 2
