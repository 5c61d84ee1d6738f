"""Whole plans for AArch64, linked with a C driver and run under QEMU."""

import math
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec.pipeline import Options, compile_plan
from fusec.runtime.cpu import loader
from fusec.runtime.sizes import sizes_for
from tests.e2e.cases import CASES

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
DRIVER = Path(__file__).with_name("driver.c")
NAMES = [
    "arithmetic_bf16",
    "arithmetic_i8",
    "casts_from_f16",
    "casts_from_f32",
    "conv_3x3",
    "functions_f32",
    "functions_f64",
    "matmul_f16",
    "matmul_f32",
    "slices",
    "softmax",
    "take_past_the_end",
]

pytestmark = pytest.mark.skipif(
    not (sys.platform == "linux" and shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason=f"needs Linux with {COMPILER} and {EMULATOR}",
)


def link(plan, folder):
    code, program = folder / "kernels.o", folder / "program"
    code.write_bytes(plan.code.object)
    launches = "-DLAUNCHES=" + ",".join(launch.symbol for launch in plan.launches)
    subprocess.run([COMPILER, "-static", launches, DRIVER, code, "-o", program], check=True)
    return program


def link_by_ourselves(plan, folder):
    """With the image that the runtime would map, at a fixed address."""
    image, base = loader.Image(plan.code.object), 0x1000_0000
    image.write(memoryview(memory := bytearray(image.size)), base, find=None)
    (folder / "image").write_bytes(memory)
    (folder / "image.s").write_text('.section .image, "awx"\n.incbin "image"\n')
    symbols = [launch.symbol for launch in plan.launches]
    places = [f"-Wl,--defsym={name}={base + at}" for name, at in image.offsets(symbols).items()]
    places.append(f"-Wl,--section-start=.image={base:#x}")
    command = [COMPILER, "-static", f"-DLAUNCHES={','.join(symbols)}", DRIVER, "image.s", *places]
    subprocess.run([*command, "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def run(plan, program, inputs):
    arrays = [inputs[each.name] for each in plan.inputs]
    sizes = sizes_for(plan, [array.shape for array in arrays])
    shapes = [sizes.shape(output) for output in plan.outputs]
    image = bytearray()

    def place(data):
        start = len(image)
        image.extend(data + bytes(-len(data) % 64))
        return start

    def garbage(count):
        return place(b"\xff" * count)

    garbage(8 * (4 + sum(2 + len(launch.buffers) for launch in plan.launches)))
    dims = place(np.array(list(sizes.dims.values()), np.int64).tobytes())
    scratch = garbage(max(sizes[launch.scratch_bytes] for launch in plan.launches))
    arena = garbage(sizes[plan.arena_bytes])
    places = {
        "input": [place(array.tobytes()) for array in arrays],
        "weight": [place(array.tobytes()) for array in plan.weights],
        "output": [
            garbage(math.prod(shape) * output.dtype.bytes)
            for output, shape in zip(plan.outputs, shapes, strict=True)
        ],
    }
    words = [len(image), 0, dims, scratch]
    for launch in plan.launches:
        words += [sizes[launch.tasks], len(launch.buffers)]
        words += [
            arena + sizes[each.position]
            if each.space == "arena"
            else places[each.space][each.position]
            for each in launch.buffers
        ]
    image[: 8 * len(words)] = np.array(words, np.int64).tobytes()

    image = subprocess.run([EMULATOR, program], input=image, capture_output=True, check=True).stdout
    if status := np.frombuffer(image, np.int64, 2)[1]:
        raise fusec.FusecError(plan.failures[status - 1])
    return {
        output.name: np.ndarray(shape, output.dtype.numpy, image, start)
        for output, shape, start in zip(plan.outputs, shapes, places["output"], strict=True)
    }


@pytest.mark.sampled(every=12)
@pytest.mark.parametrize("name", NAMES)
def test_under_qemu(name, tmp_path):
    (case,) = (each for each in CASES if each.name == name)
    options = Options(arch="aarch64", weights=case.weight_data())
    plan = compile_plan(fusec.parse(case.source), options)
    for linker in link, link_by_ourselves:
        case.check(partial(run, plan, linker(plan, tmp_path)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["u8_by_i8_weights", "extremes_do_not_saturate", "convolutions"])
def test_dot_products_under_qemu(name, tmp_path):
    (case,) = (each for each in CASES if each.name == f"bytes_{name}")
    options = Options(arch="aarch64+dotprod", weights=case.weight_data())
    plan = compile_plan(fusec.parse(case.source), options)
    assert plan.code.features == ("dotprod",)
    case.check(partial(run, plan, link(plan, tmp_path)))
