"""Turns a module of the kernel dialect into a plan: plain data for the runtime."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from fusec.dialects import index
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import WeightOp, inputs_of, model_of, outputs_of
from fusec.dialects.index import round_up
from fusec.dialects.journal import Journal
from fusec.dialects.kernel import AllocOp, LaunchOp, PythonOp
from fusec.dialects.locations import origins
from fusec.dialects.target import Target
from fusec.dtypes import Array
from fusec.explaining.records import describe_launches
from fusec.explaining.workloads import workloads_of
from fusec.formulas import Formulas, dims_of
from fusec.runtime import registry
from fusec.runtime.operation import Unfused
from fusec.runtime.plan import (
    Buffer,
    Dispatch,
    GpuCode,
    Launch,
    NativeCode,
    Plan,
    PythonStep,
    Size,
)

ALIGNMENT = 64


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


def make_plan(
    module: ModuleOp, weights: Mapping[str, Array], backend: Backend, journal: Journal | None = None
) -> Plan:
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
    journal = journal or Journal()
    workloads = workloads_of(model, backend.target, journal)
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
        kernels=describe_launches(module, built.kernel_text, backend.platform, workloads, journal),
        workloads=workloads,
        formulas=tuple(formulas.steps),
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
