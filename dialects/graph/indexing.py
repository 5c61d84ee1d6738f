"""Indexing by data. An index may count from the end; one out of range fails the call."""

from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from fusec.dialects.attributes import Int, Tensor, TensorType, Text
from fusec.dialects.base import check
from fusec.dialects.graph.base import TensorOp, replaced
from fusec.dialects.scalar import REDUCERS


@irdl_op_definition
class TakeOp(TensorOp):
    """`numpy.take`."""

    name = "graph.take"
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(Int)

    def verify_(self) -> None:
        source, indices = self.tensors
        self.check_axis(self.axis.data)
        check(indices.dtype.is_integer, "indices must be integers")
        self.expect(replaced(source.shape, self.axis.data, *indices.shape))


def _check_along(op: TensorOp, axis: int) -> None:
    source, indices = op.tensors[:2]
    op.check_axis(axis)
    check(indices.dtype.is_integer, "indices must be integers")
    check(
        replaced(source.shape, axis) == replaced(indices.shape, axis) and indices.rank > axis,
        "input and indices may differ only along the axis",
    )


@irdl_op_definition
class TakeAlongOp(TensorOp):
    """`numpy.take_along_axis`, without broadcasting."""

    name = "graph.take_along"
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(Int)

    def verify_(self) -> None:
        _check_along(self, self.axis.data)
        self.expect(self.tensors[1].shape)


@irdl_op_definition
class ScatterOp(TensorOp):
    """A copy of `input` with `updates` put along `axis`, in order.

    `combine` is "replace", where the last update wins, or a kind of reduction.
    """

    name = "graph.scatter"
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    updates = operand_def(TensorType)
    axis = prop_def(Int)
    combine = prop_def(Text)

    def verify_(self) -> None:
        source, indices, updates = self.tensors
        _check_along(self, self.axis.data)
        check(self.combine.data in ("replace", *REDUCERS), f"cannot combine by {self.combine.data}")
        check(updates == Tensor(source.dtype, indices.shape), "updates do not match the indices")
        self.expect(source.shape)
