"""Chooses how each intermediate tensor lies in memory. Inputs and outputs stay row-major."""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from fusec.dialects import term
from fusec.dialects.analysis import (
    Contraction,
    computes_of,
    consumers_of,
    largest_read,
    offset,
    typical,
    volume,
)
from fusec.dialects.attributes import Tensor, TensorType
from fusec.dialects.bindings import pieces_of
from fusec.dialects.index import Index, axes_of, estimate, round_up, stride
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.walks import pinned_of


@dataclass(frozen=True)
class AssignLayouts(Pass):
    """Layouts spread from contractions, which write their columns contiguously.

    Every other tensor follows its largest operand, so a network of convolutions turns channels-last
    at its first layer and never converts back.
    """

    name = "assign-layouts"
    takes = "nest.compute"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        outputs, target = pinned_of(module), compilation.target
        for op in computes_of(module):
            if op.result not in outputs and op.tensor.rank > 1:
                lanes = target.lanes(op.tensor.dtype.bytes)
                order = _for_groups(op, _for_consumers(op, _producers_order(op)), lanes)
                tensor = _padded(op, op.tensor.with_order(order), lanes)
                if pieces_of(tensor, target) > pieces_of(op.tensor, target):
                    tensor = op.tensor.with_order(order)
                if tensor != op.tensor:
                    Rewriter.replace_value_with_new_type(op.result, TensorType(tensor))
                    statistics.nodes_modified += 1


def _producers_order(op: ComputeOp) -> list[int]:
    nest = op.nest
    dims = list(range(op.tensor.rank))
    if contraction := Contraction.match(nest):

        def role(dim: int) -> tuple[bool, bool]:
            axes = axes_of(nest.store[dim])
            return contraction.across in axes, bool(axes) and axes.isdisjoint(contraction.row.axes)

        return sorted(dims, key=role)
    read = largest_read(nest.body)
    distances = {
        dim: min(steps)
        for dim in dims
        if read is not None
        and (steps := [abs(estimate(s)) for s in _steps(nest, read, dim) if s != 0])
    }
    # Dimensions that the operand does not have keep their places.
    by_distance = iter(sorted(distances, key=distances.__getitem__, reverse=True))
    return [next(by_distance) if dim in distances else dim for dim in dims]


def _steps(nest: Nest, read: term.Read, dim: int) -> list[Index]:
    """A dimension that looks up its places, as a resize does, moves along what it looks up."""
    axes = axes_of(nest.store[dim])
    found = (x.axis for x in nest.nodes if isinstance(x, term.Lookup) and x.key.axes & axes)
    return [stride(offset(read), axis) or 0 for axis in (*axes, *found)]


def _reducing(ops: list[ComputeOp]) -> list[ComputeOp]:
    """By their definitions: `nest` is bound anew whenever one of many operands changes its type."""
    return [op for op in ops if op.definition.data.reduction]


def _for_consumers(op: ComputeOp, order: list[int]) -> tuple[int, ...]:
    """Bring together the dimensions that a contraction sums over, if the innermost is one."""
    for consumer in _reducing(consumers_of(op.result)):
        if not (contraction := Contraction.match(consumer.nest)):
            continue
        depth = set(contraction.depth)
        for read in (each for each in term.reads(contraction.row) if each.value is op.result):
            summed = [bool(axes_of(index)) and axes_of(index) <= depth for index in read.indices]
            if summed[order[-1]]:
                return tuple(sorted(order, key=summed.__getitem__))
    return tuple(order)


def _for_groups(op: ComputeOp, order: tuple[int, ...], lanes: int) -> tuple[int, ...]:
    """A norm over groups of a few channels could not fill its vectors with those."""
    for consumer in _reducing(consumers_of(op.result)):
        reduced = set(consumer.nest.reduced)
        for read in consumer.nest.reads if not Contraction.match(consumer.nest) else ():
            if read.value is op.result:
                inner = axes_of(read.indices[order[-1]])
                run = typical(volume(inner & reduced))
                if inner - reduced and 1 < run < 2 * lanes and run % lanes:
                    summed = [axes_of(index) <= reduced for index in read.indices]
                    return tuple(sorted(order, key=summed.__getitem__))
    return order


def _padded(op: ComputeOp, tensor: Tensor, lanes: int) -> Tensor:
    """Start every long row on a vector boundary. Only reductions work row by row."""
    row = tensor.memory_shape[-1]
    by_rows = any(_reducing([op, *consumers_of(op.result)]))
    if by_rows and isinstance(row, int) and row > 4 * lanes and row % lanes and tensor.size != row:
        return replace(tensor, pitch=estimate(round_up(row, lanes)))
    return tensor
