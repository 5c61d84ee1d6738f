"""Verifies a module as xDSL does, but for the operations that repeat within kernels."""

from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from fusec.dialects.kernel import LoadOp, PrefetchOp, StoreOp, ValueOp

_JUDGED_BY_TYPES = ValueOp, LoadOp, StoreOp, PrefetchOp
"""Their verifiers read only types and properties. They are nearly all of a kernel."""


def verify(module: ModuleOp) -> None:
    passed: set[Hashable] = set()
    # Inner operations come first, since an outer one's verifier may rely on them.
    for op in module.walk(region_first=True):
        if isinstance(op, _JUDGED_BY_TYPES) and op.next_op is not None:
            if (signature := _signature(op)) in passed:
                continue
            passed.add(signature)
        op.verify(verify_nested_ops=False)


def _signature(op: Operation) -> Hashable:
    """Types count by identity, as xDSL hashes them slowly. An erased value has its own class."""
    return (
        type(op),
        *[(type(value), id(value.type)) for value in op.operands],
        *[id(value.type) for value in op.results],
        *op.properties.items(),
    )
