"""Loads and stores touch their own lanes and nothing else, even beside unmapped memory."""

import ctypes
import mmap

import numpy as np
import pytest

from fusec.dtypes import DType
from fusec.lowering.llvm import ARCHITECTURES, find_chip
from tests.llvm.harness import HOST, Kernel, Program
from tests.llvm.samples import assert_same, random_bits

DTYPES = [DType.BOOL, DType.F16, DType.F32, DType.I64]
WIDTHS = [1, 12]
STRIDES = [1, -1, 0, 2, 3, -2, 7, "m", "gather"]
"""`m` is 5, but only at run time."""
FAMILY = [name for name in ARCHITECTURES if find_chip(name).triple == HOST.triple]
"""Each chooses its own means of access, so all are run, also those newer than this machine."""

libc = ctypes.CDLL(None)


def guarded_page(dtype):
    """A page between two that fault."""
    memory = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8).reshape(3, -1)
    for page in memory[::2]:
        assert libc.mprotect(ctypes.c_void_p(page.ctypes.data), mmap.PAGESIZE, 0) == 0
    return memory[1].view(dtype.numpy)


def access_kernel(direction, dtype, width, stride, masked):
    """Moves lanes between `lanes` and their places in `memory`, the first of which is `n`."""
    k = Kernel(f"{direction}.{width}.{stride}.{masked}", dtype, dtype, DType.BOOL, DType.I64)
    memory, lanes, masks, places = k.buffers
    mask = k.load(masks, 0, width) if masked else None
    offset = k.load(places, 0, width) if stride == "gather" else k.dim("n")
    step = {"m": k.dim("m"), "gather": 1}.get(stride, stride)
    if direction == "load":
        k.store(k.load(memory, offset, width, step, mask), lanes, 0)
    else:
        k.store(k.load(lanes, 0, width), memory, offset, step, mask)
    return k.finish()


def masks_of(width, masked, rng):
    if not masked:
        return [np.ones(width, bool)]
    prefixes = [np.arange(width) < count for count in range(width + 1)]
    return [*prefixes, *(~each for each in prefixes), *(rng.random((4, width)) < 0.5)]


def placements(width, stride, mask, size, rng):
    """The lanes' places, with the active ones pushed against either end of the memory."""
    step = 5 if stride == "m" else stride
    places = rng.permutation(3 * width)[:width] if stride == "gather" else np.arange(width) * step
    if not mask.any():
        return [places + size + 100]
    return [places - places[mask].min(), places + (size - 1 - places[mask].max())]


@pytest.mark.sampled(every=7)
@pytest.mark.parametrize("arch", FAMILY)
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_accesses(dtype, masked, arch):
    shapes = [(width, stride) for width in WIDTHS for stride in STRIDES]
    program = Program(
        [
            access_kernel(way, dtype, *shape, masked)
            for way in ("load", "store")
            for shape in shapes
        ],
        find_chip(arch),
    )
    rng = np.random.default_rng(0)
    memory = guarded_page(dtype)
    memory[:] = random_bits(dtype, len(memory), rng)
    for width, stride in shapes:
        for mask in masks_of(width, masked, rng):
            for places in placements(width, stride, mask, len(memory), rng):
                name, dims = f"{width}.{stride}.{masked}", {"n": places[0], "m": 5}

                lanes, expected = np.ones(width, dtype.numpy), np.zeros(width, dtype.numpy)
                expected[mask] = memory[places[mask]]
                program.run(f"load.{name}", memory, lanes, mask, places, **dims)
                assert_same(lanes, expected, f"load.{name}")

                lanes, expected = random_bits(dtype, width, rng), memory.copy()
                expected[places[mask]] = lanes[mask]
                program.run(f"store.{name}", memory, lanes, mask, places, **dims)
                assert_same(memory, expected, f"store.{name}")
