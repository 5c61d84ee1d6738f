"""Cuts a long reduction with few results into parts, so that threads can share it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.compiler.nest_passes.groups import FEW_COLUMNS
from fusec.compiler.nest_passes.merge import merge_two
from fusec.dialects import term
from fusec.dialects.analysis import (
    Contraction,
    by_stride,
    computes_of,
    largest_read,
    offset,
    typical,
    volume,
)
from fusec.dialects.attributes import Tensor
from fusec.dialects.index import Axis, Index, ceil_div, stride
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.parts import combine_parts, partial_results
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.term import Axes, Change, Read

CHUNK = 16384
"""The elements that one part of a long reduction covers."""
FEW_RESULTS = 16
SHORTEST_ROW = 256
"""Each part ends by folding a vector, which a shorter one would not repay."""
ENOUGH_ROWS = 8


@dataclass(frozen=True)
class SplitReductions(Pass):
    name = "split-reductions"
    takes = "nest.compute"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for op in computes_of(module):
            if rows := _rows_of_total(op.nest):
                _reduce_by_rows(op, rows)
                statistics.nodes_modified += 1
            elif op.nest.reduction and _is_lonely(op.nest):
                while merge_two([op], op.nest.reduced):
                    pass
                _reduce_in_parts(op)
                statistics.nodes_modified += 1


def _rows_of_total(nest: Nest) -> Axes:
    """The outer axes of a computed tensor that is reduced to one number, if they make good parts.

    The kernel that writes a row can then reduce it too, and so can several such totals in one pass.
    """
    read = largest_read(nest.reduction) if nest.reduction and not nest.axes else None
    if read is None or not isinstance(read.value.owner, ComputeOp):
        return ()
    rows, row = by_stride(nest.reduced, offset(read)), 1
    while rows and typical(row) < SHORTEST_ROW:
        rows, row = rows[:-1], row * rows[-1].extent
    # A row of a named length may be all that there is, unless there are surely several.
    shared_out = isinstance(row, int) or typical(volume(rows), 1) >= ENOUGH_ROWS
    return rows if shared_out and typical(row) <= CHUNK < typical(volume(nest.reduced)) else ()


def _reduce_by_rows(op: ComputeOp, rows: Axes) -> None:
    reduction = op.nest.reduction
    assert reduction is not None
    within = term.reduce(
        reduction.kind, (a for a in reduction.binds if a not in rows), reduction.body
    )
    tensor = Tensor(reduction.dtype, tuple(axis.extent for axis in rows))
    parts = ComputeOp.of(Nest(rows, rows, within), tensor, op.location)
    Rewriter.insert_op(parts, InsertPoint.before(op))
    op.nest = op.nest.with_reduction(term.reduce(reduction.kind, rows, Read(parts.result, rows)))


def _is_lonely(nest: Nest) -> bool:
    length: Index = volume(nest.reduced)
    if Contraction.match(nest) or not isinstance(nest.size, int):
        return False
    unbounded = nest.size == 1 and not isinstance(length, int)
    few = nest.size < FEW_RESULTS or _side_by_side(nest) > 1
    return unbounded or (few and typical(length) >= 4 * _part_length(nest))


def _side_by_side(nest: Nest) -> int:
    """All of its results, if they come from columns too close together for threads to share."""
    read = largest_read(nest.body)
    columns = read and any(stride(offset(read), axis) == 1 for axis in nest.axes)
    return nest.size if columns and isinstance(nest.size, int) and nest.size <= FEW_COLUMNS else 1


def _part_length(nest: Nest) -> int:
    return max(SHORTEST_ROW, CHUNK // max(1, _side_by_side(nest)))


def _reduce_in_parts(op: ComputeOp) -> None:
    nest, reduction = op.nest, op.nest.reduction
    assert reduction is not None
    whole = max(reduction.binds, key=lambda axis: typical(axis.extent))
    others = typical(volume(a for a in reduction.binds if a is not whole))
    step = max(1, _part_length(nest) // others)
    part, inner = Axis("part", ceil_div(whole.extent, step)), Axis("offset", step)
    change = Change({whole: part * step + inner}, {whole: (inner,)})
    axes = (part, *nest.axes) if _side_by_side(nest) > 1 else (*nest.axes, part)
    parts = partial_results(op, axes, change, whole.extent - 1 - change.values[whole])
    Rewriter.insert_op(parts, InsertPoint.before(op))
    combine_parts(op, parts.result, axes, part)
