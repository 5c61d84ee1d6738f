"""How many of a GPU's buffers a kernel takes. Every pass that adds one asks here first."""

from collections.abc import Collection, Iterable

from xdsl.ir import SSAValue

from fusec.dialects.attributes import Tensor, tensor_of
from fusec.dialects.nest import ComputeOp
from fusec.dialects.target import Target
from fusec.dialects.term import Sweep
from fusec.dtypes import DType


def binds_little(target: Target) -> bool:
    """Otherwise its limit is only a margin, and the driver's own is checked when a plan loads."""
    return target.buffer_bytes is not None or target.most_buffers < Target.most_buffers


def piece_bytes(target: Target) -> int | None:
    """The most that one buffer holds. No aligned access reaches from one piece into the next."""
    return target.buffer_bytes and target.buffer_bytes // target.vector_bytes * target.vector_bytes


def pieces_of(tensor: Tensor, target: Target) -> int:
    """The buffers that would hold it. One of a named size stays whole."""
    most = piece_bytes(target)
    return max(1, -(-tensor.bytes // most)) if most and isinstance(tensor.bytes, int) else 1


def bindings_of(values: Iterable[SSAValue], target: Target) -> int:
    distinct = set(values)
    if target.buffer_bytes is None:
        return len(distinct)
    return sum(pieces_of(tensor_of(value), target) for value in distinct)


def written_bindings(op: ComputeOp, target: Target) -> int:
    """For its result, and for the keys and positions that a sort may have to keep in memory."""
    body = op.nest.body
    is_sort = isinstance(body, Sweep) and body.kind == "argsort"
    dtypes = (body.children[0].dtype, DType.I64) if is_sort else ()
    kept = (Tensor(dtype, (2, op.tensor.size)) for dtype in dtypes)
    return sum(pieces_of(tensor, target) for tensor in (op.tensor, *kept))


def kernel_bindings(
    stages: Collection[ComputeOp], shared: int, target: Target, streams: bool = False
) -> int:
    """At most, for stages with so many `shared` axes.

    A stage with axes of its own may reach the next through memory, unless the kernel `streams`.
    """
    read = (value for op in stages for value in op.operands if value.owner not in stages)
    written = (
        op
        for op in stages
        if (len(op.nest.axes) > shared and not streams)
        or any(use.operation not in stages for use in op.result.uses)
    )
    return bindings_of(read, target) + sum(written_bindings(op, target) for op in written)
