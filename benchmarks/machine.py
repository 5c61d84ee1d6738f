"""This machine's ceilings, measured with two small LLVM loops that owe nothing to fusec."""

import ctypes
import platform
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numpy.typing import NDArray

TRIALS = 8
FMA_STEPS = 5_000_000
STREAM_BYTES = 512 << 20  # Well past the last cache.

I64 = ir.IntType(64)
LoopBody = Callable[[ir.IRBuilder, ir.Value, ir.Value], None]
"""Emits one step, given a pointer to vectors and the step's number."""


@dataclass(frozen=True)
class Machine:
    name: str
    threads: int
    flops_per_second: float
    bytes_per_second: float


def measure_machine(threads: int) -> Machine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    name = f"{platform.machine()} {llvm.get_host_cpu_name()} with {32 * lanes}-bit vectors"
    return Machine(name, threads, fma_peak(lanes, threads), bandwidth(lanes, threads))


def fma_peak(lanes: int, threads: int) -> float:
    # Enough independent chains to hide the latency, and few enough to stay in registers.
    chains = 12 if lanes == 8 else 24

    def multiply_add(builder: ir.IRBuilder, data: ir.Value, _: ir.Value) -> None:
        vector = data.type.pointee
        signature = ir.FunctionType(vector, [vector] * 3)
        fma = ir.Function(builder.module, signature, f"llvm.fma.v{lanes}f32")
        half = ir.Constant(vector, [0.5] * lanes)
        for chain in range(chains):
            address = builder.gep(data, [I64(chain)])
            value = builder.load(address, align=4)
            builder.store(builder.call(fma, [half, half, value]), address, align=4)

    buffers = [np.ones((chains, lanes), np.float32) for _ in range(threads)]
    seconds = best_time(multiply_add, buffers, FMA_STEPS)
    return 2 * lanes * chains * FMA_STEPS * threads / seconds


def bandwidth(lanes: int, threads: int) -> float:
    """Reads plus writes of an update in place, which fetches no line only to overwrite it."""

    def negate(builder: ir.IRBuilder, data: ir.Value, step: ir.Value) -> None:
        address = builder.gep(data, [step])
        builder.store(builder.fneg(builder.load(address, align=4)), address, align=4)

    steps = STREAM_BYTES // (4 * lanes * threads)
    buffers = [np.ones((steps, lanes), np.float32) for _ in range(threads)]
    return 2 * STREAM_BYTES / best_time(negate, buffers, steps)


def best_time(body: LoopBody, buffers: list[NDArray[np.float32]], steps: int) -> float:
    """The shortest time in which a thread for each buffer runs the loop over it."""
    engine = compile_loop(body, lanes=buffers[0].shape[1], steps=steps)
    loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("loop"))
    times: list[float] = []
    with ThreadPoolExecutor(len(buffers)) as pool:
        for _ in range(TRIALS):
            started = time.perf_counter()
            list(pool.map(loop, [buffer.ctypes.data for buffer in buffers]))
            times.append(time.perf_counter() - started)
    return min(times)


def compile_loop(body: LoopBody, lanes: int, steps: int) -> llvm.ExecutionEngine:
    pointer = ir.VectorType(ir.FloatType(), lanes).as_pointer()
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [pointer]), "loop")
    entry, loop, done = (function.append_basic_block() for _ in range(3))
    ir.IRBuilder(entry).branch(loop)
    ir.IRBuilder(done).ret_void()
    builder = ir.IRBuilder(loop)
    step = builder.phi(I64)
    body(builder, function.args[0], step)
    following = builder.add(step, I64(1))
    step.add_incoming(I64(0), entry)
    step.add_incoming(following, loop)
    builder.cbranch(builder.icmp_unsigned("<", following, I64(steps)), loop, done)

    target = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly(str(function.module))
    # The optimiser moves the FMA chains from memory into registers.
    passes = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    return engine
