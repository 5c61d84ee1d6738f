"""Takes from a kernel the values that nothing needs, also where loops and branches carry them."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from fusec.dialects.kernel import ArrayOp, LoadOp, ValueOp

_WITHOUT_EFFECT = ValueOp, LoadOp, ArrayOp, scf.ForOp, scf.IfOp, scf.YieldOp
_Node = Operation | SSAValue


def prune(function: FuncOp) -> None:
    pending: list[_Node] = [op for op in function.walk() if not isinstance(op, _WITHOUT_EFFECT)]
    needed: set[_Node] = set()
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += _needs(node)
    _sweep(function.body.block, needed)


def _needs(node: _Node) -> Iterator[_Node]:
    """A loop's result stands for the value that is carried in its place."""
    if isinstance(node, Operation):
        yield from (node.lb, node.ub, node.step) if isinstance(node, scf.ForOp) else node.operands
        if isinstance(parent := node.parent_op(), scf.ForOp | scf.IfOp):
            yield parent
    elif isinstance(node, OpResult):
        yield node.op
        yield from (end.operands[node.index] for end in _ends(node.op))
        if isinstance(node.op, scf.ForOp):
            yield node.op.iter_args[node.index]
    elif isinstance(node, BlockArgument) and isinstance(loop := node.block.parent_op(), scf.ForOp):
        yield loop.results[node.index - 1] if node.index else loop


def _ends(op: Operation) -> list[Operation]:
    return [block.last_op for region in op.regions for block in region.blocks if block.last_op]


def _sweep(block: Block, needed: set[_Node]) -> None:
    for op in reversed(list(block.ops)):
        if isinstance(op, scf.ForOp | scf.IfOp) and op in needed:
            _narrow(op, needed)
        elif op not in needed and not isinstance(op, scf.YieldOp):
            Rewriter.erase_op(op)


def _narrow(op: scf.ForOp | scf.IfOp, needed: set[_Node]) -> None:
    def kept(values: Sequence[SSAValue]) -> list[SSAValue]:
        return [value for value, result in zip(values, op.results, strict=True) if result in needed]

    for end in _ends(op):
        end.operands = kept(end.operands)
    for block in (block for region in op.regions for block in region.blocks):
        _sweep(block, needed)
    if needed.issuperset(op.results):
        return
    regions = [op.detach_region(region) for region in op.regions]
    if isinstance(op, scf.IfOp):
        then, otherwise = regions
        narrowed = scf.IfOp(op.cond, [each.type for each in kept(op.results)], then, otherwise)
    else:
        body = regions[0].block
        for argument in set(body.args[1:]).difference(kept(body.args[1:])):
            body.erase_arg(argument)
        narrowed = scf.ForOp(op.lb, op.ub, op.step, kept(op.iter_args), regions[0])
    narrowed.attributes = op.attributes
    results = iter(narrowed.results)
    Rewriter.replace_op(op, narrowed, [next(results) if x in needed else None for x in op.results])
