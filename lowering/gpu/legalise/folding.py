"""Scalars with Python's operators, whose operations fold as they are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from fusec.dialects import scalar
from fusec.dialects.kernel import GPU_INDEX, CastOp, ConstantOp, lanes_of
from fusec.dtypes import DType, Number
from fusec.lowering.gpu.builder import GpuBuilder


def _operator(name: str) -> Callable[[Scalar, Operand], Scalar]:
    return lambda a, b: a.apply(name, b)


@dataclass(frozen=True)
class Scalar:
    """The builder makes each operation once, so equal expressions are equal scalars."""

    builder: GpuBuilder
    value: SSAValue

    @property
    def dtype(self) -> DType:
        return lanes_of(self.value).dtype

    @property
    def is_index(self) -> bool:
        return self.value.type == GPU_INDEX

    @property
    def number(self) -> Number | None:
        """If it is a constant."""
        owner = self.value.owner
        return owner.value.data if isinstance(owner, ConstantOp) else None

    def holding(self, value: SSAValue) -> Scalar:
        return Scalar(self.builder, value)

    def constant(self, number: Number, dtype: DType) -> Scalar:
        return self.holding(self.builder.constant(scalar.as_number(number, dtype), dtype))

    def like(self, operand: Operand) -> Scalar:
        if isinstance(operand, Scalar):
            return operand
        if self.is_index:
            return self.holding(self.builder.index(int(operand)))
        return self.constant(operand, self.dtype)

    def apply(self, name: str, *others: Operand) -> Scalar:
        operands = [self, *map(self.like, others)]
        if all(each.number is not None for each in operands):
            arrays = (np.array(each.number, self.dtype.numpy) for each in operands)
            result = scalar.apply(name, *arrays).item()
            is_bool = scalar.SCALAR_OPS[name].predicate
            return self.constant(result, DType.BOOL) if is_bool else self.like(result)
        if len(operands) == 2 and (known := _shortcut(name, *operands)):
            return known
        return self.holding(self.builder.apply(name, *(each.value for each in operands)))

    def cast(self, dtype: DType) -> Scalar:
        if self.number is not None:
            number = scalar.cast(np.array(self.number, self.dtype.numpy), dtype).item()
            return self.constant(number, dtype)
        owner = self.value.owner
        if isinstance(owner, CastOp) and self.dtype.is_integer and dtype.is_integer:
            source = self.holding(owner.input)
            if source.dtype is dtype and dtype.bytes <= self.dtype.bytes:
                return source
        return self.holding(self.builder.cast(self.value, dtype))

    def as_index(self) -> Scalar:
        """Of an i32."""
        if self.number is not None:
            return self.holding(self.builder.index(int(self.number)))
        return self.holding(self.builder.append(CastOp.make([self.value], GPU_INDEX))[0])

    def select(self, then: Scalar, otherwise: Operand) -> Scalar:
        """Of a condition."""
        otherwise = then.like(otherwise)
        if self.number is not None or then == otherwise:
            return then if self.number else otherwise
        return self.holding(self.builder.apply("where", self.value, then.value, otherwise.value))

    def repeat(
        self, carried: Sequence[Scalar], body: Callable[[list[Scalar]], Sequence[Scalar]], hint: str
    ) -> list[Scalar]:
        """A loop of as many trips as this i32 says."""
        results = self.builder.repeat(
            self.builder.bind(self.value, 1 << 31),
            [each.value for each in carried],
            lambda _, values: [each.value for each in body([*map(self.holding, values)])],
            hint,
        )
        return [*map(self.holding, results)]

    def __neg__(self) -> Scalar:
        return self.apply("neg")

    def __invert__(self) -> Scalar:
        return self.apply("not")

    def __lshift__(self, bits: int) -> Scalar:
        return self * (1 << bits)

    def __rshift__(self, bits: int) -> Scalar:
        """Of an unsigned integer."""
        return self // (1 << bits)

    __add__, __sub__, __mul__ = _operator("add"), _operator("sub"), _operator("mul")
    __floordiv__, __mod__ = _operator("quotient"), _operator("remainder")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __ge__ = _operator("lt"), _operator("ge")
    eq, ne = _operator("eq"), _operator("ne")


Operand = Scalar | Number

_COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def _shortcut(name: str, a: Scalar, b: Scalar) -> Scalar | None:
    """The result, where one constant operand gives it away."""
    if name in _COMMUTATIVE and a.number is not None:
        a, b = b, a
    match name, b.number:
        case _ if a.dtype.is_float:
            return None
        case ("add" | "sub" | "or" | "xor", 0) | ("mul" | "quotient", 1):
            return a
        case "mul" | "and", 0:
            return b
        case "and" | "or", 1 if a.dtype is DType.BOOL:
            return a if name == "and" else b
        case "lt" | "ge", 0 if a.dtype.is_unsigned:
            return a.constant(name == "ge", DType.BOOL)
        case _:
            return None
