"""Moves the division of an attention's softmax to the end."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import inf

from xdsl.dialects.builtin import ModuleOp

from fusec.compiler.nest_passes.attention import attention_from, stages_from
from fusec.dialects import term
from fusec.dialects.analysis import Contraction, computes_of, volume
from fusec.dialects.index import Axis
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.products import Attention, without_nan
from fusec.dialects.target import Target
from fusec.dialects.term import Apply, Cast, Change, Constant, Read, Reduce, Term


@dataclass(frozen=True)
class FactorSoftmax(Pass):
    """`sum((e / total) * v)` becomes `sum(e * v) / total`, which needs no total until the end.

    A GPU can then compute the softmax online, and a CPU multiplies `e` where it lies.
    Only where `e` is relative to its row's maximum, so that `e <= 1 <= total`: the sum then grows
    by the row's length at most. Any other factor could overflow or hide a NaN on the way out.
    """

    name = "factor-softmax"
    takes = "nest.compute"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        target = compilation.target
        for scores in computes_of(module):
            if not (stages := stages_from(scores)):
                continue
            mix, before = stages[-1], stages[-1].nest
            for found in Contraction.orientations(before):
                if target.matrix_algorithms:
                    found = _rounded_later(found, mix)
                mix.nest = _factored(before, found, stages)
                if _is_online(scores, target) if target.is_gpu else _is_mean(found, stages):
                    statistics.nodes_modified += mix.nest != before
                    break
                mix.nest = before


def _rounded_later(product: Contraction, mix: ComputeOp) -> Contraction:
    """Tensor cores round the weights to the values' type anyway, but before their division."""
    match product.row, product.column:
        case Cast(operand=Cast() as weight), Cast(operand=values):
            is_same = weight.dtype is values.dtype is mix.tensor.dtype and values.dtype.is_half
            is_plain = weight.operand.dtype is product.row.dtype
            return replace(product, row=weight.operand) if is_same and is_plain else product
        case _:
            return product


def _is_online(scores: ComputeOp, target: Target) -> bool:
    group = attention_from(scores, target)
    return bool(group and (attention := Attention.match(group.rows)) and attention.top)


def _is_mean(product: Contraction, stages: Collection[ComputeOp]) -> bool:
    """Whether its rows are exponentials relative to their maximum, over their own total."""
    weight, scales = _split(_guard(product.row)[1], product, stages)

    def sums_up(node: Term, kind: str, element: Term) -> bool:
        match _defined(node, stages):
            case Apply(op="div", children=(Constant(value=1), total)) if kind == "sum":
                return sums_up(total, kind, element)
            case Reduce(binds=binds) as found if found.kind == kind:
                same = [axis.extent for axis in binds] == [axis.extent for axis in product.depth]
                names = dict(zip(binds, product.depth, strict=False))
                return same and Change.renaming(names).of_term(found.body) is element
            case _:
                return False

    match _defined(weight, stages), scales:
        case Apply(op="exp", children=(Apply(op="sub", children=(score, top)),)), [(_, factor)]:
            return sums_up(top, "max", score) and sums_up(factor, "sum", weight)
        case _:
            return False


def _split(
    weight: Term, product: Contraction, stages: Collection[ComputeOp]
) -> tuple[Term, list[tuple[str, Term]]]:
    """What varies along the row, and the operations that then scale it."""
    of_row = partial(_is_of_row, product)

    def is_share(factor: Term) -> bool:
        match _defined(factor, stages):
            case Apply(op="div", children=(Constant(value=1), total)):
                return of_row(factor) and _is_total(total, stages)
            case _:
                return False

    def scaled(weight: Term, op: str, factor: Term) -> tuple[Term, list[tuple[str, Term]]]:
        inner, scales = _split(weight, product, stages)
        return inner, [*scales, (op, factor)]

    match weight:
        case Apply(op="rounded", children=(inner,)):
            return _split(inner, product, stages)
        case Apply(op="div", children=(a, b)) if of_row(b) and _is_total(b, stages):
            return scaled(a, "div", b)
        case Apply(op="mul", children=(a, b)) if is_share(a) or is_share(b):
            return scaled(a, "mul", b) if is_share(b) else scaled(b, "mul", a)
        case _:
            return weight, []


def _is_of_row(product: Contraction, factor: Term) -> bool:
    return factor.axes.isdisjoint(product.depth)


def _factored(nest: Nest, product: Contraction, stages: Collection[ComputeOp]) -> Nest:
    of_row = partial(_is_of_row, product)
    guard, row = _guard(product.row)
    weight, scales = _split(row, product, stages)
    if not scales or (guard and not (guard is Apply("isnan", (row,)) or of_row(guard))):
        return nest
    weight = without_nan(weight) if guard else weight
    factored = mixed = term.reduce("sum", product.depth, Apply("mul", (weight, product.column)))
    for op, factor in scales:
        factored = Apply(op, (factored, factor))
    if guard:
        # A NaN among the weights is in their total too. Zero times the values is 0, or NaN if one
        # of them is not finite, and so is `mixed - mixed`.
        spoilt = (Apply("isnan", (factor,)) for _, factor in scales)
        guard = guard if of_row(guard) else reduce(partial(term.apply, "or"), spoilt)
        factored = Apply("where", (guard, Apply("sub", (mixed, mixed)), factored))
    # A sum of nothing is zero, whatever its factor.
    factored = term.guard([volume(product.depth) - 1], factored, term.constant(0, factored.dtype))
    return nest.replaced(lambda node: factored if node is product.reduction else None)


def _guard(weight: Term) -> tuple[Term | None, Term]:
    """Exporters put zeros in place of the NaN of a row that sees no key."""
    match weight:
        case Apply(op="where", children=(condition, Constant(value=0), kept)):
            return condition, kept
        case _:
            return None, weight


def _defined(node: Term, stages: Collection[ComputeOp]) -> Term:
    """A read of one of the stages, as the term that makes it."""
    owner = node.value.owner if isinstance(node, Read) else None
    if not (isinstance(owner, ComputeOp) and owner in stages):
        return node
    # Its own sum may not take the name of an axis that it is read at.
    fresh = {axis: Axis(f"{axis.name}.inner", axis.extent) for axis in owner.nest.bound}
    moved = owner.nest.coordinates(node.indices)
    return Change({**moved, **fresh}, {a: (b,) for a, b in fresh.items()}).of_term(owner.nest.body)


def _is_total(node: Term, stages: Collection[ComputeOp]) -> bool:
    match _defined(node, stages):
        case Apply(op="add", children=(Constant() as c, rest) | (rest, Constant() as c)):
            return 0 <= c.value < inf and _is_total(rest, stages)
        case Reduce(kind="sum", body=body):
            return isinstance(body := _defined(body, stages), Apply) and body.op == "exp"
        case _:
            return False
