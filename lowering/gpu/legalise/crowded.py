"""Takes apart a kernel whose schedule needs more buffers than fusion counted on."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.analysis import kernels_of
from fusec.dialects.bindings import binds_little
from fusec.dialects.index import Axis
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.term import Change
from fusec.lowering.gpu.map_threads import schedule_kernel
from fusec.lowering.gpu.stages import next_shared_number, own_axes, spare_bindings


@dataclass(frozen=True)
class SplitKernels(Pass):
    """An attention that gets no tiles passes its scores through memory, which takes buffers.

    Each of its stages then becomes a kernel: `inline` has left room in every one.
    """

    name = "split-kernels"
    takes = "nest.kernel"

    def is_for(self, target: Target) -> bool:
        return binds_little(target)

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for kernel in kernels_of(module):
            if len(kernel.stages) > 1 and spare_bindings(kernel, compilation.target) < 0:
                for part in _take_apart(kernel):
                    schedule_kernel(part, compilation.target)
                    part.declined = part.declined or kernel.declined
                statistics.nodes_modified += 1


def _take_apart(kernel: KernelOp) -> list[KernelOp]:
    parts = [_alone(stage, kernel) for stage in kernel.stages]
    for old, new in zip(kernel.results, kernel.yielded, strict=True):
        new.name_hint = old.name_hint
    Rewriter.replace_op(kernel, [], list(kernel.yielded))
    return parts


def _alone(stage: ComputeOp, kernel: KernelOp) -> KernelOp:
    """A stage with no other beside it shares all of its axes."""
    shared, first = kernel.axes.data, next_shared_number(kernel)
    names = {axis: Axis(f"r{n}", axis.extent) for n, axis in enumerate(own_axes(stage), first)}
    stage.nest = stage.nest.changed(Change.renaming(names))
    stage.detach()
    part = KernelOp.of((*shared, *names.values()), [stage], [stage.result])
    stage.result.replace_uses_with_if(
        part.results[0], lambda x: x.operation.parent_op() is not part
    )
    Rewriter.insert_op(part, InsertPoint.before(kernel))
    return part
