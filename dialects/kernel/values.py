"""Operations that compute a scalar or a vector, and touch no memory."""

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from fusec.dialects.attributes import Literal, Text, Texts
from fusec.dialects.base import PlainOp, check
from fusec.dialects.kernel.types import INDEX, Lanes, lanes_of
from fusec.dialects.scalar import REDUCERS, SCALAR_OPS, dot_length
from fusec.dtypes import DType


class ValueOp(PlainOp):
    result = result_def()
    traits = traits_def(Pure())

    @property
    def lanes(self) -> Lanes:
        return lanes_of(self.results[0])


@irdl_op_definition
class ConstantOp(ValueOp):
    """One number in every lane."""

    name = "kernel.constant"
    value = prop_def(Literal)


@irdl_op_definition
class DimOp(ValueOp):
    """The value of a named dimension."""

    name = "kernel.dim"
    dim = prop_def(Text)

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a dimension is an i64")


@irdl_op_definition
class TaskOp(ValueOp):
    """The number of the running task."""

    name = "kernel.task"

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a task is an i64")


@irdl_op_definition
class PreviousOp(ValueOp):
    """On a CPU, -1 or the task of this launch that left the scratch memory as it is."""

    name = "kernel.previous"

    def verify_(self) -> None:
        check(self.lanes == INDEX, "a task is an i64")


@irdl_op_definition
class IotaOp(ValueOp):
    """0, 1, 2... across the lanes."""

    name = "kernel.iota"

    def verify_(self) -> None:
        check(self.lanes.dtype.is_integer, "lanes are counted in integers")


@irdl_op_definition
class ApplyOp(ValueOp):
    """A row of the scalar table, lane by lane. Of them only `where` takes half types."""

    name = "kernel.apply"
    arguments = var_operand_def()
    op = prop_def(Text)

    def verify_(self) -> None:
        name, operands = self.op.data, [lanes_of(operand) for operand in self.operands]
        check(name in SCALAR_OPS, f"unknown operation {name}")
        dtype = SCALAR_OPS[name].result_type([each.dtype for each in operands])
        check(dtype == self.lanes.dtype, f"{name} does not take or give these types")
        check(all(each.width == self.lanes.width for each in operands), "the lanes differ")
        check(name == "where" or not operands[0].dtype.is_half, "half types are only stored")


@irdl_op_definition
class CastOp(ValueOp):
    name = "kernel.cast"
    input = operand_def()

    def verify_(self) -> None:
        check(lanes_of(self.input).width == self.lanes.width, "the lanes differ")


@irdl_op_definition
class BitcastOp(ValueOp):
    """The same bytes, as integers of another size. Earlier lanes are the less significant."""

    name = "kernel.bitcast"
    input = operand_def()

    def verify_(self) -> None:
        old, new = lanes_of(self.input), self.lanes
        check(old.dtype.is_integer and new.dtype.is_integer, "takes and gives integers")
        check(old.dtype.bytes * old.width == new.dtype.bytes * new.width, "the sizes differ")


@irdl_op_definition
class DotOp(ValueOp):
    """Adds a short dot product to each lane of `sums`, exactly as arithmetic in i32 would.

    Each lane of `left` and of `right` is a word: an i32 that holds two or four integers side by
    side. Their two types are the `factors`.
    """

    name = "kernel.dot"
    left = operand_def()
    right = operand_def()
    sums = operand_def()
    factors = prop_def(Texts)

    @property
    def factor_types(self) -> tuple[DType, ...]:
        return tuple(map(DType, self.factors.data))

    def verify_(self) -> None:
        words = lanes_of(self.left), lanes_of(self.right)
        check(lanes_of(self.sums) == self.lanes and self.lanes.dtype is DType.I32, "sums are i32")
        check(all(each.width == self.lanes.width for each in words), "the lanes differ")
        check(set(self.factors.data) <= set(DType), "the factors are types")
        fits = dot_length([each.dtype for each in words], self.factor_types)
        check(fits, "the words do not hold equally many of these factors")


@irdl_op_definition
class SplatOp(ValueOp):
    """A scalar in every lane."""

    name = "kernel.splat"
    input = operand_def()

    def verify_(self) -> None:
        check(lanes_of(self.input) == Lanes(self.lanes.dtype), "splats a scalar of its own type")


@irdl_op_definition
class FoldOp(ValueOp):
    """Combines a vector's two halves, again and again, down to the result's lanes."""

    name = "kernel.fold"
    input = operand_def()
    kind = prop_def(Text)

    def verify_(self) -> None:
        dtype, count = lanes_of(self.input)
        check(self.kind.data in REDUCERS, f"unknown reduction {self.kind.data}")
        check(dtype == self.lanes.dtype, "the element type changes")
        ratio, rest = divmod(count, self.lanes.width)
        check(rest == 0 and ratio.bit_count() == 1, "halving does not reach the result's lanes")


@irdl_op_definition
class AnyOp(ValueOp):
    """Whether any lane of a mask is true."""

    name = "kernel.any"
    mask = operand_def()

    def verify_(self) -> None:
        check(lanes_of(self.mask).dtype is DType.BOOL, "takes a mask")
        check(self.lanes == Lanes(DType.BOOL), "gives one bool")
