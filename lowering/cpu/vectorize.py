"""Gives each nest its algorithm, loop order and vectors."""

from dataclasses import dataclass
from operator import itemgetter

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects.alike import rewrite_alike
from fusec.dialects.analysis import kernels_of
from fusec.dialects.nest import ComputeOp, KernelOp, Nest
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import Schedule
from fusec.dialects.target import Target
from fusec.lowering.cpu.choose_contraction import ContractionChooser, orientations_of
from fusec.lowering.cpu.choose_loops import LoopChooser
from fusec.lowering.cpu.tiles import whole


@dataclass(frozen=True)
class Vectorize(Pass):
    name = "vectorize"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        def vectorize(kernel: KernelOp) -> None:
            for stage in kernel.stages:
                stage.nest, stage.schedule = _choose(stage, kernel, compilation.target)

        kernels = kernels_of(module)
        rewrite_alike(kernels, vectorize)
        statistics.nodes_modified += sum(len(kernel.stages) for kernel in kernels)


def _choose(stage: ComputeOp, kernel: KernelOp, target: Target) -> tuple[Nest, Schedule]:
    setting = stage, whole(kernel.axes.data), target, kernel.prefer
    if problems := orientations_of(stage.nest):
        options = map(ContractionChooser(*setting).contraction, problems)
        return kernel.prefer.pick(options, itemgetter(0), orientation=itemgetter(2))[1:]
    return LoopChooser(*setting).loops(stage.nest)
