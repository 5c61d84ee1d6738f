"""Finds attention, and writes it so that its softmax can be computed online."""

from dataclasses import dataclass
from math import inf

from xdsl.dialects.builtin import ModuleOp

from fusec.compiler.nest_passes.groups import MOST_STAGES, Group
from fusec.dialects import term
from fusec.dialects.analysis import Contraction, computes_of, consumers_of, volume
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.products import Attention
from fusec.dialects.term import Apply, Constant, Read, Reduce, Term


@dataclass(frozen=True)
class FactorSoftmax(Pass):
    """`sum((e / total) * v)` becomes `sum(e * v) / total`, which needs no total until the end.

    Only where `e` is relative to its row's maximum, so that `e <= 1 <= total`. Any other factor
    could overflow or hide a NaN on the way out.
    """

    name = "factor-softmax"
    takes = "nest.compute"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for scores in computes_of(module):
            if not (stages := _stages_from(scores)):
                continue
            mix, before = stages[-1], stages[-1].nest
            for found in Contraction.orientations(before):
                mix.nest = _factored(before, found)
                group = attention_from(scores)
                if group and (attention := Attention.match(group.rows)) and attention.top:
                    statistics.nodes_modified += mix.nest != before
                    break
                mix.nest = before


def _factored(nest: Nest, product: Contraction) -> Nest:
    def of_row(factor: Term) -> bool:
        return factor.axes.isdisjoint(product.depth)

    def take_out(weight: Term) -> Term:
        match weight:
            case Apply(op="rounded", children=(inner,)):
                return take_out(inner)
            case Apply(op="div", children=(a, b)) if of_row(b) and _is_total(b):
                return Apply("div", (take_out(a), b))
            case Apply(op="mul", children=(a, b)) if of_row(b) and _is_share(b):
                return Apply("mul", (take_out(a), b))
            case Apply(op="mul", children=(a, b)) if of_row(a) and _is_share(a):
                return Apply("mul", (take_out(b), a))
            case _:
                return term.reduce("sum", product.depth, Apply("mul", (weight, product.column)))

    factored = take_out(product.row)
    if not isinstance(factored, Reduce):
        # A sum of nothing is zero, whatever its factor.
        nothing = term.constant(0, factored.dtype)
        factored = term.guard([volume(product.depth) - 1], factored, nothing)
    return nest.replaced(lambda node: factored if node is product.reduction else None)


def _defined(node: Term) -> Term:
    """A read, as the term that its tensor is made by."""
    owner = node.value.owner if isinstance(node, Read) else None
    return owner.nest.body if isinstance(owner, ComputeOp) else node


def _is_total(node: Term) -> bool:
    match _defined(node):
        case Apply(op="add", children=(Constant() as c, rest) | (rest, Constant() as c)):
            return 0 <= c.value < inf and _is_total(rest)
        case Reduce(kind="sum", body=Apply(op="exp")):
            return True
        case _:
            return False


def _is_share(node: Term) -> bool:
    match _defined(node):
        case Apply(op="div", children=(Constant(value=1), total)):
            return _is_total(total)
        case _:
            return False


def _stages_from(scores: ComputeOp) -> list[ComputeOp]:
    """A contraction, the one next contraction that it leads to, and all that lies between."""
    if not Contraction.match(scores.nest):
        return []
    stages, ends = [scores], list[ComputeOp]()
    for op in stages:
        consumers = consumers_of(op.result)
        if len(stages) > MOST_STAGES or len(consumers) != op.result.uses.get_length():
            return []
        for consumer in consumers:
            if consumer not in (*stages, *ends):
                (ends if Contraction.match(consumer.nest) else stages).append(consumer)
    block = scores.parent_block()
    assert block is not None
    if len(ends) != 1 or len(stages) == 1:
        return []
    return [*sorted(stages, key=block.get_operation_index), *ends]


def attention_from(scores: ComputeOp) -> Group | None:
    """The attention whose scores these are, with the rows that its stages share."""
    if not (stages := _stages_from(scores)):
        return None
    group = Group.of(scores)
    for op in stages[1:]:
        reader = Group.of(op)
        group = reader.joined(group, reader.rows_read_from(group))
    return group if group.fits_gpu_parameters and Attention.match(group.rows) else None
