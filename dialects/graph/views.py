"""Operations that only move elements, to places that the shapes decide."""

from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def

from fusec.dialects.attributes import Int, Ints, Literal, Sizes, TensorType
from fusec.dialects.base import check
from fusec.dialects.graph.base import TensorOp, broadcasts_to, replaced
from fusec.dialects.index import at_most, total


@irdl_op_definition
class ReshapeOp(TensorOp):
    """Where the two sizes are not provably equal, a `graph.require` must make them so."""

    name = "graph.reshape"
    input = operand_def(TensorType)

    def verify_(self) -> None:
        self.expect(self.tensor.shape)
        change = self.tensor.size - self.tensors[0].size
        check(not (at_most(1, change) or at_most(change, -1)), "the number of elements changes")


@irdl_op_definition
class TransposeOp(TensorOp):
    name = "graph.transpose"
    input = operand_def(TensorType)
    order = prop_def(Ints)

    def verify_(self) -> None:
        shape = self.tensors[0].shape
        check(sorted(self.order.data) == list(range(len(shape))), "order is not a permutation")
        self.expect([shape[dim] for dim in self.order.data])


@irdl_op_definition
class BroadcastOp(TensorOp):
    name = "graph.broadcast"
    input = operand_def(TensorType)

    def verify_(self) -> None:
        self.expect(self.tensor.shape)
        check(broadcasts_to(self.tensors[0].shape, self.tensor.shape), "does not broadcast")


@irdl_op_definition
class SliceOp(TensorOp):
    """`result[i] = input[start + i * step]` in each dimension, always within bounds."""

    name = "graph.slice"
    input = operand_def(TensorType)
    start = prop_def(Sizes)
    step = prop_def(Ints)

    def verify_(self) -> None:
        self.expect(self.tensor.shape)
        source = self.tensors[0]
        ranks = {source.rank, self.tensor.rank, len(self.start.data), len(self.step.data)}
        check(len(ranks) == 1, "start, step and result need the input's rank")
        for start, step, count, extent in zip(
            self.start.data, self.step.data, self.tensor.shape, source.shape, strict=True
        ):
            for index in (start, start + (count - 1) * step) if at_most(1, count) else ():
                check(not (at_most(index, -1) or at_most(extent, index)), "the slice is outside")


@irdl_op_definition
class PadOp(TensorOp):
    """Adds `before` and `after` elements of `value`, zero or more, in each dimension."""

    name = "graph.pad"
    input = operand_def(TensorType)
    before = prop_def(Sizes)
    after = prop_def(Sizes)
    value = prop_def(Literal)

    def verify_(self) -> None:
        parts = self.before.data, self.tensors[0].shape, self.after.data
        check(len(set(map(len, parts))) == 1, "before and after need the input's rank")
        self.expect([total(extents) for extents in zip(*parts, strict=True)])


@irdl_op_definition
class ConcatOp(TensorOp):
    name = "graph.concat"
    parts = var_operand_def(TensorType)
    axis = prop_def(Int)

    def verify_(self) -> None:
        check(self.parts, "nothing to join")
        axis, first = self.axis.data, self.tensors[0]
        self.check_axis(axis)
        for each in self.tensors:
            check(each.rank == first.rank, "the parts differ in rank")
        joined = total(each.shape[axis] for each in self.tensors)
        for each in self.tensors:
            self.expect(replaced(each.shape, axis, joined), each.dtype)
