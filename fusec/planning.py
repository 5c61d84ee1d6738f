"""Turns a module of the kernel dialect into a plan: plain data for the runtime."""

from collections.abc import Mapping
from functools import reduce
from typing import Literal

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from fusec.dialects import index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import RequireOp, WeightOp, inputs_of, model_of, outputs_of
from fusec.dialects.index import Dim, Index, round_up
from fusec.dialects.kernel import AllocOp, LaunchOp
from fusec.dtypes import Array
from fusec.lowering import llvm
from fusec.records import describe_launches
from fusec.runtime.plan import (
    Argument,
    Buffer,
    Formula,
    Launch,
    NativeCode,
    Plan,
    Requirement,
    Size,
)

ALIGNMENT = 64
_OPERATORS: dict[str, Literal["div", "mod", "min", "max"]] = {
    "floordiv": "div",
    "mod": "mod",
    "minimum": "min",
    "maximum": "max",
}


def _dims(model: FuncOp) -> tuple[str, ...]:
    extents = (extent for argument in model.args for extent in tensor_of(argument).shape)
    return tuple(dict.fromkeys(extent.name for extent in extents if isinstance(extent, Dim)))


def emit_kernels(module: ModuleOp, chip: llvm.Chip) -> llvm.Emitted:
    *kernels, model = (op for op in module.ops if isinstance(op, FuncOp))
    return llvm.emit(kernels, _dims(model), chip)


class _Formulas:
    """Index expressions as one straight-line program."""

    def __init__(self, dims: tuple[str, ...]) -> None:
        self.dims = dims
        self.steps: dict[Formula, Size] = {}

    def step(self, formula: Formula) -> Size:
        return self.steps.setdefault(formula, len(self.steps))

    def of(self, expression: Index) -> Size:
        if isinstance(expression, int):
            return self.step(("const", expression, 0))
        if isinstance(expression, Dim):
            return self.step(("dim", self.dims.index(expression.name), 0))
        if isinstance(expression, index.Binary):
            left, right = map(self.of, expression.operands)
            return self.step((_OPERATORS[expression.op], left, right))
        products = (
            reduce(lambda a, b: self.step(("mul", a, b)), map(self.of, (scale, *atoms)))
            for atoms, scale in index.terms(expression)
        )
        return reduce(lambda a, b: self.step(("add", a, b)), products)

    def largest(self, sizes: list[Size]) -> Size:
        return reduce(lambda a, b: self.step(("max", a, b)), sizes) if sizes else self.of(0)

    def argument(self, name: str, value: SSAValue) -> Argument:
        tensor = tensor_of(value)
        shape = tuple(n if isinstance(n, int) else str(n) for n in tensor.shape)
        return Argument(name, tensor.dtype, shape, tuple(map(self.of, tensor.shape)))


def make_plan(
    module: ModuleOp, weights: Mapping[str, Array], platform: str, chip: llvm.Chip
) -> Plan:
    model = model_of(module)
    inputs, outputs, ops = inputs_of(model), outputs_of(model), list(model.body.ops)
    formulas = _Formulas(_dims(model))
    buffers = {value: Buffer("input", n) for n, value in enumerate(inputs.values())}
    buffers |= {value: Buffer("output", n) for n, value in enumerate(outputs.values())}
    keys: dict[str, int] = {}
    ends: dict[SSAValue, Size] = {}
    for op in ops:
        if isinstance(op, WeightOp):
            buffers[op.result] = Buffer("weight", keys.setdefault(op.key.data, len(keys)))
        elif isinstance(op, AllocOp) and op.result not in buffers:
            start = formulas.largest([ends[value] for value in op.above])
            size = formulas.of(round_up(op.tensor.bytes, ALIGNMENT))
            buffers[op.result] = Buffer("arena", start)
            ends[op.result] = formulas.step(("add", start, size))

    emitted = emit_kernels(module, chip)
    return Plan(
        name=model.sym_name.data,
        platform=platform,
        dims=formulas.dims,
        requirements=tuple(
            Requirement(formulas.of(op.nonnegative.data), op.message.data)
            for op in ops
            if isinstance(op, RequireOp)
        ),
        inputs=tuple(formulas.argument(*each) for each in inputs.items()),
        outputs=tuple(formulas.argument(*each) for each in outputs.items()),
        weights=tuple(np.ascontiguousarray(weights[key]) for key in keys),
        arena_bytes=formulas.largest(list(ends.values())),
        code=NativeCode(chip.triple, chip.features, llvm.compile_object(emitted.text, chip)),
        launches=tuple(
            Launch(
                op.kernel.data,
                tuple(buffers[value] for value in op.buffers),
                formulas.of(op.tasks.data),
                formulas.of(op.scratch.data),
            )
            for op in ops
            if isinstance(op, LaunchOp)
        ),
        failures=emitted.failures,
        kernels=describe_launches(model, emitted.kernel_text, platform, chip.target),
        formulas=tuple(formulas.steps),
    )
