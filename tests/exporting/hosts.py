"""The examples' hosts for exported kernels, as functions from inputs to outputs."""

import json
import subprocess
from base64 import b64decode, b64encode
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pyopencl

from examples.export import opencl_host
from fusec import FusecError, pipeline
from fusec.compiler import fg
from fusec.dtypes import DType
from fusec.exporting import export
from fusec.lowering.gpu.families import FAMILIES
from tests import toolchains


def compiled(case, target, arch=None, **options):
    arch = arch or FAMILIES[target].any_chip
    options = pipeline.Options(target, arch, weights=case.weight_data(), **options)
    return pipeline.compile_plan(fg.parse(case.source), options)


def exported(plan, folder):
    """The path of its JSON."""
    return export(plan, folder).paths[-1]


def output_types(path):
    return {x["name"]: DType(x["type"]).numpy for x in json.loads(path.read_text())["outputs"]}


@cache
def opencl_context():
    return pyopencl.create_some_context(interactive=False)


def on_opencl(path):
    model, types = opencl_host.Model(path, opencl_context()), output_types(path)

    def run(inputs):
        bits = {k: x.view("u2") if x.dtype == DType.BF16.numpy else x for k, x in inputs.items()}
        try:
            return {name: array.view(types[name]) for name, array in model.run(bits).items()}
        except ValueError as error:
            raise FusecError(str(error)) from None

    return run


@contextmanager
def dawn():
    """Gives what `on_opencl` is, for WebGPU."""
    command = toolchains.program("node", "nodejs"), Path(__file__).with_name("serve.mjs")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as node:
        if node.stdout.readline() != "ready\n":
            toolchains.missing(
                "Dawn has no device; npm install webgpu, set NODE_PATH, and install a Vulkan driver"
            )
        yield lambda path: lambda inputs: _ask(node, path, inputs)


def _ask(node, path, inputs):
    sent = {
        k: {"shape": x.shape, "data": b64encode(x.tobytes()).decode()} for k, x in inputs.items()
    }
    print(json.dumps({"path": str(path), "inputs": sent}), file=node.stdin, flush=True)
    answer = json.loads(node.stdout.readline())
    if "error" in answer:
        raise FusecError(answer["error"])
    found = ((name, dtype, answer["outputs"][name]) for name, dtype in output_types(path).items())
    return {
        k: np.frombuffer(b64decode(x["data"]), dtype).reshape(x["shape"]) for k, dtype, x in found
    }
