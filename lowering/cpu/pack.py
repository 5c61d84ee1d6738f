"""Lays weights out, at compile time, in the order that their kernels read them."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import index, term
from fusec.dialects.analysis import computes_of, is_weight, offset
from fusec.dialects.attributes import Tensor
from fusec.dialects.graph import WeightOp, model_of
from fusec.dialects.index import Axis, Index, Shape, stride, substitute, symbols
from fusec.dialects.nest import ComputeOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dialects.schedule import Direct, Loops, RegisterTiles
from fusec.dialects.term import Axes, Read, Term
from fusec.dtypes import Array
from fusec.lowering.cpu.contraction import scheduled_contraction

MOST_GROWTH = 4
"""A window reads each element many times. Such a read is not worth laying out."""


@dataclass(frozen=True)
class PackWeights(Pass):
    """A contraction's weights become panels, padded to the register tile's width."""

    name = "pack-weights"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        packer = _Packer(compilation)
        for stage in computes_of(module):
            before = stage.definition
            if isinstance(schedule := stage.schedule, RegisterTiles):
                packer.pack_panels(stage, schedule)
            elif isinstance(schedule, Loops):
                packer.pack_vectors(stage, schedule)
            statistics.nodes_modified += stage.definition != before
        for op in list(model_of(module).body.ops):
            if isinstance(op, WeightOp) and not op.result.uses:
                Rewriter.erase_op(op)
                statistics.nodes_removed += 1


class _Packer:
    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self.packed: dict[tuple[SSAValue, Shape, Axes], SSAValue] = {}

    def pack_panels(self, stage: ComputeOp, schedule: RegisterTiles) -> None:
        problem, lanes = scheduled_contraction(stage, schedule), schedule.lanes
        across, column = problem.across, problem.column
        packed: dict[Term, Term] = {}
        for read in term.reads(column):
            if across in read.axes and _can_pack(read, (*problem.batch, across, *problem.depth)):
                panel, lane = (
                    Axis("panel", index.ceil_div(across.extent, lanes)),
                    Axis("lane", lanes),
                )
                dims = {
                    **{axis: axis for axis in problem.batch if axis in read.axes},
                    panel: across // lanes,
                    **{axis: axis for axis in problem.depth if axis in read.axes},
                    lane: across % lanes,
                }
                source = self._copy(read, tuple(dims), {across: panel * lanes + lane})
                packed[read] = Read(source, tuple(dims.values()))
        stage.nest = stage.nest.replaced(packed.get)
        if (column.operand if isinstance(column, term.Cast) else column) in packed:
            stage.schedule = replace(schedule, column_operand=Direct())

    def pack_vectors(self, stage: ComputeOp, schedule: Loops) -> None:
        axes = schedule.order(stage.nest.axes + stage.nest.reduced)
        packed: dict[Term, Term] = {}
        for read in stage.nest.reads if axes and axes[-1].name == schedule.vector else ():
            if stride(offset(read), axes[-1]) not in (0, 1) and _can_pack(read, axes):
                own = tuple(axis for axis in axes if axis in read.axes)
                packed[read] = Read(self._copy(read, own, {}), own)
        stage.nest = stage.nest.replaced(packed.get)

    def _copy(self, read: Read, dims: Axes, values: dict[Axis, Index]) -> SSAValue:
        """A weight that holds, at each point of `dims`, what `read` finds there."""
        plain = {axis: Axis(f"d{number}", axis.extent) for number, axis in enumerate(dims)}
        indices = tuple(substitute(substitute(each, values), plain) for each in read.indices)
        key = read.value, indices, tuple(plain.values())
        if key not in self.packed:
            weight = read.value.owner
            assert isinstance(weight, WeightOp)
            name, shape = f"{weight.key.data}.packed", tuple(axis.extent for axis in dims)
            if (data := self.compilation.weights.get(weight.key.data)) is not None:
                name = self.compilation.add_weight(name, _gather(data, indices, key[2]))
            copy = WeightOp.of((), Tensor(read.dtype, shape), key=name)
            copy.result.name_hint, copy.location = weight.result.name_hint, weight.location
            Rewriter.insert_op(copy, InsertPoint.after(weight))
            self.packed[key] = copy.result
        return self.packed[key]


def _can_pack(read: Read, axes: Axes) -> bool:
    used = {symbol for each in read.indices for symbol in symbols(each)}
    extents = [axis.extent for axis in read.axes]
    if not (is_weight(read) and used <= set(axes) and all(isinstance(n, int) for n in extents)):
        return False
    return index.at_most(index.product(extents), MOST_GROWTH * read.tensor.size)


def _gather(data: Array, indices: Shape, dims: Axes) -> Array:
    shape = [index.estimate(axis.extent) for axis in dims]
    grids = dict(zip(dims, np.indices(shape, sparse=True), strict=True))

    def on_grid(expression: Index) -> Array:
        if isinstance(expression, Axis):
            return grids[expression]
        if isinstance(expression, index.Binary):
            return SCALAR_OPS[expression.op].numpy(*map(on_grid, expression.operands))
        parts = (prod(map(on_grid, atoms), start=n) for atoms, n in index.terms(expression))
        return np.asarray(sum(parts))

    # Padding, and places that a guard excludes, get the nearest element: it is never used.
    inside = [np.clip(on_grid(each), 0, n - 1) for each, n in zip(indices, data.shape, strict=True)]
    return np.ascontiguousarray(np.broadcast_to(data[tuple(inside)], shape))
