"""What a kernel uses, and where. Values that nothing needs do not count."""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from fusec.dialects import kernel
from fusec.lowering.source.syntax import Access

_WITHOUT_EFFECT = (kernel.ValueOp, kernel.LoadOp, kernel.ArrayOp)


def operands_of(op: Operation) -> Sequence[SSAValue]:
    """Those that are printed."""
    operands = tuple(op.operands)
    if isinstance(op, kernel.LoadOp):
        return operands[:2]
    if isinstance(op, kernel.StoreOp):
        return operands[:3]
    return (op.ub, *op.iter_args) if isinstance(op, scf.ForOp) else operands


class Usage:
    def __init__(self, body: Block) -> None:
        self.users: dict[SSAValue, list[Operation]] = defaultdict(list)
        self.ops: list[Operation] = []
        """Those that are needed, at any depth, in order."""
        self._visit(body)
        self.ops.reverse()
        self._accesses: dict[SSAValue, Access] = {}

    def is_needed(self, op: Operation) -> bool:
        return not isinstance(op, _WITHOUT_EFFECT) or op.results[0] in self.users

    def only_user(self, value: SSAValue) -> Operation | None:
        users = self.users.get(value, ())
        return users[0] if len(users) == 1 else None

    def access(self, array: SSAValue) -> Access:
        if array not in self._accesses:
            uses = [_access(op, array) for op in self.users.get(array, ())]
            self._accesses[array] = Access(*map(max, zip(Access(), *uses, strict=True)))
        return self._accesses[array]

    def _visit(self, block: Block) -> None:
        for op in reversed(block.ops):
            if self.is_needed(op):
                for region in reversed(op.regions):
                    for inner in region.blocks:
                        self._visit(inner)
                self.ops.append(op)
                for operand in operands_of(op):
                    self.users[operand].append(op)


def _access(op: Operation, array: SSAValue) -> Access:
    match op:
        case kernel.LoadOp():
            return Access(loads=True)
        case kernel.StoreOp():
            return Access(stores=True)
        case kernel.StorePartOp():
            return Access(stores=True, atomic=True)
        case kernel.CopyOp():
            return Access(op.source is array, op.target is array, op.width.data)
        case kernel.ForeignOp():
            return Access(loads=True, stores=array in op.arguments[op.reads.data :])
        case _:
            return Access()
