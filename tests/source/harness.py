"""Builds GPU kernels by hand, and runs their OpenCL C or CUDA C++: on a GPU if there is one."""

from contextlib import contextmanager

import numpy as np
import pytest
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from fusec.dialects import kernel
from fusec.dialects.attributes import Int
from fusec.dialects.kernel import GPU_INDEX, Lanes, element_of, lanes_of
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.lowering.source import emit, syntax_for
from fusec.runtime.gpu.cuda import nvrtc
from fusec.runtime.gpu.device import Grid, Unavailable
from fusec.runtime.gpu.discovery import find_device
from tests.runtime.nvidia import gpu_or_emulator
from tests.shims import gpu_or_shim

INDEX = "index"


def ir_type(dtype):
    return GPU_INDEX if dtype == INDEX else Lanes(dtype).type


class Kernel:
    """A kernel under construction. Python integers stand for constant indices."""

    def __init__(self, symbol, *dtypes, threads=1, hints=()):
        self.symbol, self.threads = symbol, threads
        self.block = self.entry = Block(arg_types=[kernel.BufferType(each) for each in dtypes])
        self.buffers = self.entry.args
        for buffer, hint in zip(self.buffers, hints, strict=False):
            named(buffer, hint)

    def make(self, op, operands=(), result=None, /, **properties):
        made = op.make([self.value(each) for each in operands], result, **properties)
        self.block.add_op(made)
        return made.results[0] if made.results else None

    def value(self, operand):
        return self.constant(operand) if isinstance(operand, int) else operand

    def constant(self, number, dtype=INDEX):
        return self.make(kernel.ConstantOp, [], ir_type(dtype), value=number)

    def dim(self, name):
        return self.make(kernel.DimOp, [], GPU_INDEX, dim=name)

    def task(self):
        return self.make(kernel.TaskOp, [], GPU_INDEX)

    def thread(self):
        return self.make(kernel.ThreadOp, [], GPU_INDEX)

    def position(self):
        return self.apply("add", self.apply("mul", self.task(), self.threads), self.thread())

    def apply(self, name, *operands):
        operands = [self.value(each) for each in operands]
        result = ir_type(DType.BOOL) if SCALAR_OPS[name].predicate else operands[-1].type
        return self.make(kernel.ApplyOp, operands, result, op=name)

    def cast(self, value, dtype):
        return self.make(kernel.CastOp, [value], ir_type(dtype))

    def load(self, buffer, offset):
        return self.make(kernel.LoadOp, [buffer, offset, 1], ir_type(element_of(buffer)))

    def store(self, value, buffer, offset):
        value = self.value(value)
        if value.type == GPU_INDEX:
            value = self.cast(value, element_of(buffer))
        self.make(kernel.StoreOp, [value, buffer, offset, 1])

    def array(self, space, dtype, size, hint=None):
        array = self.make(kernel.ArrayOp, [], kernel.BufferType(dtype), space=space, size=size)
        return named(array, hint)

    def copy(self, source, start, target, place, width):
        self.make(kernel.CopyOp, [source, start, target, place], width=width)

    def barrier(self, fence="local"):
        self.make(kernel.BarrierOp, fence=fence)

    def fail_if(self, condition, message):
        self.make(kernel.FailOp, [condition], message=message)

    @contextmanager
    def inside(self, block):
        outer, self.block = self.block, block
        yield
        self.block = outer

    def region(self, body, *types):
        block = Block(arg_types=types)
        with self.inside(block):
            block.add_op(scf.YieldOp(*[self.value(each) for each in body(*block.args) or ()]))
        return Region(block)

    def loop(self, trips, body, *carried, unroll=None, hint=None):
        """`body` takes the counter and the carried values, and returns their successors."""
        start, stop, step, *carried = map(self.value, (0, trips, 1, *carried))
        region = self.region(body, GPU_INDEX, *(each.type for each in carried))
        named(region.block.args[0], hint)
        loop = scf.ForOp(start, stop, step, carried, region)
        if unroll:
            loop.attributes["unroll"] = Int(unroll)
        self.block.add_op(loop)
        return loop.results

    def branch(self, condition, then, otherwise=lambda: ()):
        regions = self.region(then), self.region(otherwise)
        types = [each.type for each in regions[0].block.last_op.operands]
        self.block.add_op(branch := scf.IfOp(condition, types, *regions))
        return branch.results

    def finish(self):
        self.entry.add_op(func.ReturnOp())
        function = func.FuncOp(self.symbol, (self.entry.arg_types, ()), Region(self.entry))
        function.attributes["threads"] = Int(self.threads)
        return function


def named(value, hint):
    value._name = hint  # The setter refuses some of the names that a front end may bring.
    return value


def elementwise(dtypes, formulas, symbol="map_0"):
    """Stores the value of each formula, a function of the kernel and its inputs, in an output.

    PoCL compiles each kernel when it is first launched, so one kernel should do much.
    """
    k = Kernel(symbol, *dtypes, threads=Program.THREADS)
    position = k.position()
    inputs = [k.load(buffer, position) for buffer in tuple(k.buffers)]
    for formula in formulas:
        value = formula(k, *inputs)
        output = k.entry.insert_arg(kernel.BufferType(lanes_of(value).dtype), len(k.entry.args))
        k.store(value, output, position)
    return k


def printed(*kernels, platform="opencl"):
    module = ModuleOp([each.finish() for each in kernels])
    module.verify()
    return emit(module, syntax_for(platform))


def device_for(platform):
    if platform in ("hip", "metal"):
        return gpu_or_shim(platform)
    try:
        return gpu_or_emulator() if platform == "cuda" else find_device(platform)
    except Unavailable as error:
        pytest.skip(str(error))


def check_with_nvrtc(text, wide=False):
    """For the oldest chip and for Hopper, which take different branches of the text."""
    pytest.importorskip("cuda.bindings")
    for arch in ("sm_75", "sm_90a"):
        nvrtc.compile(text, arch, wide)


class Program:
    THREADS = 32

    def __init__(self, platform, kernels, wide=False):
        self.kernels = {each.symbol: each for each in kernels}
        self.printed = printed(*kernels, platform=platform)
        self.index = np.int64 if wide else np.int32
        if platform == "cuda":
            check_with_nvrtc(self.printed.text, wide)
        self.device = device_for(platform)
        self.built = self.device.build(self.printed.text, wide)

    def run(self, symbol, *arrays, tasks=1, dims=None):
        """Updates the arrays, and returns the status."""
        device, signature = self.device, self.printed.signatures[symbol]
        hosts = [each.view(np.uint8).reshape(-1) for each in arrays]
        buffers = [device.allocate(each.size) for each in hosts]
        for buffer, host in zip(buffers, hosts, strict=True):
            device.write(buffer, host)
        (status := device.status()).clear()
        sizes = [self.index(dims[name]).tobytes() for name in signature.dims]
        arguments = [*buffers, *sizes, *[status.memory] * signature.fails]
        launch = device.kernel(self.built, symbol)
        function = self.kernels[symbol].entry.parent_op()
        device.set_local_bytes(launch, kernel.local_bytes_of(function))
        device.set_arguments([(launch, *each) for each in enumerate(arguments)])
        device.launch([Grid(launch, tasks, signature.threads)])
        status.start_reading()
        for buffer, host in zip(buffers, hosts, strict=True):
            device.read(buffer, host)
        return status.value()

    def map(self, *inputs, symbol="map_0"):
        """The outputs of an `elementwise` kernel."""
        count = len(inputs[0])
        tasks = -(-count // self.THREADS)
        inputs = [np.resize(each, tasks * self.THREADS) for each in inputs]
        buffers = self.kernels[symbol].entry.args[len(inputs) :]
        outputs = [np.zeros(tasks * self.THREADS, element_of(each).numpy) for each in buffers]
        self.run(symbol, *inputs, *outputs, tasks=tasks)
        return [each[:count] for each in outputs]
