"""Builds kernels by hand, and runs their object code in this process."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
from xdsl.dialects import func, scf
from xdsl.ir import Block, Region

from fusec.dialects import kernel
from fusec.dialects.attributes import Int
from fusec.dialects.kernel import INDEX, Lanes, element_of, lanes_of
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.lowering.llvm import ARCHITECTURES, compile_object, emit, find_chip

HOST = find_chip(None)
RUNNABLE = [
    find_chip(name)
    for name, row in ARCHITECTURES.items()
    if row.family == ARCHITECTURES[HOST.name].family and set(row.features) <= set(HOST.features)
]
"""The chips whose code this machine can run."""

chips = pytest.mark.parametrize("chip", RUNNABLE, ids=lambda chip: chip.name)

APPROXIMATE = ("exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "pow")


class Kernel:
    """A kernel under construction. Python integers stand for `i64` constants."""

    def __init__(self, name, *dtypes):
        self.name = name
        self.block = Block(arg_types=[kernel.BufferType(dtype) for dtype in dtypes])
        self.buffers = self.block.args

    def add(self, op):
        self.block.add_op(op)
        return op.results[0] if op.results else None

    def make(self, op, operands, lanes=None, /, **properties):
        operands = [self.value(each) for each in operands if each is not None]
        return self.add(op.make(operands, lanes and lanes.type, **properties))

    def value(self, operand):
        return self.constant(operand) if isinstance(operand, int) else operand

    def constant(self, number, lanes=INDEX):
        return self.make(kernel.ConstantOp, [], lanes, value=number)

    def dim(self, name):
        return self.make(kernel.DimOp, [], INDEX, dim=name)

    def apply(self, name, *operands):
        operands = [self.value(each) for each in operands]
        dtype = SCALAR_OPS[name].result_type([lanes_of(each).dtype for each in operands])
        return self.make(
            kernel.ApplyOp, operands, Lanes(dtype, lanes_of(operands[0]).width), op=name
        )

    def cast(self, value, dtype):
        return self.make(kernel.CastOp, [value], Lanes(dtype, lanes_of(value).width))

    def splat(self, value, width):
        return self.make(kernel.SplatOp, [value], Lanes(lanes_of(value).dtype, width))

    def load(self, buffer, offset, width=1, stride=1, mask=None):
        lanes = Lanes(element_of(buffer), width)
        return self.make(kernel.LoadOp, [buffer, offset, stride, mask], lanes)

    def store(self, value, buffer, offset, stride=1, mask=None):
        self.make(kernel.StoreOp, [value, buffer, offset, stride, mask])

    def region(self, body, types=()):
        outer, self.block = self.block, Block(arg_types=types)
        yielded = body(*self.block.args) or ()
        self.add(scf.YieldOp(*yielded))
        inner, self.block = self.block, outer
        return Region(inner), [each.type for each in yielded]

    def loop(self, start, stop, step, body, state=(), unroll=None):
        bounds = [self.value(each) for each in (start, stop, step)]
        region, _ = self.region(body, [INDEX.type, *(each.type for each in state)])
        op = scf.ForOp(*bounds, state, region)
        if unroll:
            op.attributes["unroll"] = Int(unroll)
        self.add(op)
        return op.results

    def branch(self, condition, then, otherwise=None):
        first, types = self.region(then)
        op = scf.IfOp(condition, types, first, self.region(otherwise)[0] if otherwise else None)
        self.add(op)
        return op.results

    def finish(self):
        self.add(func.ReturnOp())
        types = [buffer.type for buffer in self.buffers]
        function = func.FuncOp(self.name, (types, []), Region(self.block))
        function.verify()
        return function


def elementwise(name, inputs, output, width, compute):
    """A kernel for `Program.map` that stores `compute(kernel, *loaded)`."""
    k = Kernel(name, *inputs, output)
    *sources, target = k.buffers

    def body(i):
        k.store(compute(k, *(k.load(source, i, width) for source in sources)), target, i)

    k.loop(0, k.dim("n"), width, body)
    return k.finish()


def signature(name, dtype):
    return [DType.BOOL, dtype, dtype] if name == "where" else [dtype] * SCALAR_OPS[name].arity


def cast_kernel(source, target, width):
    return elementwise(
        f"{source}.{target}", [source], target, width, lambda k, x: k.cast(x, target)
    )


def operation(name, dtype, width):
    """A row of the scalar table as a kernel called `name.dtype.width`."""
    inputs = signature(name, dtype)
    return elementwise(
        f"{name}.{dtype}.{width}",
        inputs,
        SCALAR_OPS[name].result_type(inputs),
        width,
        lambda k, *operands: k.apply(name, *operands),
    )


class Program:
    """Kernels, compiled and loaded. `n` and `m` are the values of their two dimensions."""

    SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5, ctypes.c_int64)

    def __init__(self, kernels, chip=HOST, dims=("n", "m")):
        self.emitted = emit(kernels, dims, chip)
        text = self.emitted.text
        if chip not in [HOST, *RUNNABLE]:  # The IR is portable, so a foreign chip's can run too.
            text, chip = text.replace(f'"{chip.cpu}"', f'"{HOST.cpu}"'), HOST
        code = compile_object(text, chip)
        machine = llvm.Target.from_triple(chip.triple).create_target_machine()
        self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self.engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self.engine.finalize_object()

    def run(self, name, *arrays, n=0, m=0, task=0, scratch=None):
        """Returns the status."""
        buffers = np.array([array.ctypes.data for array in arrays], np.uintp)
        dims, status = np.array([n, m], np.int64), np.zeros(1, np.int32)
        function = self.SIGNATURE(self.engine.get_function_address(name))
        scratch = None if scratch is None else scratch.ctypes.data
        function(buffers.ctypes.data, dims.ctypes.data, task, scratch, status.ctypes.data, -1)
        return int(status[0])

    def map(self, name, dtype, *inputs):
        count = len(inputs[0])
        padded = [np.concatenate([each, np.ones(64, each.dtype)]) for each in inputs]
        output = np.empty(count + 64, dtype.numpy)
        self.run(name, *padded, output, n=count)
        return output[:count]
