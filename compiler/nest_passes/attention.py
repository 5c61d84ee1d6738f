"""Finds attention: two contractions, and the stages of a softmax between them."""

from fusec.compiler.nest_passes.groups import MOST_STAGES, Group
from fusec.dialects.analysis import Contraction, consumers_of
from fusec.dialects.nest import ComputeOp
from fusec.dialects.products import Attention
from fusec.dialects.target import Target
from fusec.dialects.term import Apply, Reduce


def stages_from(scores: ComputeOp) -> list[ComputeOp]:
    """A contraction, the one next contraction that it leads to, and all that lies between."""
    if not Contraction.match(scores.nest):
        return []
    stages, ends = [scores], list[ComputeOp]()
    for op in stages:
        consumers = consumers_of(op.result)
        if (
            max(len(stages), len(consumers)) > MOST_STAGES
            or len(consumers) != op.result.uses.get_length()
        ):
            return []
        for consumer in consumers:
            if consumer not in (*stages, *ends):
                (ends if Contraction.match(consumer.nest) else stages).append(consumer)
    if len(ends) != 1 or len(stages) == 1:
        return []
    ordered, op = [scores], scores.next_op
    while op is not None and len(ordered) < len(stages):
        if isinstance(op, ComputeOp) and op in stages:
            ordered.append(op)
        op = op.next_op
    return [*ordered, *ends]


def likely_attention(scores: ComputeOp) -> list[ComputeOp]:
    """Its stages, if those between the contractions may be a softmax that is not yet fused."""
    stages = stages_from(scores)
    nodes = [node for op in stages[1:-1] for node in op.nest.nodes]
    has_exp = any(isinstance(node, Apply) and node.op == "exp" for node in nodes)
    return stages if has_exp and any(isinstance(node, Reduce) for node in nodes) else []


def attention_from(scores: ComputeOp, target: Target) -> Group | None:
    """The attention whose scores these are, with the rows that its stages share."""
    if not (stages := stages_from(scores)):
        return None
    group = Group.of(scores)
    for op in stages[1:]:
        reader = Group.of(op)
        group = reader.joined(group, reader.rows_read_from(group))
    return group if group.fits_gpu(target, streams=True) and Attention.match(group.rows) else None
