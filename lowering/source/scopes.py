"""Decides which values get a name, and which are printed inside the expression that uses them.

An expression that reads memory stays between the statements that its load stood between, and is
never put where it might be skipped: the lowering has chosen when each load is issued.
"""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, SSAValue

from fusec.lowering.source.functions import Body
from fusec.lowering.source.names import Names
from fusec.lowering.source.usage import Usage
from fusec.lowering.source.values import Program, Value

LONGEST = 64
"""The most characters in all the operands of one operation."""


class Scope(Body):
    """A block that is being printed."""

    def __init__(
        self,
        program: Program,
        block: Block,
        names: Names,
        usage: Usage,
        values: dict[SSAValue, Value],
    ) -> None:
        super().__init__(program)
        self.block, self.names, self.usage, self.values = block, names, usage, values
        self._reading: dict[SSAValue, None] = {}
        """The expressions that read memory, and wait for their user."""

    def inside(self, block: Block) -> "Scope":
        return Scope(self.program, block, self.names, self.usage, self.values)

    def define(self, result: SSAValue, value: Value, reads: bool = False) -> None:
        self.values[result] = value
        if result.name_hint or not self._can_wait(result, reads):
            self.name(result)
        elif reads:
            self._reading[result] = None

    def name(self, result: SSAValue) -> None:
        self._reading.pop(result, None)
        if not (value := self.values[result]).is_leaf:
            self.values[result] = self.let(self.names.claim(result.name_hint), value)

    def reads(self, operand: SSAValue) -> bool:
        return operand in self._reading

    def take(self, operands: Sequence[SSAValue]) -> tuple[list[Value], bool]:
        """The operands of one operation, and whether printing them reads memory."""

        def length(operand: SSAValue) -> int:
            return len(self.values[operand].code.text)

        if sum(map(length, operands)) > LONGEST:
            for operand in sorted(operands, key=length, reverse=True):
                if sum(map(length, operands)) > LONGEST:
                    self.name(operand)
        reads = any(map(self.reads, operands))
        for operand in operands:
            self._reading.pop(operand, None)
        return [self.values[operand] for operand in operands], reads

    def statement(self, *lines: str) -> None:
        for waiting in list(self._reading):
            self.name(waiting)
        self.lines += lines

    def _can_wait(self, result: SSAValue, reads: bool) -> bool:
        """Arithmetic may move into a branch, but not into a loop."""
        if (user := self.usage.only_user(result)) is None:
            return False
        while user.parent is not self.block:
            user = user.parent_op()
            if reads or not isinstance(user, scf.IfOp):
                return False
        return True
