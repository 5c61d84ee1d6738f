"""What the operations on tensors share, and the two operations that are not among them."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import Pure

from fusec.dialects.attributes import Int, Size, Sizes, Tensor, TensorType, Text, tensor_of
from fusec.dialects.base import PlainOp, check
from fusec.dialects.index import Index, Shape
from fusec.dialects.scalar import REDUCERS, SCALAR_OPS
from fusec.dtypes import DType


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(extent in (1, goal) for extent, goal in pairs)


def replaced(shape: Shape, axis: int, *extents: Index) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def check_reducer(kind: str, dtype: DType) -> None:
    check(kind in REDUCERS, f"unknown reduction {kind}")
    check(dtype in SCALAR_OPS[REDUCERS[kind]].accepts, f"{kind} does not take {dtype}")


class TensorOp(PlainOp):
    """An operation that gives one tensor."""

    result = result_def(TensorType)
    traits = traits_def(Pure())

    @classmethod
    def of(cls, operands: Sequence[SSAValue], tensor: Tensor, **properties: Any) -> Self:
        return cls.make(operands, TensorType(tensor), **properties)

    @classmethod
    def parse_result_type(cls, parser: Parser) -> Attribute:
        return TensorType(TensorType.parse_text(parser))

    @property
    def tensor(self) -> Tensor:
        return tensor_of(self.results[0])

    @property
    def tensors(self) -> list[Tensor]:
        """The types of the operands."""
        return [tensor_of(operand) for operand in self.operands]

    @property
    def sizes(self) -> list[Index]:
        """Every place in the operation where a named dimension could stand."""
        sizes = list(self.tensor.shape)
        for attribute in self.properties.values():
            if isinstance(attribute, Size):
                sizes.append(attribute.data)
            elif isinstance(attribute, Sizes):
                sizes += attribute.data
        return sizes

    def expect(self, shape: Sequence[Index], dtype: DType | None = None) -> None:
        expected = Tensor(dtype or self.tensors[0].dtype, tuple(shape))
        check(self.tensor == expected, f"the result should be {expected}, not {self.tensor}")

    def check_axis(self, axis: int) -> None:
        check(0 <= axis < self.tensors[0].rank, f"{self.tensors[0]} has no axis {axis}")


@irdl_op_definition
class RequireOp(PlainOp):
    """Refuses a call unless `nonnegative >= 0`. It stays in the model through every level."""

    name = "graph.require"
    nonnegative = prop_def(Size)
    message = prop_def(Text)


@irdl_op_definition
class FusedOp(PlainOp):
    """A segment that a user's operation runs. Passes keep its tensors whole and row-major."""

    name = "graph.fused"
    arguments = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    operation = prop_def(Text)
    number = prop_def(Int)

    @classmethod
    def of(
        cls, operands: Sequence[SSAValue], types: Sequence[Attribute], operation: str, number: int
    ) -> Self:
        properties = {"operation": Text(operation), "number": Int(number)}
        return cls.create(operands=operands, result_types=types, properties=properties)

    @classmethod
    def parse_result_type(cls, parser: Parser) -> Attribute:
        return TensorOp.parse_result_type(parser)
