"""Runs a plan so that a stray access crashes, and a stale or shared value shows in the result."""

import ctypes
import mmap
from functools import cache
from math import prod

import numpy as np

from fusec import FusecError
from fusec.dialects import index
from fusec.dialects.kernel import LaunchOp
from fusec.runtime.cpu import jit
from fusec.runtime.sizes import sizes_for

_KERNEL = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5, ctypes.c_int64)
_LIBC = ctypes.CDLL(None)


def _fenced(size, at_end):
    """Bytes of all ones, which is NaN, right against a page that cannot be touched."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    memory[:] = 255
    for fence in (0, page + inner):
        assert _LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (inner - size if at_end else 0)
    return memory[start : start + size]


def _array(shape, dtype, at_end, data=None):
    array = _fenced(prod(shape) * dtype.itemsize, at_end).view(dtype).reshape(shape)
    if data is not None:
        array[...] = data
    return array


def guarded_runner(plan, at_end, module=None):
    """Given the plan's lowered `module`, each tensor of the arena gets fences of its own."""
    steps = [op for op in module.walk() if isinstance(op, LaunchOp)] if module else None
    library = jit.Library(plan.code, {launch.symbol for launch in plan.launches})

    def copy(array):
        return _array(array.shape, array.dtype, at_end, array)

    def run(inputs):
        arrays = [copy(inputs[each.name]) for each in plan.inputs]
        sizes = sizes_for(plan, [array.shape for array in arrays])
        outputs = [_array(sizes.shape(each), each.dtype.numpy, at_end) for each in plan.outputs]
        spaces = {"input": arrays, "output": outputs, "weight": list(map(copy, plan.weights))}
        arena = _fenced(sizes[plan.arena_bytes], at_end)
        dims, status = np.array(list(sizes.dims.values()), np.int64), np.zeros(1, np.int32)

        @cache
        def alone(value):
            return _fenced(index.evaluate(value.owner.tensor.bytes, sizes.dims), at_end)

        def address(buffer, value):
            if buffer.space != "arena":
                return spaces[buffer.space][buffer.position].ctypes.data
            return alone(value).ctypes.data if value else arena.ctypes.data + sizes[buffer.position]

        for number, launch in enumerate(plan.launches):
            values = steps[number].buffers if steps else [None] * len(launch.buffers)
            kernel = _KERNEL(library.address(launch.symbol))
            buffers = np.array(list(map(address, launch.buffers, values)), np.uint64)
            scratch = _fenced(sizes[launch.scratch_bytes], at_end)
            fixed = buffers.ctypes.data, dims.ctypes.data
            # No task may depend on another, or on what it left behind unless it is told of it.
            previous = -1
            for task in reversed(range(sizes[launch.tasks])):
                if previous < 0 or task % 3 == at_end:
                    scratch[:], previous = 255, -1
                kernel(*fixed, task, scratch.ctypes.data, status.ctypes.data, previous)
                previous = task
            if status[0]:
                raise FusecError(plan.failures[status[0] - 1])
        return {each.name: array for each, array in zip(plan.outputs, outputs, strict=True)}

    return run
