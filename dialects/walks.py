"""Walks over a model: what a value depends on, and what passes may reorder."""

from collections.abc import Collection, Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from fusec.dialects.graph import FusedOp, model_of


def upstream_of(values: Iterable[SSAValue], ends: Collection[SSAValue] = ()) -> set[Operation]:
    """The operations that lead to `values` from `ends`, or from the function's arguments."""
    found: set[Operation] = set()
    pending = list(values)
    for value in pending:
        if isinstance(op := value.owner, Operation) and value not in ends and op not in found:
            found.add(op)
            pending += op.operands
    return found


def varying_among(ops: Iterable[Operation], arguments: Iterable[SSAValue]) -> set[SSAValue]:
    """The arguments, and the results that depend on them."""
    varying = set(arguments)
    for op in ops:
        if not varying.isdisjoint(op.operands):
            varying.update(op.results)
    return varying


def stretches_of(module: ModuleOp) -> list[tuple[list[Operation], Operation]]:
    """The runs of operations that passes may reorder, each with the operation that ends it."""
    stretches: list[tuple[list[Operation], Operation]] = []
    ops: list[Operation] = []
    for op in model_of(module).body.ops:
        if isinstance(op, FusedOp | ReturnOp):
            stretches.append((ops, op))
            ops = []
        else:
            ops.append(op)
    return stretches


def pinned_of(module: ModuleOp) -> set[SSAValue]:
    """The tensors that others than our kernels read."""
    return {value for _, end in stretches_of(module) for value in end.operands}
