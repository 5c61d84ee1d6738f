"""This CPU's ceilings, measured with two small LLVM loops that owe nothing to the compiler."""

import ctypes
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from fusec.dtypes import Array
from fusec.runtime import memory
from fusec.runtime.cpu import jit
from fusec.runtime.host import physical_memory
from fusec.runtime.plan import Roofline

_TRIALS = 8
_SECONDS_PER_LOOP = 0.3
"""A slow machine gets fewer trials."""
_FMA_STEPS = 5_000_000
_STREAM_BYTES = 256 << 20
_STREAM_BYTES_PER_THREAD = 16 << 20
"""The larger of the two is well past the last cache."""


class Peaks(NamedTuple):
    flops_per_second: float
    """Of f32 multiply-adds, which count as two."""
    bytes_per_second: float

    @staticmethod
    def of(model: Roofline) -> "Peaks":
        cores = model.cores
        return Peaks(2 * cores * model.instructions_per_second, cores * model.bytes_per_second)


def measure_peaks(threads: int) -> Peaks:
    return Peaks(_fma_peak(threads), _bandwidth(threads))


def vector_lanes() -> int:
    """Of f32, in this CPU's widest registers."""
    features = _host_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


def _host_features() -> Any:
    return import_module("llvmlite.binding").get_host_cpu_features()


def _fma_peak(threads: int) -> float:
    lanes = vector_lanes()
    vector = f"<{lanes} x float>"
    # Enough independent chains to hide the latency, and few enough to stay in registers.
    has_few_registers = lanes < 16 and jit.system_of(jit.host_triple())[0] == "x86_64"
    chains = range(12 if has_few_registers else 24)
    before = [f"%factor = load {vector}, ptr %data"]
    before += (f"%first{n} = load volatile {vector}, ptr %data" for n in chains)
    body = [f"%sum{n} = phi {vector} [%first{n}, %entry], [%next{n}, %loop]" for n in chains]
    body += (
        f"%next{n} = call {vector} @llvm.fmuladd.v{lanes}f32"
        f"({vector} %factor, {vector} %factor, {vector} %sum{n})"
        for n in chains
    )
    after = [f"store volatile {vector} %next{n}, ptr %data" for n in chains]
    buffers = [_zeros(4 * lanes) for _ in range(threads)]
    seconds = _best_time(_loop(_FMA_STEPS, body, before, after), buffers)
    return 2 * lanes * len(chains) * _FMA_STEPS * threads / seconds


def _bandwidth(threads: int) -> float:
    """Reads plus writes of an update in place, which fetches no line only to overwrite it."""
    lanes = vector_lanes()
    vector = f"<{lanes} x float>"
    body = [
        f"%at = getelementptr {vector}, ptr %data, i64 %step",
        f"%old = load {vector}, ptr %at",
        f"%new = fneg {vector} %old",
        f"store {vector} %new, ptr %at",
    ]
    size = max(_STREAM_BYTES, _STREAM_BYTES_PER_THREAD * threads)
    steps = min(size, physical_memory() // 8) // (4 * lanes * threads)
    buffers = [_zeros(4 * lanes * steps) for _ in range(threads)]
    return 2 * sum(each.nbytes for each in buffers) / _best_time(_loop(steps, body), buffers)


def _zeros(size: int) -> Array:
    """Aligned, and not yet touched, so that the thread that uses it gets memory near its core."""
    return memory.Block(size).array((size,), np.dtype(np.uint8))


def _loop(
    steps: int, body: Sequence[str], before: Sequence[str] = (), after: Sequence[str] = ()
) -> jit.Library:
    chip = f'"target-cpu"="{jit.host_chip()}" "target-features"="{_host_features().flatten()}"'
    lines = [
        f"define void @loop(ptr %data) nounwind {chip} {{",
        "entry:",
        *before,
        "br label %loop",
        "loop:",
        "%step = phi i64 [0, %entry], [%following, %loop]",
        *body,
        "%following = add i64 %step, 1",
        f"%more = icmp ult i64 %following, {steps}",
        "br i1 %more, label %loop, label %exit",
        "exit:",
        *after,
        "ret void",
        "}",
    ]
    return jit.Library(jit.assemble("\n".join(lines), jit.host_triple()), ["loop"])


def _best_time(library: jit.Library, buffers: Sequence[Array]) -> float:
    """The shortest time in which a thread for each buffer runs the loop over it."""
    loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address("loop"))
    with ThreadPoolExecutor(len(buffers)) as pool:

        def trial() -> float:
            start = time.perf_counter()
            list(pool.map(loop, map(memory.address, buffers)))
            return time.perf_counter() - start

        trial()  # starts the threads, and faults the pages in
        times: list[float] = []
        while len(times) < _TRIALS and sum(times) < _SECONDS_PER_LOOP:
            times.append(trial())
    return min(times)
