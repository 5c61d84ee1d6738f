"""Runs a plan on a GPU with a poisoned buffer of its own for each tensor.

An element that is never written then shows in the result, and a write past the end in the margin.
Without a margin, a simulator sees every stray access: the runtime's arena would hide most of them.
"""

from functools import cache
from math import prod

import numpy as np

from fusec import FusecError
from fusec.runtime.gpu.arrays import WIDEST_ACCESS
from fusec.runtime.gpu.device import Grid, MapLayout
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.sizes import sizes_for

POISON = 255
"""Bytes of all ones are NaN."""


class _Tensor:
    def __init__(self, device, size, margin, data=None):
        self.device, self.size = device, size
        # Kernels may load the first element of an empty tensor.
        self.contents = np.full((size or WIDEST_ACCESS) + margin, POISON, np.uint8)
        if data is not None:
            self.contents[:size] = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        self.handle = device.allocate(self.contents.size)
        device.write(self.handle, self.contents)

    def read(self):
        self.device.read(self.handle, self.contents)
        assert (self.contents[self.size :] == POISON).all(), "a kernel wrote past a tensor's end"
        return self.contents[: self.size]


def _layout(form, sizes):
    lengths = tuple(sizes[each] or 1 for each in form.sizes)  # A map cannot be empty.
    strides = tuple(sizes[each] for each in form.strides)
    windows = form.lower, form.upper, form.steps
    return MapLayout(form.element_bytes, lengths, strides, form.box, *windows)


def isolated_runner(plan, wide=False, margin=4096, device=None):
    device = device or find_device(plan.platform)
    program = device.build(plan.code.text, wide)
    kernel_of = cache(lambda symbol: device.kernel(program, symbol))

    def copy(array):
        return _Tensor(device, array.nbytes, margin, array)

    def run(inputs):
        arrays = [inputs[each.name] for each in plan.inputs]
        sizes = sizes_for(plan, [array.shape for array in arrays])
        dims = [np.array(size, np.int64 if wide else np.int32) for size in sizes.dims.values()]
        status = copy(np.zeros(1, np.int32))
        outputs = [
            _Tensor(device, prod(sizes.shape(each)) * each.dtype.bytes, margin)
            for each in plan.outputs
        ]
        spaces = {
            "input": list(map(copy, arrays)),
            "weight": list(map(copy, plan.weights)),
            "output": outputs,
        }
        arena = {}

        def tensor(buffer, size):
            if buffer.space != "arena":
                return spaces[buffer.space][buffer.position]
            # Empty tensors that are in use at once have one place, and WebGPU binds none twice.
            if (key := (sizes[buffer.position], sizes[size] or object())) not in arena:
                arena[key] = _Tensor(device, sizes[size], margin)
            return arena[key]

        for launch in plan.launches:
            if not sizes[launch.tasks]:
                continue
            kernel = kernel_of(launch.symbol)
            device.set_local_bytes(kernel, launch.local_bytes)
            buffers = [each.handle for each in map(tensor, launch.buffers, launch.buffer_bytes)]
            values = buffers + [np.uint64(0).tobytes() for _ in launch.offsets]
            values += [dims[position].tobytes() for position in launch.dims]
            values += [status.handle] * launch.fails
            for form in launch.maps:
                values.append(device.tensor_map(buffers[form.buffer], 0, _layout(form, sizes)))
            device.set_arguments([(kernel, *each) for each in enumerate(values)])
            device.launch([Grid(kernel, sizes[launch.tasks], launch.threads)])
        for each in arena.values():
            each.read()
        if failure := status.read().view(np.int32)[0]:
            raise FusecError(plan.failures[failure - 1])
        return {
            each.name: output.read().view(each.dtype.numpy).reshape(sizes.shape(each))
            for each, output in zip(plan.outputs, outputs, strict=True)
        }

    return run
