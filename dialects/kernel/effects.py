"""Operations on memory, and those that fail the call or run a user's code."""

from xdsl.dialects import builtin
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from fusec.dialects.attributes import Int, Text
from fusec.dialects.base import PlainOp, check
from fusec.dialects.kernel.types import INDEX, BufferType, Lanes, element_of, lanes_of
from fusec.dialects.kernel.values import ValueOp
from fusec.dtypes import DType

CACHE_LINE = 64


@irdl_op_definition
class ScratchOp(PlainOp):
    """Memory private to the task, `offset` bytes into an area that is aligned to 64."""

    name = "kernel.scratch"
    offset = operand_def(builtin.i64)
    result = result_def(BufferType)
    traits = traits_def(Pure())


def _check_access(op: "LoadOp | StoreOp", value: SSAValue) -> None:
    dtype, count = lanes_of(value)
    check(dtype == element_of(op.buffer), "the value and the buffer differ in type")
    check(lanes_of(op.offset) in (INDEX, Lanes(DType.I64, count)), "bad offset type")
    check(lanes_of(op.stride) == INDEX, "bad stride type")
    check(op.mask is None or lanes_of(op.mask) == Lanes(DType.BOOL, count), "bad mask type")


@irdl_op_definition
class LoadOp(PlainOp):
    """Lane `i` is at `offset + i * stride`, or at `offset[i]` if `offset` is a vector.

    A lane whose `mask` is false touches no memory, and loads zero.
    """

    name = "kernel.load"
    buffer = operand_def(BufferType)
    offset = operand_def()
    stride = operand_def()
    mask = opt_operand_def()
    result = result_def()

    def verify_(self) -> None:
        _check_access(self, self.result)


@irdl_op_definition
class StoreOp(PlainOp):
    """Addresses its lanes as `kernel.load` does."""

    name = "kernel.store"
    value = operand_def()
    buffer = operand_def(BufferType)
    offset = operand_def()
    stride = operand_def()
    mask = opt_operand_def()

    def verify_(self) -> None:
        _check_access(self, self.value)


@irdl_op_definition
class TransposeOp(PlainOp):
    """Copies a square of `side` rows so that they become columns. The strides are the rows'."""

    name = "kernel.transpose"
    source = operand_def(BufferType)
    source_offset = operand_def(builtin.i64)
    source_stride = operand_def(builtin.i64)
    target = operand_def(BufferType)
    target_offset = operand_def(builtin.i64)
    target_stride = operand_def(builtin.i64)
    side = prop_def(Int)

    def verify_(self) -> None:
        check(element_of(self.source) == element_of(self.target), "the buffers differ in type")
        check(self.side.data > 1 and self.side.data.bit_count() == 1, "the side is a power of two")


@irdl_op_definition
class PrefetchOp(PlainOp):
    """Asks for a cache line to be brought into L2. The offset may lie outside the buffer."""

    name = "kernel.prefetch"
    buffer = operand_def(BufferType)
    offset = operand_def(builtin.i64)


@irdl_op_definition
class StreamOp(PlainOp):
    """Stores whole, aligned cache lines past the caches. Only later launches may read them."""

    name = "kernel.stream"
    value = operand_def()
    buffer = operand_def(BufferType)
    offset = operand_def(builtin.i64)

    def verify_(self) -> None:
        dtype, count = lanes_of(self.value)
        check(dtype == element_of(self.buffer), "the value and the buffer differ in type")
        check(count * dtype.bytes % CACHE_LINE == 0, "the value does not fill its cache lines")


@irdl_op_definition
class MisalignmentOp(ValueOp):
    """How many elements a buffer starts past the start of a cache line."""

    name = "kernel.misalignment"
    buffer = operand_def(BufferType)

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a misalignment is an i64")


@irdl_op_definition
class FailOp(PlainOp):
    """Makes the call fail with `message` if any lane is true. The task itself goes on."""

    name = "kernel.fail_if"
    condition = operand_def()
    message = prop_def(Text)

    def verify_(self) -> None:
        check(lanes_of(self.condition).dtype is DType.BOOL, "the condition is a bool")


@irdl_op_definition
class ForeignOp(PlainOp):
    """Calls the function `run` of a user's source. It writes all but its first `reads` buffers."""

    name = "kernel.foreign"
    arguments = var_operand_def()
    operation = prop_def(Text)
    reads = prop_def(Int)
    source = prop_def(Text)
