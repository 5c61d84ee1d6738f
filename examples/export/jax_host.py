"""Runs what `fusec export -t stablehlo` wrote, with jax and without fusec.

python jax_host.py build/NAME.json inputs.npz outputs.npz
"""

import json
import operator
import re
import sys
from pathlib import Path

import jax
import numpy as np
from jax.extend import backend

TYPES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "bool": "bool"}
STEPS = {
    "add": operator.add,
    "mul": operator.mul,
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}


def dtype(name):
    return jax.numpy.dtype(re.sub("[a-z]+", lambda letters: TYPES[letters[0]], name))


def sizes_for(plan, inputs):
    dims = [inputs[each["input"]].shape[each["axis"]] for each in plan["dims"]]
    sizes = []
    for kind, *operands in plan["sizes"]:
        if kind in STEPS:
            sizes.append(STEPS[kind](*(sizes[each] for each in operands)))
        else:
            sizes.append(dims[operands[0]] if kind == "dim" else operands[0])
    for each in plan["requirements"]:
        if sizes[each["nonnegative"]] < 0:
            sys.exit(each["message"])
    for each, array in zip(plan["inputs"], inputs, strict=True):
        shape = tuple(sizes[size] for size in each["shape"])
        if (array.dtype, array.shape) != (dtype(each["type"]), shape):
            sys.exit(f"{each['name']} must be {each['type']}{list(shape)}")
    return sizes


def call(path, given):
    plan = json.loads(path.read_text())
    inputs = [given[each["name"]] for each in plan["inputs"]]
    sizes = sizes_for(plan, inputs)
    text = path.with_name(plan["source"]["file"]).read_text()
    text = re.sub(r"\$\{(\d+)\}", lambda blank: str(sizes[int(blank[1])]), text)
    data = path.with_name(plan["weights"]["file"]).read_bytes()
    constants = [
        np.ndarray(each["extents"], dtype(each["type"]), data, each["offset"])
        for each in plan["constants"]
    ]

    device = jax.local_devices()[0]
    options = backend.get_compile_options(1, 1, env_options_overrides=plan["source"]["options"])
    program = device.client.compile_and_load(text, [device], options)
    with jax.enable_x64(True):  # or jax narrows 64-bit types
        arguments = jax.device_put([*inputs, *constants], device)
    shards = program.execute_sharded(arguments).disassemble_into_single_device_arrays()
    results = [np.asarray(only) for (only,) in shards]

    if plan["status"] and (status := int(results.pop())):
        sys.exit(plan["status"]["messages"][status - 1])
    return {each["name"]: array for each, array in zip(plan["outputs"], results, strict=True)}


if __name__ == "__main__":
    description, inputs_file, outputs_file = sys.argv[1:]
    np.savez(outputs_file, **call(Path(description), np.load(inputs_file)))
