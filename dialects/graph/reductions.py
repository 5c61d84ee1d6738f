"""Operations that combine or order the elements along some axes."""

from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from fusec.dialects.attributes import Int, Ints, TensorType, Text
from fusec.dialects.base import check
from fusec.dialects.graph.base import TensorOp, check_reducer
from fusec.dialects.index import Index
from fusec.dtypes import DType


@irdl_op_definition
class ReduceOp(TensorOp):
    """Reduces `axes`, which stay in the result with extent 1. Nothing reduces to the identity."""

    name = "graph.reduce"
    input = operand_def(TensorType)
    kind = prop_def(Text)
    axes = prop_def(Ints)

    def verify_(self) -> None:
        source, axes = self.tensors[0], self.axes.data
        check_reducer(self.kind.data, source.dtype)
        for axis in axes:
            self.check_axis(axis)
        self.expect([1 if dim in axes else extent for dim, extent in enumerate(source.shape)])


@irdl_op_definition
class ScanOp(TensorOp):
    """The running reduction along `axis`, each element included."""

    name = "graph.scan"
    input = operand_def(TensorType)
    kind = prop_def(Text)
    axis = prop_def(Int)

    def verify_(self) -> None:
        check_reducer(self.kind.data, self.tensor.dtype)
        self.check_axis(self.axis.data)
        self.expect(self.tensors[0].shape)


@irdl_op_definition
class ArgsortOp(TensorOp):
    """A stable sort's positions. `order` is "ascending" or "descending"; NaN is the largest."""

    name = "graph.argsort"
    input = operand_def(TensorType)
    axis = prop_def(Int)
    order = prop_def(Text)

    def verify_(self) -> None:
        self.check_axis(self.axis.data)
        check(self.order.data in ("ascending", "descending"), f"unknown order {self.order.data}")
        self.expect(self.tensors[0].shape, DType.I64)


@irdl_op_definition
class EinsumOp(TensorOp):
    """A sum of products of two tensors, as `numpy.einsum` with an explicit result.

    `equation` has one letter per dimension. A dimension of extent 1 broadcasts.
    """

    name = "graph.einsum"
    left = operand_def(TensorType)
    right = operand_def(TensorType)
    equation = prop_def(Text)

    @property
    def labels(self) -> list[str]:
        """Of the left operand, the right operand and the result."""
        return self.equation.data.replace("->", ",").split(",")

    @property
    def extents(self) -> dict[str, Index]:
        extents: dict[str, Index] = {}
        for labels, each in zip(self.labels, self.tensors, strict=False):
            check(len(labels) == each.rank, f"{labels} does not label {each}")
            for label, extent in zip(labels, each.shape, strict=True):
                if extents.get(label, 1) == 1:
                    extents[label] = extent
                check(extent in (1, extents[label]), f"{label} has two extents")
        return extents

    def verify_(self) -> None:
        check(len(self.labels) == 3, "the equation needs two operands and a result")
        extents, result = self.extents, self.labels[2]
        check(set(result) <= set(extents) and len(set(result)) == len(result), "bad result labels")
        check_reducer("sum", self.tensor.dtype)
        for each in self.tensors:
            self.expect([extents[label] for label in result], each.dtype)
