"""Narrows the accesses to an array until none is wider than a store to it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from fusec.dialects import kernel
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.lowering.gpu.legalise.pruning import prune
from fusec.lowering.gpu.legalise.rewriting import ends_of, kernels_of, replacing, shared_arrays


@dataclass(frozen=True)
class LevelAccesses(Pass):
    """An array is made of vectors as wide as its widest access.

    In WGSL a store to one lane may write the whole vector, and so undo another thread's store.
    """

    name = "level-accesses"
    takes = "kernel."

    def is_for(self, target: Target) -> bool:
        return not target.stores_lanes

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for function in kernels_of(module):
            if narrowed := sum(map(_level, shared_arrays(function))):
                prune(function)
                statistics.nodes_modified += narrowed


def _level(array: SSAValue) -> int:
    """Returns how many copies it has cut up."""
    accesses = [use.operation for use in array.uses]
    if not (stored := [width for op in accesses if (width := _stored(op))]):
        return 0
    width = min(stored)
    wider = [op for op in accesses if isinstance(op, kernel.CopyOp) and op.width.data > width]
    for copy in wider:
        with replacing(copy) as builder:
            source, target = ends_of(builder, copy)
            for lane in range(0, copy.width.data, width):
                source.after(lane).copy_to(target.after(lane), width)
    return len(wider)


def _stored(op: Operation) -> int:
    if isinstance(op, kernel.CopyOp):
        return 0 if op.loads else op.width.data
    return int(isinstance(op, kernel.StoreOp))
