"""Turns a module of the kernel dialect into a plan: plain data for the runtime."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from fusec.dialects import index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.base import origins
from fusec.dialects.graph import RequireOp, WeightOp, inputs_of, model_of, outputs_of
from fusec.dialects.index import Dim, Index, estimate, round_up, total
from fusec.dialects.kernel import AllocOp, LaunchOp, PythonOp
from fusec.dialects.target import Target
from fusec.dtypes import Array
from fusec.records import describe_launches
from fusec.runtime import registry
from fusec.runtime.operation import Unfused
from fusec.runtime.plan import (
    Argument,
    Buffer,
    Dispatch,
    Formula,
    GpuCode,
    Launch,
    NativeCode,
    Plan,
    PythonStep,
    Requirement,
    Size,
    Workload,
    Workloads,
)

ALIGNMENT = 64
_OPERATORS: dict[str, Literal["div", "mod", "min", "max"]] = {
    "floordiv": "div",
    "mod": "mod",
    "minimum": "min",
    "maximum": "max",
}


def dims_of(model: FuncOp) -> tuple[str, ...]:
    extents = (extent for argument in model.args for extent in tensor_of(argument).shape)
    return tuple(dict.fromkeys(extent.name for extent in extents if isinstance(extent, Dim)))


class Formulas:
    """Index expressions as one straight-line program."""

    def __init__(self, dims: tuple[str, ...]) -> None:
        self.dims = dims
        self.steps: dict[Formula, Size] = {}
        self._known: dict[Index, Size] = {}

    def step(self, formula: Formula) -> Size:
        return self.steps.setdefault(formula, len(self.steps))

    def of(self, expression: Index) -> Size:
        if expression not in self._known:
            self._known[expression] = self._spelled_out(expression)
        return self._known[expression]

    def _spelled_out(self, expression: Index) -> Size:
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
        """In one order and without repeats, so that equal layers share their formulas."""
        distinct = sorted(set(sizes)) or [self.of(0)]
        return reduce(lambda a, b: self.step(("max", a, b)), distinct)

    def argument(self, name: str, value: SSAValue) -> Argument:
        tensor = tensor_of(value)
        shape = tuple(n if isinstance(n, int) else str(n) for n in tensor.memory_shape)
        return Argument(name, tensor.dtype, shape, tuple(map(self.of, tensor.memory_shape)))

    def requirements(self, ops: Sequence[Operation]) -> tuple[Requirement, ...]:
        return tuple(
            Requirement(self.of(op.nonnegative.data), op.message.data)
            for op in ops
            if isinstance(op, RequireOp)
        )


class Step(NamedTuple):
    launch: LaunchOp
    buffers: tuple[Buffer, ...]


class Built(NamedTuple):
    code: NativeCode | GpuCode
    launches: tuple[Launch | Dispatch, ...]
    failures: tuple[str, ...]
    kernel_text: Mapping[str, str]


class Backend(ABC):
    """Turns a module's kernels into the code of one family of chips."""

    def __init__(self, platform: str, target: Target) -> None:
        self.platform, self.target = platform, target

    @abstractmethod
    def source(self, module: ModuleOp) -> str: ...

    @abstractmethod
    def assembly(self, source: str) -> str: ...

    @abstractmethod
    def build(self, module: ModuleOp, steps: Sequence[Step], formulas: Formulas) -> Built: ...


def make_plan(module: ModuleOp, weights: Mapping[str, Array], backend: Backend) -> Plan:
    model = model_of(module)
    inputs, outputs, ops = inputs_of(model), outputs_of(model), list(model.body.ops)
    formulas = Formulas(dims_of(model))
    buffers = {value: Buffer("input", n) for n, value in enumerate(inputs.values())}
    buffers |= {value: Buffer("output", n) for n, value in enumerate(outputs.values())}
    keys: dict[str, int] = {}
    ends: dict[SSAValue, Size] = {}
    covered: set[SSAValue] = set()
    for op in ops:
        if isinstance(op, WeightOp):
            buffers[op.result] = Buffer("weight", keys.setdefault(op.key.data, len(keys)))
        elif isinstance(op, AllocOp) and op.result not in buffers:
            start = formulas.largest([ends[value] for value in op.above])
            size = formulas.of(round_up(op.tensor.bytes, ALIGNMENT))
            buffers[op.result] = Buffer("arena", start)
            ends[op.result] = formulas.step(("add", start, size))
            covered.update(op.above)

    every_launch = (op for op in model.walk() if isinstance(op, LaunchOp))
    steps = [Step(op, tuple(buffers[value] for value in op.buffers)) for op in every_launch]
    built = backend.build(module, steps, formulas)
    launches: dict[Operation, Launch | Dispatch] = {
        op: replace(
            launch, num_ops_fused=len(origins(op.location)), dimensions=_names(op, formulas)
        )
        for (op, _), launch in zip(steps, built.launches, strict=True)
    }
    sequence = tuple(
        _python_step(op, launches, buffers, formulas, backend.platform)
        if isinstance(op, PythonOp)
        else launches[op]
        for op in ops
        if isinstance(op, LaunchOp | PythonOp)
    )
    return Plan(
        name=model.sym_name.data,
        platform=backend.platform,
        dims=formulas.dims,
        requirements=formulas.requirements(ops),
        inputs=tuple(formulas.argument(*each) for each in inputs.items()),
        outputs=tuple(formulas.argument(*each) for each in outputs.items()),
        weights=tuple(np.ascontiguousarray(weights[key]) for key in keys),
        arena_bytes=formulas.largest([end for value, end in ends.items() if value not in covered]),
        code=built.code,
        launches=sequence,
        failures=built.failures,
        kernels=describe_launches(module, built.kernel_text, backend.platform, backend.target),
        workloads=_workloads(ops, formulas.dims),
        formulas=tuple(formulas.steps),
    )


def _workloads(ops: Sequence[Operation], dims: tuple[str, ...]) -> Workloads:
    formulas = Formulas(dims)
    steps = tuple(_workload(op, formulas) for op in ops if isinstance(op, LaunchOp | PythonOp))
    return Workloads(tuple(formulas.steps), steps)


def _workload(op: LaunchOp | PythonOp, formulas: Formulas) -> Workload:
    """A user's operation is taken to read and write the whole of each tensor."""
    flops, traffic = (op.flops, op.traffic) if isinstance(op, LaunchOp) else (None, None)
    whole = (tensor_of(value).bytes for value in (*op.read, *op.written))
    largest = max(map(tensor_of, op.written), key=lambda tensor: estimate(tensor.bytes))
    return Workload(
        flops=formulas.of(flops.data) if flops else None,
        bytes=formulas.of(traffic.data if traffic else total(whole)),
        dtype=largest.dtype,
        shape=tuple(map(formulas.of, largest.shape)),
    )


def _names(op: LaunchOp | PythonOp, formulas: Formulas) -> tuple[str, ...]:
    """Of the dimensions in its tensors."""
    extents = (extent for value in op.buffers for extent in tensor_of(value).shape)
    used = {symbol.name for extent in extents for symbol in index.symbols(extent)}
    return tuple(name for name in formulas.dims if name in used)


def _python_step(
    op: PythonOp,
    launches: Mapping[Operation, Launch | Dispatch],
    buffers: Mapping[SSAValue, Buffer],
    formulas: Formulas,
    platform: str,
) -> PythonStep:
    """The operation is made from its state, so a saved plan runs as a fresh one does."""
    (*own, _), *parts = (list(region.ops) for region in op.regions)
    fallbacks = tuple(
        Unfused(
            origins(end.location)[0].name,
            tuple(launches[each] for each in started),
            tuple(list(op.buffers).index(value) for value in end.operands),
        )
        for *started, end in parts
    )
    state, names = bytes.fromhex(op.state.data), _names(op, formulas)
    count = len(origins(op.location))
    return PythonStep(
        operation=registry.restored(op.operation.data, platform, state, count, names),
        buffers=tuple(buffers[value] for value in op.buffers),
        tensors=tuple(formulas.argument(value.name_hint or "", value) for value in op.buffers),
        buffer_bytes=tuple(formulas.of(tensor_of(value).bytes) for value in op.buffers),
        reads=op.reads.data,
        writes=op.writes.data,
        kernel=launches[own[0]] if own else None,
        fallbacks=fallbacks,
    )
