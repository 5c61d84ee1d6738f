"""Runs what `fusec export -t opencl` wrote, with pyopencl and nothing of fusec's.

As a script, it runs the example nearest.fg:

python examples/export/opencl_host.py build/nearest.json
"""

import hashlib
import json
import operator
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

OPERATORS = {
    "add": operator.add,
    "mul": operator.mul,
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}
KINDS = {"f": "float", "i": "int", "u": "uint"}


def numpy_type(name):
    """NumPy has no bf16, so that travels as its bits."""
    special = {"bool": "bool", "bf16": "uint16"}
    return np.dtype(special.get(name) or KINDS[name[0]] + name[1:])


def read_file(folder, entry):
    content = (folder / entry["file"]).read_bytes()
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise ValueError(f"{entry['file']} is damaged, or from another export")
    return content


def sizes_for(plan, shapes):
    """The value of every size, for inputs of these shapes."""
    for tensor, shape in zip(plan["inputs"], shapes, strict=True):
        if len(shape) != len(tensor["shape"]):
            raise ValueError(f"{tensor['name']} must have the shape {tensor['declared']}")
    dims = [shapes[dim["input"]][dim["axis"]] for dim in plan["dims"]]
    sizes = []
    for kind, a, *b in plan["sizes"]:
        if kind in OPERATORS:
            sizes.append(OPERATORS[kind](sizes[a], sizes[b[0]]))
        else:
            sizes.append(a if kind == "const" else dims[a])
    for requirement in plan["requirements"]:
        if sizes[requirement["nonnegative"]] < 0:
            raise ValueError(requirement["message"])
    for tensor, shape in zip(plan["inputs"], shapes, strict=True):
        if list(shape) != [sizes[each] for each in tensor["shape"]]:
            raise ValueError(f"{tensor['name']} must have the shape {tensor['declared']}")
    return sizes


class Model:
    def __init__(self, path, context):
        path = Path(path)
        plan = self.plan = json.loads(path.read_text())
        if (plan["format"], plan["version"], plan["target"]) != ("fusec launch plan", 1, "opencl"):
            raise ValueError(f"{path} is not a plan of version 1 for OpenCL")
        self.context, self.queue = context, cl.CommandQueue(context)
        self.source = read_file(path.parent, plan["source"]).decode()
        self.programs = {}
        weights = read_file(path.parent, plan["weights"])
        self.weights = {}
        for number, buffer in enumerate(plan["buffers"]):
            if buffer["kind"] == "weight":
                _, size = plan["sizes"][buffer["bytes"]]
                data = np.frombuffer(weights, np.uint8, size, buffer["offset"])
                self.weights[number] = cl.Buffer(context, cl.mem_flags.READ_ONLY, size)
                cl.enqueue_copy(self.queue, self.weights[number], data)

    def kernels(self, wide):
        if wide not in self.programs:
            options = [*self.plan["source"]["options"], "-w"] + ["-DFUSEC_WIDE_INDEX"] * wide
            exact = cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
            if self.queue.device.single_fp_config & exact:
                options.append("-cl-fp32-correctly-rounded-divide-sqrt")
            program = cl.Program(self.context, self.source).build(options)
            entries = {launch["entry"] for launch in self.plan["launches"]}
            self.programs[wide] = {entry: cl.Kernel(program, entry) for entry in entries}
        return self.programs[wide]

    def run(self, inputs):
        """Takes and gives arrays by their names."""
        plan, queue = self.plan, self.queue
        arrays = [np.asarray(inputs[tensor["name"]], order="C") for tensor in plan["inputs"]]
        sizes = sizes_for(plan, [array.shape for array in arrays])
        buffers = [
            self.weights.get(number)
            or cl.Buffer(self.context, cl.mem_flags.READ_WRITE, sizes[buffer["bytes"]])
            for number, buffer in enumerate(plan["buffers"])
        ]
        for tensor, array in zip(plan["inputs"], arrays, strict=True):
            if array.dtype != numpy_type(tensor["type"]):
                raise TypeError(f"{tensor['name']} must have the type {tensor['type']}")
            if array.size:
                cl.enqueue_copy(queue, buffers[tensor["buffer"]], array)
        status, failure = plan["status"], np.zeros(1, np.int32)
        if status:
            cl.enqueue_copy(queue, buffers[status["buffer"]], failure)

        wide = sizes[plan["reach"]] >= 2**31
        types = {"u64": np.uint64, "index": np.int64 if wide else np.int32}
        for launch in plan["launches"]:
            if tasks := sizes[launch["tasks"]]:
                arguments = [
                    buffers[x["buffer"]] if "buffer" in x else types[x["type"]](sizes[x["number"]])
                    for x in launch["arguments"]
                ]
                kernel, threads = self.kernels(wide)[launch["entry"]], launch["threads"]
                kernel(queue, (tasks * threads,), (threads,), *arguments)

        if status:
            cl.enqueue_copy(queue, failure, buffers[status["buffer"]])
            if failure[0]:
                raise ValueError(status["messages"][failure[0] - 1])
        outputs = {}
        for tensor in plan["outputs"]:
            shape = [sizes[each] for each in tensor["shape"]]
            array = outputs[tensor["name"]] = np.empty(shape, numpy_type(tensor["type"]))
            if array.size:
                cl.enqueue_copy(queue, array, buffers[tensor["buffer"]])
        return outputs


if __name__ == "__main__":
    model = Model(sys.argv[1], cl.create_some_context(interactive=False))
    points, queries = np.float32([[0, 0], [10, 0], [0, 10]]), np.float32([[3, 4], [10, 2]])
    found = model.run({"points": points, "queries": queries})
    for query, (point, distance) in enumerate(zip(*found.values(), strict=True)):
        print(f"query {query} is {distance:g} from point {point}")
