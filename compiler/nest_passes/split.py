"""Splits axes that are divided, so that indices are affine again."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects.analysis import Contraction, computes_of
from fusec.dialects.index import (
    Axis,
    Shape,
    axes_of,
    divisions,
    exact_quotient,
    nonnegative,
    stride,
)
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.term import Axes, Change, Sweep


def find_split(indices: Shape, axes: Axes) -> Change | None:
    """A split of one of `axes` into two that takes it out of some division."""
    for division in (found for index in indices for found in divisions(index)):
        for axis in axes if not axes_of(division.right) else ():
            inner = exact_quotient(division.right, stride(division.left, axis) or 0)
            if inner is None or inner == 1 or not nonnegative(inner):
                continue
            outer = exact_quotient(axis.extent, inner)
            if outer is not None and outer != 1:
                high, low = Axis(axis.name + "a", outer), Axis(axis.name + "b", inner)
                return Change({axis: high * inner + low}, {axis: (high, low)})
    return None


def affine_after_splits(indices: Shape, axes: Axes) -> bool:
    while change := find_split(indices, axes):
        indices, axes = change.of_indices(indices), change.of_axes(axes)
    return not any(map(divisions, indices))


@dataclass(frozen=True)
class SplitAxes(Pass):
    """`x[i // 32, i % 32]` becomes `x[a, b]`, which later passes can reason about."""

    name = "split-axes"
    takes = "nest.compute"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for op in computes_of(module):
            nest = op.nest
            while not isinstance(nest.body, Sweep):
                indices = tuple(index for node in nest.nodes for index in node.indices)
                change = find_split(indices, nest.axes + nest.reduced) or _as_producers(nest)
                if not change:
                    break
                nest = nest.changed(change)
            if nest is not op.nest:
                op.nest = nest.canonical()
                statistics.nodes_modified += 1


def _as_producers(nest: Nest) -> Change | None:
    """Follow a producer's split, so that the two can share rows. Contractions end the chain."""
    for read in () if Contraction.match(nest) else nest.reads:
        if isinstance(producer := read.value.owner, ComputeOp):
            point = producer.nest.coordinates(read.indices)
            if change := find_split(tuple(point.values()), nest.axes):
                return change
    return None
