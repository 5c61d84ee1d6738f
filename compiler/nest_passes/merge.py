"""Merges axes that every access walks as one, so that loops are fewer and longer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects.alike import rewrite_alike
from fusec.dialects.analysis import computes_of, kernels_of, offset, volume
from fusec.dialects.index import Axis, Index, stride
from fusec.dialects.nest import AxesAttr, ComputeOp, KernelOp, is_shared
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.term import Axes, Change, Read, Sweep


@dataclass(frozen=True)
class MergeAxes(Pass):
    name = "merge-axes"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        before = {op: op.definition for op in computes_of(module)}
        rewrite_alike(kernels_of(module), _merge_axes)
        statistics.nodes_modified += sum(op.definition != old for op, old in before.items())


def _merge_axes(kernel: KernelOp) -> None:
    stages = kernel.stages
    while change := merge_two(stages, kernel.axes.data):
        kernel.axes = AxesAttr(change.of_axes(kernel.axes.data))
    for op in stages:
        while not isinstance(op.nest.body, Sweep) and (
            merge_two([op], tuple(axis for axis in op.nest.axes if not is_shared(axis)))
            or merge_two([op], op.nest.reduced)
        ):
            op.nest = op.nest.canonical()


def _expressions(op: ComputeOp) -> Iterator[Index]:
    yield op.tensor.offset(op.nest.store)
    for node in op.nest.nodes:
        yield from (offset(node),) if isinstance(node, Read) else node.indices


def merge_two(stages: Sequence[ComputeOp], axes: Axes) -> Change | None:
    """Merge two of `axes` in all of the stages, if there are two that can be."""
    if len(axes) < 2 or volume(axes) == 0:
        return None
    expressions = list(dict.fromkeys(each for op in stages for each in _expressions(op)))
    strides = {axis: [stride(each, axis) for each in expressions] for axis in axes}
    for outer, inner in permutations(axes, 2):
        if all(
            step is not None and jump == step * inner.extent
            for jump, step in zip(strides[outer], strides[inner], strict=True)
        ):
            both = Axis(inner.name, outer.extent * inner.extent)
            values = {outer: both // inner.extent, inner: both % inner.extent}
            change = Change(values, {outer: (), inner: (both,)})
            for op in stages:
                op.nest = op.nest.changed(change)
            return change
    return None
