"""Keeps kernels within the number of buffers that the target binds."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.attributes import Tensor, tensor_of
from fusec.dialects.bindings import bindings_of, pieces_of
from fusec.dialects.graph import ConcatOp, model_of, replaced
from fusec.dialects.index import total
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target


@dataclass(frozen=True)
class SplitConcats(Pass):
    """Fusion stops at a size, so only a `concat` can have any number of operands."""

    name = "split-concats"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        target = compilation.target
        for op in list(model_of(module).body.ops):
            while isinstance(op, ConcatOp) and (runs := _runs(op, target)):
                op.operands = [_joined(op, parts) for parts in runs]
                statistics.nodes_modified += 1


def _runs(op: ConcatOp, target: Target) -> list[list[SSAValue]]:
    """The neighbours to join first. None if it fits as it is, or if no two can be joined."""
    most = 1 + target.most_buffers * 6 // 7  # The rest is for what fusion brings.
    if bindings_of(op.parts, target) + pieces_of(op.tensor, target) <= most:
        return []
    runs: list[list[SSAValue]] = [[]]
    for part in op.parts:
        longer = [*runs[-1], part]
        tensors = (*map(tensor_of, longer), _of(op, longer))
        if runs[-1] and sum(pieces_of(tensor, target) for tensor in tensors) > most:
            runs.append([])
        runs[-1].append(part)
    return runs if 1 < len(runs) < len(op.parts) else []


def _of(whole: ConcatOp, parts: list[SSAValue]) -> Tensor:
    axis, tensor = whole.axis.data, whole.tensor
    extent = total(tensor_of(part).shape[axis] for part in parts)
    return Tensor(tensor.dtype, replaced(tensor.shape, axis, extent))


def _joined(whole: ConcatOp, parts: list[SSAValue]) -> SSAValue:
    if len(parts) == 1:
        return parts[0]
    op = ConcatOp.of(parts, _of(whole, parts), axis=whole.axis.data)
    op.location = whole.location
    Rewriter.insert_op(op, InsertPoint.before(whole))
    return op.result
