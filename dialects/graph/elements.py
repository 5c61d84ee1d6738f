"""Operations that make each element by itself: constants, and functions of other elements."""

from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def

from fusec.dialects.attributes import Literal, Size, TensorType, Text
from fusec.dialects.base import check
from fusec.dialects.graph.base import TensorOp, broadcasts_to
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType


@irdl_op_definition
class WeightOp(TensorOp):
    """A constant whose data stays outside the IR, under `key`. It stays through every level."""

    name = "graph.weight"
    key = prop_def(Text)


@irdl_op_definition
class FullOp(TensorOp):
    """One number everywhere."""

    name = "graph.full"
    value = prop_def(Literal)


@irdl_op_definition
class SizeOp(TensorOp):
    """An expression of named dimensions, as an `i64[]`."""

    name = "graph.size"
    value = prop_def(Size)

    def verify_(self) -> None:
        self.expect((), DType.I64)


@irdl_op_definition
class IotaOp(TensorOp):
    """0, 1, 2... as an `i64[n]`."""

    name = "graph.iota"

    def verify_(self) -> None:
        check(self.tensor.rank == 1, "the result should have one dimension")
        self.expect(self.tensor.shape, DType.I64)


@irdl_op_definition
class MapOp(TensorOp):
    """A row of the scalar table. Operands broadcast to the result's shape as in NumPy."""

    name = "graph.map"
    arguments = var_operand_def(TensorType)
    op = prop_def(Text)

    def verify_(self) -> None:
        check(self.op.data in SCALAR_OPS, f"unknown operation {self.op.data}")
        dtype = SCALAR_OPS[self.op.data].result_type([each.dtype for each in self.tensors])
        check(dtype, f"{self.op.data} does not take {', '.join(map(str, self.tensors))}")
        self.expect(self.tensor.shape, dtype)
        for each in self.tensors:
            check(broadcasts_to(each.shape, self.tensor.shape), f"{each} does not broadcast")


@irdl_op_definition
class CastOp(TensorOp):
    name = "graph.cast"
    input = operand_def(TensorType)

    def verify_(self) -> None:
        self.expect(self.tensors[0].shape, self.tensor.dtype)
