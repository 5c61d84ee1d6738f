"""A model compiles to the same bytes in any process. They include all of the emitted code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPT = """if True:
    import hashlib, random, sys
    from fusec import pipeline, request
    from fusec.runtime import artifact

    # Sets of objects follow their addresses, and interned ones what was compiled before.
    seed, model, *chips = sys.argv[1:]
    noise = random.Random(seed)
    clutter = [bytes(noise.randrange(500)) for _ in range(noise.randrange(50_000))][::3]
    for chip in chips[:: (-1) ** int(seed)]:
        target, _, arch = chip.partition(":")
        options = request.options(target=target, arch=arch or None)
        plan = pipeline.compile_plan(request.read_source(model), options)
        print(chip, hashlib.sha256(artifact.dumps(plan)).hexdigest())
"""
CHIPS = (
    *("cpu", "cuda:sm_90a", "scalar", "cpu:aarch64", "opencl:portable", "hip:gfx90a"),
    *("metal:apple7", "vulkan:portable", "webgpu:portable", "stablehlo"),
)


def digests(seed, model, chips):
    command = sys.executable, "-c", SCRIPT, str(seed), EXAMPLES / model, *chips
    environment = os.environ | {"PYTHONHASHSEED": str(seed)}
    return sorted(subprocess.check_output(command, env=environment, text=True).splitlines())


@pytest.mark.parametrize(
    ("model", "chips"),
    [
        ("custom_norm.fg", CHIPS[:2]),
        pytest.param("model.fg", CHIPS, marks=pytest.mark.slow),
        pytest.param("conv_block.fg", CHIPS, marks=pytest.mark.slow),
    ],
)
def test_the_bytes_depend_on_no_hash_address_or_earlier_compilation(model, chips):
    first = digests(1, model, chips)
    assert len(first) == len(chips)
    assert first == digests(2, model, chips)
