"""What every skeleton does with a reduction or a sweep, on a CPU or a GPU."""

from dataclasses import replace

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.index import Index, at_most
from fusec.dialects.nest import Nest
from fusec.dialects.term import Apply, Axes, Reduce, Sweep, Term
from fusec.lowering.builder import Builder
from fusec.lowering.evaluate import Evaluator
from fusec.lowering.points import Place, Point

LONGEST_CHAIN = 256
"""Longer sums of floats are added up in blocks, which keeps their rounding error small."""


def needs_blocks(reduction: Reduce, steps: Index) -> bool:
    """Whether a chain of so many steps may be too long. Two blocks would gain little."""
    rounds = reduction.kind == "sum" and reduction.dtype.is_float
    return rounds and not at_most(steps, 2 * LONGEST_CHAIN)


def is_fused(kind: str, body: Term) -> bool:
    """Whether each step of the reduction is one FMA."""
    return kind == "sum" and body.dtype.is_float and isinstance(body, Apply) and body.op == "mul"


def accumulate(inside: Evaluator, kind: str, body: Term, total: SSAValue) -> SSAValue:
    """One step of a reduction."""
    builder = inside.point.builder
    if is_fused(kind, body):
        return builder.apply("fma", *map(inside.value, body.children), total)
    return builder.combine(kind, inside.value(body), total)


def reordered(nest: Nest, axes: Axes, reduced: Axes) -> Nest:
    """The same nest, with its axes counted in another order."""
    if (reduction := nest.reduction) and reduced != reduction.binds:
        new = term.reduce(reduction.kind, reduced, reduction.body)
        nest = nest.replaced(lambda node: new if node is reduction else None)
    return replace(nest, axes=axes)


def scatter_one(target: Point, sweep: Sweep, update: SSAValue, result: Place) -> None:
    if sweep.mode != "replace":
        update = target.builder.combine(sweep.mode, target.load(result), update)
    target.store(update, result)


def sorts_before(builder: Builder, sweep: Sweep, first: SSAValue, second: SSAValue) -> SSAValue:
    """The strict order of a sort, in which NaN is the largest."""
    low, high = (first, second) if sweep.mode == "ascending" else (second, first)
    less = builder.apply("lt", low, high)
    if not sweep.children[0].dtype.is_float:
        return less
    only_high = builder.apply("gt", builder.apply("isnan", high), builder.apply("isnan", low))
    return builder.apply("or", less, only_high)
