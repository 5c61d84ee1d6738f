"""On a GPU: a task's threads, their memory and their barriers."""

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from fusec.dialects.attributes import Int, Text
from fusec.dialects.base import PlainOp, check
from fusec.dialects.kernel.types import INDEX, BufferType, element_of, lanes_of
from fusec.dialects.kernel.values import ValueOp
from fusec.dtypes import DType


@irdl_op_definition
class ThreadOp(ValueOp):
    """The number of the running thread within its task."""

    name = "kernel.thread"

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a thread is an index")


@irdl_op_definition
class ArrayOp(PlainOp):
    """Uninitialised memory: `local` to the task's threads, or `private` to one.

    A private array stays in registers if every offset into it is constant once loops are unrolled.
    """

    name = "kernel.array"
    over = opt_operand_def(BufferType)
    """A local array whose memory this one takes over."""
    space = prop_def(Text)
    size = prop_def(Int)
    aligned = opt_prop_def(Int)
    """In bytes, if more than 16."""
    result = result_def(BufferType)

    @property
    def alignment(self) -> int:
        return self.aligned.data if self.aligned else 16

    @property
    def bytes(self) -> int:
        return -(-self.size.data * element_of(self.result).bytes // 16) * 16

    def verify_(self) -> None:
        check(self.space.data in ("local", "private"), "an array is local or private")
        check(self.size.data > 0, "an array has elements")
        if self.over:
            old = self.over.owner
            fits = isinstance(old, ArrayOp) and self.bytes <= old.bytes
            check(
                fits and space_of(self.over) == self.space.data == "local", "it does not fit there"
            )


def space_of(buffer: SSAValue) -> str:
    return buffer.owner.space.data if isinstance(buffer.owner, ArrayOp) else "global"


@irdl_op_definition
class CopyOp(PlainOp):
    """Moves `width` neighbours into or out of a private array, in one access of up to 16 bytes.

    The offset on the other side is a multiple of `width`.
    """

    name = "kernel.copy"
    source = operand_def(BufferType)
    source_offset = operand_def()
    target = operand_def(BufferType)
    target_offset = operand_def()
    width = prop_def(Int)

    @property
    def loads(self) -> bool:
        return space_of(self.target) == "private"

    def verify_(self) -> None:
        dtype, width = element_of(self.source), self.width.data
        check(dtype == element_of(self.target), "the buffers differ in type")
        check(width in (2, 4, 8, 16) and width * dtype.bytes <= 16, "no access has this width")
        spaces = [space_of(self.source), space_of(self.target)]
        check(spaces.count("private") == 1, "one of the two buffers is private")


WORD = DType.U32
"""Where memory has no narrower type, narrower elements share one, the first in its low bits."""


def _check_part(part: SSAValue, word: DType) -> None:
    check(word is WORD, "a word is a u32")
    check(lanes_of(part).dtype.bytes < WORD.bytes, "a part is narrower than a word")


@irdl_op_definition
class PartOp(ValueOp):
    """One of the elements that share a word."""

    name = "kernel.part"
    word = operand_def()
    position = operand_def()

    def verify_(self) -> None:
        _check_part(self.result, lanes_of(self.word).dtype)


@irdl_op_definition
class WordOp(ValueOp):
    """The word that holds these elements."""

    name = "kernel.word"
    parts = var_operand_def()

    def verify_(self) -> None:
        for part in self.parts:
            _check_part(part, self.lanes.dtype)
            check(lanes_of(part).dtype.bytes * len(self.parts) == WORD.bytes, "the parts fill it")


@irdl_op_definition
class StorePartOp(PlainOp):
    """Replaces one element of the word at `offset`, while other threads may replace the others."""

    name = "kernel.store_part"
    value = operand_def()
    buffer = operand_def(BufferType)
    offset = operand_def()
    position = operand_def()

    def verify_(self) -> None:
        _check_part(self.value, element_of(self.buffer))


@irdl_op_definition
class BarrierOp(PlainOp):
    """Waits for all of the task's threads, which then see one another's stores.

    The `fence` is `local`, `global` for both kinds of memory, or `warp` for just 32 neighbours.
    """

    name = "kernel.barrier"
    fence = prop_def(Text)

    def verify_(self) -> None:
        check(self.fence.data in ("warp", "local", "global"), "a fence is warp, local or global")


@irdl_op_definition
class CommentOp(PlainOp):
    """Says, in printed source, what the operations after it are for."""

    name = "kernel.comment"
    text = prop_def(Text)


def threads_of(kernel: FuncOp) -> int:
    threads = kernel.attributes["threads"]
    assert isinstance(threads, Int)
    return threads.data


def resident_of(kernel: FuncOp) -> int:
    """How many tasks must fit a core at once, which bounds their registers. 0 leaves that open."""
    resident = kernel.attributes.get("resident")
    return resident.data if isinstance(resident, Int) else 0


def local_offsets(kernel: FuncOp) -> dict[ArrayOp, int]:
    """Where each array starts in the task's local memory."""
    offsets: dict[ArrayOp, int] = {}
    end = 0
    for op in kernel.walk():
        if isinstance(op, ArrayOp) and op.space.data == "local" and not op.over:
            offsets[op] = -(-end // op.alignment) * op.alignment
            end = offsets[op] + op.bytes
    return offsets


def local_bytes_of(kernel: FuncOp) -> int:
    return max((start + op.bytes for op, start in local_offsets(kernel).items()), default=0)
