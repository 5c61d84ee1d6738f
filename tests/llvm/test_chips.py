"""The table of chips, and the machine code for each, including those that cannot run here."""

import os
import re

import llvmlite.binding as llvm
import pytest

from fusec.dialects import kernel
from fusec.dialects.kernel import Lanes
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.errors import FusecError
from fusec.lowering.llvm import ARCHITECTURES, assembly, emit, find_chip
from tests.llvm.harness import HOST, Kernel, cast_kernel, operation
from tests.llvm.test_memory import access_kernel

F32 = DType.F32


def assembly_of(kernels, chip):
    return assembly(emit(kernels, ["n", "m"], chip).text, chip)


def test_host():
    assert all(llvm.get_host_cpu_features()[each] for each in HOST.features)
    assert HOST.triple == llvm.get_process_triple()
    assert 16 * 1024 <= HOST.target.l1_bytes < HOST.target.l2_bytes
    assert 1 <= HOST.target.threads <= os.cpu_count()


def test_options():
    target = find_chip("x86-64-v4", scalar=True, threads=5).target
    assert (target.vector_bytes, target.threads) == (0, 5)


def test_unknown_name():
    with pytest.raises(FusecError, match=r"'avx9'.*x86-64-v2, x86-64-v3, x86-64-v4, aarch64"):
        find_chip("avx9")


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_code_needs_no_library(arch):
    """These are the types and operations for which LLVM is apt to call one."""
    wide = [F32, DType.F64, DType.U64]
    kernels = [
        operation(name, dtype, 5)
        for name, op in SCALAR_OPS.items()
        for dtype in wide
        if dtype in op.accepts
    ]
    pairs = [(a, b) for a in [DType.F16, DType.BF16, *wide] for b in [DType.F16, DType.BF16, *wide]]
    kernels += [cast_kernel(source, target, 5) for source, target in pairs]
    text = assembly_of(kernels, find_chip(arch))
    called = set(re.findall(r"^\s+(?:callq|bl|jmp|b)\s+[*_]?([a-z_]\w*)", text, re.MULTILINE))
    assert called == {"fusec"}


@pytest.mark.parametrize(
    ("stride", "load", "store"),
    [(1, "vmovups", "vmovups"), (2, "vmovups", "vextractps"), ("gather", "vgather", "vscatter")],
)
def test_avx512_uses_mask_registers(stride, load, store):
    chip = find_chip("x86-64-v4")
    loading, storing = (
        assembly_of([access_kernel(way, F32, 16, stride, True)], chip) for way in ("load", "store")
    )
    assert re.search(rf"{load}.*mm.*\{{%k\d\}}", loading)
    assert store in storing


def matmul_tile(rows, width, unroll):
    k = Kernel("tile", F32, F32, F32)
    a, b, c = k.buffers

    def step(i, *sums):
        offset = k.apply("mul", i, width)
        right = k.load(b, offset, width)
        k.make(kernel.PrefetchOp, [b, k.apply("add", offset, 512)])
        lefts = (k.load(a, k.apply("add", i, 272 * row)) for row in range(rows))
        return [
            k.apply("fma", k.splat(left, width), right, s)
            for left, s in zip(lefts, sums, strict=True)
        ]

    zeros = [k.constant(0.0, Lanes(F32, width))] * rows
    for row, total in enumerate(k.loop(0, 256, 1, step, zeros, unroll)):
        k.store(total, c, row * width)
    return k.finish()


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("unroll", [1, 4])
@pytest.mark.parametrize(
    ("arch", "rows", "width", "multiply", "broadcast"),
    [
        ("x86-64-v3", 6, 16, r"vfmadd.*ymm", r"vbroadcastss\s+\d*\("),
        ("x86-64-v3", 4, 24, r"vfmadd.*ymm", r"vbroadcastss\s+\d*\("),
        ("x86-64-v4", 8, 48, r"vfmadd.*zmm", r"vbroadcastss\s+\d*\("),
        ("aarch64", 6, 16, r"fmla\s+v\d+\.4s", r"(ldr\s+s|ldur\s+s|ld1r)"),
    ],
)
def test_matmul_tile_stays_in_registers(arch, rows, width, multiply, broadcast, unroll):
    chip = find_chip(arch)
    text = assembly_of([matmul_tile(rows, width, unroll)], chip)
    loop = re.search(r"^(\.?LBB\w+):.*\1$", text, re.MULTILINE | re.DOTALL)[0]
    assert len(re.findall(multiply, loop)) == unroll * rows * width // chip.target.lanes(4)
    assert re.search(broadcast, loop)
    assert not re.search(r"%rsp|\[sp", loop)


def test_scalar_code_stays_scalar():
    k = Kernel("copy", F32, F32)
    values = [k.load(k.buffers[0], i) for i in range(16)]
    for i, value in enumerate(values):
        k.store(value, k.buffers[1], i)
    kernels = [k.finish(), operation("exp", F32, 1)]
    text = assembly_of(kernels, find_chip("x86-64-v3", scalar=True))
    assert not re.search(r"ymm|vmovups|vfmadd\w*ps", text)
