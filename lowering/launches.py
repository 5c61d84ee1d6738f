"""Replaces each scheduled `nest.kernel` by a function and a launch. Equal kernels share code."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.analysis import kernels_of, work
from fusec.dialects.attributes import Size, Tensor, tensor_of
from fusec.dialects.graph import model_of
from fusec.dialects.index import Index, total
from fusec.dialects.kernel import AllocOp, BufferType, LaunchOp
from fusec.dialects.locations import merge_locations
from fusec.dialects.nest import KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.workload import count_flops, count_instructions, count_traffic
from fusec.lowering.patterns import pattern_of


class Lowered(NamedTuple):
    function: FuncOp
    tasks: Index
    scratch: Index = 0
    temporaries: Sequence[Tensor] = ()
    """Tensors of its own, which the function takes after its outputs."""
    reach: Index | None = None


class _Shared(NamedTuple):
    """What the launches of equal kernels have in common."""

    lowered: Lowered
    pattern: str
    work: Index
    flops: Index
    traffic: Index
    instructions: Index
    schedule: str


@dataclass(frozen=True)
class Lowering(Pass):
    takes = "nest.kernel"

    @abstractmethod
    def lower(self, kernel: KernelOp, symbol: str) -> Lowered: ...

    def stem(self, kernel: KernelOp) -> str:
        """What to call its function, if not by its pattern."""
        return ""

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model = model_of(module)
        lowered: dict[Hashable, _Shared] = {}
        for kernel in kernels_of(module):
            key = kernel.structure()
            if shared := lowered.get(key):
                statistics.nodes_removed += 1
            else:
                pattern, load = pattern_of(kernel), total(work(op.nest) for op in kernel.stages)
                symbol = f"{self.stem(kernel) or pattern.replace(' ', '_')}_{len(lowered)}"
                code = self.lower(kernel, symbol + "_" * (symbol == model.sym_name.data))
                Rewriter.insert_op(code.function, InsertPoint.before(model))
                counts = (
                    count_flops(kernel),
                    count_traffic(kernel),
                    count_instructions(kernel, compilation.target),
                )
                shared = lowered[key] = _Shared(
                    code, pattern, load, *counts, _schedule_text(kernel)
                )
            _launch(kernel, shared)
            statistics.nodes_modified += 1


def entry_for(tensors: Sequence[SSAValue]) -> Block:
    """An empty body that takes a buffer for each tensor."""
    entry = Block(arg_types=[BufferType(tensor_of(value).dtype) for value in tensors])
    for argument, value in zip(entry.args, tensors, strict=True):
        argument.name_hint = value.name_hint
    return entry


def _schedule_text(kernel: KernelOp) -> str:
    tile = [f"tile {kernel.tile.text()}"] if kernel.tile and kernel.tile.data else []
    return "; ".join([*tile, *(op.plan.text() for op in (kernel, *kernel.stages) if op.plan)])


def _launch(kernel: KernelOp, shared: _Shared) -> None:
    stages, lowered = kernel.stages, shared.lowered
    written = [*map(tensor_of, kernel.results), *lowered.temporaries]
    allocations = [AllocOp.of((), tensor) for tensor in written]
    outputs = [allocation.result for allocation in allocations]
    staged = (stage.tensor for stage in stages if stage.result not in kernel.yielded)
    kept = (tensor.bytes for tensor in staged if tensor not in lowered.temporaries)
    launch = LaunchOp.make(
        [*kernel.inputs, *outputs],
        kernel=lowered.function.sym_name.data,
        writes=len(outputs),
        tasks=lowered.tasks,
        scratch=lowered.scratch,
        pattern=shared.pattern,
        work=shared.work,
        flops=shared.flops,
        traffic=shared.traffic,
        instructions=shared.instructions,
        schedule=shared.schedule,
        saved=total([*kept, *(stage.saved.data for stage in stages)]),
    )
    launch.reach = None if lowered.reach is None else Size(lowered.reach)
    launch.declined = kernel.declined
    launch.location = merge_locations(stage.location for stage in stages)
    Rewriter.replace_op(kernel, [*allocations, launch], outputs[: len(kernel.results)])
