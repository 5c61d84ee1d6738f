"""Attributes that hold plain Python values, and the tensor type of every level."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TypeVar

from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from fusec.dialects import syntax
from fusec.dialects.index import Index, Shape, flatten, product
from fusec.dialects.memo import cached_property
from fusec.dtypes import DType, Number

T = TypeVar("T")


class Plain(Data[T], ABC):
    """A Python value. Operations print it bare; on its own it stands in angle brackets."""

    @abstractmethod
    def text(self) -> str: ...

    @classmethod
    @abstractmethod
    def parse_text(cls, parser: AttrParser) -> T: ...

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.text()}>")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cls.parse_text(parser)


@irdl_attr_definition
class Text(Plain[str]):
    name = "graph.text"

    def text(self) -> str:
        return syntax.quote(self.data)

    @classmethod
    def parse_text(cls, parser: AttrParser) -> str:
        return syntax.parse_string(parser)


@irdl_attr_definition
class Texts(Plain[tuple[str, ...]]):
    name = "graph.texts"

    def text(self) -> str:
        return f"[{', '.join(map(syntax.quote, self.data))}]"

    @classmethod
    def parse_text(cls, parser: AttrParser) -> tuple[str, ...]:
        return syntax.parse_list(parser, lambda: syntax.parse_string(parser))


@irdl_attr_definition
class Int(Plain[int]):
    name = "graph.int"

    def text(self) -> str:
        return str(self.data)

    @classmethod
    def parse_text(cls, parser: AttrParser) -> int:
        return parser.parse_integer(allow_boolean=False)


@irdl_attr_definition
class Ints(Plain[tuple[int, ...]]):
    name = "graph.ints"

    def text(self) -> str:
        return syntax.indices_text(self.data)

    @classmethod
    def parse_text(cls, parser: AttrParser) -> tuple[int, ...]:
        return syntax.parse_list(parser, lambda: Int.parse_text(parser))


@irdl_attr_definition
class Literal(Plain[Number]):
    """A number, compared by its text: 0.0 is not -0.0, and nan is nan."""

    name = "graph.literal"

    def text(self) -> str:
        return syntax.number_text(self.data)

    @classmethod
    def parse_text(cls, parser: AttrParser) -> Number:
        return syntax.parse_number(parser)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and repr(self.data) == repr(other.data)

    def __hash__(self) -> int:
        return hash(repr(self.data))


@irdl_attr_definition
class Size(Plain[Index]):
    """An expression of named dimensions."""

    name = "graph.size"

    def text(self) -> str:
        return syntax.index_text(self.data)

    @classmethod
    def parse_text(cls, parser: AttrParser) -> Index:
        return syntax.parse_index(parser)


@irdl_attr_definition
class Sizes(Plain[Shape]):
    name = "graph.sizes"

    def text(self) -> str:
        return syntax.indices_text(self.data)

    @classmethod
    def parse_text(cls, parser: AttrParser) -> Shape:
        return syntax.parse_indices(parser)


@dataclass(frozen=True)
class Tensor:
    """An element type, a shape and a layout in memory, which is row-major unless given."""

    dtype: DType
    shape: Shape
    order: tuple[int, ...] | None = None
    """The dimensions from outermost to innermost."""
    pitch: int | None = None
    """The elements that the innermost dimension takes up, padding included."""

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def size(self) -> Index:
        return product(self.shape)

    @property
    def memory_order(self) -> tuple[int, ...]:
        return self.order or tuple(range(self.rank))

    @cached_property
    def memory_shape(self) -> Shape:
        extents = [self.shape[dim] for dim in self.memory_order]
        return (*extents[:-1], self.pitch) if self.pitch else tuple(extents)

    @cached_property
    def bytes(self) -> Index:
        return product(self.memory_shape) * self.dtype.bytes

    def offset(self, indices: Shape) -> Index:
        """Where an element lies, counted in elements."""
        return flatten([indices[dim] for dim in self.memory_order], self.memory_shape)

    def with_order(self, order: tuple[int, ...]) -> Tensor:
        return replace(self, order=None if order == tuple(range(self.rank)) else order)


@irdl_attr_definition
class TensorType(Plain[Tensor], TypeAttribute):
    name = "graph.tensor"

    def text(self) -> str:
        tensor = self.data
        order = f" order {syntax.indices_text(tensor.order)}" if tensor.order else ""
        pitch = f" pitch {tensor.pitch}" if tensor.pitch else ""
        return f"{tensor.dtype}{syntax.indices_text(tensor.shape)}{order}{pitch}"

    @classmethod
    def parse_text(cls, parser: AttrParser) -> Tensor:
        dtype, shape = syntax.parse_dtype(parser), syntax.parse_indices(parser)
        order = Ints.parse_text(parser) if parser.parse_optional_keyword("order") else None
        pitch = Int.parse_text(parser) if parser.parse_optional_keyword("pitch") else None
        return Tensor(dtype, shape, order, pitch)

    def verify(self) -> None:
        tensor = self.data
        if any(isinstance(extent, int) and extent < 0 for extent in tensor.shape):
            raise VerifyException(f"{tensor} has a negative extent")
        if sorted(tensor.memory_order) != list(range(tensor.rank)):
            raise VerifyException(f"order {tensor.order} does not permute {tensor}")


def tensor_of(value: SSAValue) -> Tensor:
    assert isinstance(value.type, TensorType)
    return value.type.data
