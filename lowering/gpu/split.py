"""Carries out the splits that schedules ask for, so that a small result can still fill the GPU."""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import term
from fusec.dialects.analysis import kernels_of
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.parts import combine_parts, cut, partial_results
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import LocalTiles, MatrixTiles, Teams
from fusec.dialects.target import Target
from fusec.lowering.gpu.choose_teams import choose_teams
from fusec.lowering.gpu.stages import lone_reduction, next_shared_number, spare_bindings

_Splittable = Teams | LocalTiles | MatrixTiles


@dataclass(frozen=True)
class SplitDepth(Pass):
    """One kernel reduces the parts. A second combines them in order, and has the epilogue."""

    name = "split-depth"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for kernel in kernels_of(module):
            schedule, stage = kernel.schedule, lone_reduction(kernel)
            if stage and isinstance(schedule, _Splittable) and schedule.chunk:
                if _has_room_for_parts(kernel, stage, compilation.target):
                    _split(kernel, stage, schedule, compilation.target)
                    statistics.nodes_modified += 1
                else:
                    kernel.schedule = replace(schedule, chunk=0)


def _has_room_for_parts(kernel: KernelOp, stage: ComputeOp, target: Target) -> bool:
    """They take a buffer, unless the epilogue can do without one that the reduction reads."""
    assert stage.nest.reduction is not None
    epilogue = stage.nest.with_reduction(term.constant(0, stage.nest.reduction.dtype))
    nests = (epilogue if each is stage else each.nest for each in kernel.stages)
    kept = {read.value for nest in nests for read in nest.reads}
    return spare_bindings(kernel, target) > 0 or not kept.issuperset(kernel.inputs)


def _split(kernel: KernelOp, stage: ComputeOp, schedule: _Splittable, target: Target) -> None:
    nest, reduction = stage.nest, stage.nest.reduction
    assert reduction is not None
    tiled = not isinstance(schedule, Teams)
    part, change, inside = cut(reduction.binds, schedule.chunk, f"r{next_shared_number(kernel)}")
    axes = (part, *(nest.axes if tiled else kernel.axes.data))
    parts = partial_results(stage, axes, change, inside)
    first = KernelOp.of(axes, [parts], [parts.result])
    whole = replace(schedule, chunk=0)
    first.schedule = replace(whole, elastic=False) if isinstance(whole, Teams) else whole
    first.declined, first.preferred, kernel.preferred = kernel.declined, kernel.preferred, None
    first.results[0].name_hint = parts.result.name_hint = "parts"
    Rewriter.insert_op(first, InsertPoint.before(kernel))

    combine_parts(stage, first.results[0], axes, part)
    kernel.schedule, kernel.declined = replace(choose_teams(kernel, target), chunk=0), None
