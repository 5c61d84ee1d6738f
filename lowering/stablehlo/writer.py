"""Writes StableHLO operations, and spells their types, sizes and numbers."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

import numpy as np

from fusec.dialects import scalar
from fusec.dialects.index import Index, Shape
from fusec.dtypes import DType, Number

_COMPARISONS = ("EQ", "NE", "LT", "LE", "GT", "GE")


@dataclass(frozen=True)
class Value:
    """Its operators write StableHLO's own operations. A number takes the other operand's type."""

    writer: "Writer"
    name: str
    dtype: DType
    shape: Shape
    is_sealed: bool = False
    """Whether XLA cannot see what gave it. See sealing.py."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return self.writer.type(self.dtype, self.shape)

    def like(self, number: Number) -> "Value":
        return self.writer.full(number, self.dtype, self.shape)

    def __add__(self, other: "Operand") -> "Value":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return apply("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return apply("divide", self, other)

    def __and__(self, other: "Operand") -> "Value":
        return apply("and", self, other)

    def __or__(self, other: "Operand") -> "Value":
        return apply("or", self, other)

    def __xor__(self, other: "Operand") -> "Value":
        return apply("xor", self, other)

    def __lshift__(self, other: "Operand") -> "Value":
        return apply("shift_left", self, other)

    def __rshift__(self, other: "Operand") -> "Value":
        return apply("shift_right_logical", self, other)

    def __neg__(self) -> "Value":
        return apply("negate", self)

    def __abs__(self) -> "Value":
        return apply("abs", self)

    def __lt__(self, other: "Operand") -> "Value":
        return apply("LT", self, other)

    def __le__(self, other: "Operand") -> "Value":
        return apply("LE", self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return apply("GT", self, other)

    def __ge__(self, other: "Operand") -> "Value":
        return apply("GE", self, other)

    def eq(self, other: "Operand") -> "Value":
        return apply("EQ", self, other)

    def ne(self, other: "Operand") -> "Value":
        return apply("NE", self, other)

    def isnan(self) -> "Value":
        return self.ne(self)


Operand: TypeAlias = Value | Number


class Writer:
    """The body of one function. An operation that is asked for twice is written once."""

    def __init__(self, formula_of: Callable[[Index], int]) -> None:
        self.lines: list[str] = []
        self.blanks: dict[Index, str] = {}
        """The placeholder of each size that is not fixed."""
        self.zero: Value | None = None
        """The argument that `unknown_zero` asked for."""
        self._formula_of, self._numbers = formula_of, count()
        self._written: dict[str, str] = {}

    def size(self, size: Index) -> str:
        if isinstance(size, int):
            return str(size)
        return self.blanks.setdefault(size, f"${{{self._formula_of(size)}}}")

    def sizes(self, sizes: Iterable[Index]) -> str:
        return f"[{', '.join(map(self.size, sizes))}]"

    def array(self, sizes: Sequence[Index]) -> str:
        return f"array<i64: {', '.join(map(self.size, sizes))}>" if sizes else "array<i64>"

    def type(self, dtype: DType, shape: Shape) -> str:
        element = "i1" if dtype is DType.BOOL else dtype.replace("u", "ui")
        return f"tensor<{'x'.join([*map(self.size, shape), element])}>"

    def value(self, dtype: DType, shape: Sequence[Index]) -> Value:
        """One with a new name, which the caller defines."""
        return Value(self, f"%{next(self._numbers)}", dtype, tuple(shape))

    def unknown_zero(self) -> Value:
        self.zero = Value(self, "%zero", DType.U32, ())
        return self.zero

    def define(self, text: str, dtype: DType, shape: Sequence[Index], unused: int = 0) -> Value:
        """The operation's last result, after those that are `unused`."""
        if text not in self._written:
            results = [self.value(dtype, shape) for _ in range(unused + 1)]
            self._written[text] = results[-1].name
            self.lines += f"{names(results)} = {text}".split("\n")
        return Value(self, self._written[text], dtype, tuple(shape))

    def op(
        self, head: str, operands: Sequence[Value], dtype: DType, shape: Sequence[Index]
    ) -> Value:
        """`head` is all that comes before the operation's types."""
        types = ", ".join(each.type for each in operands)
        return self.define(f"{head} : ({types}) -> {self.type(dtype, tuple(shape))}", dtype, shape)

    def full(self, number: Number, dtype: DType, shape: Shape = ()) -> Value:
        text = f"stablehlo.constant dense<{_literal(number, dtype)}> : {self.type(dtype, shape)}"
        return self.define(text, dtype, shape)

    def extent(self, size: Index, shape: Shape = ()) -> Value:
        """A size, as an i64 in every element."""
        text = f"stablehlo.constant dense<{self.size(size)}> : {self.type(DType.I64, shape)}"
        return self.define(text, DType.I64, shape)

    def iota(self, shape: Shape, axis: int) -> Value:
        text = f"stablehlo.iota dim = {axis} : {self.type(DType.I64, shape)}"
        return self.define(text, DType.I64, shape)

    def region(self, dtypes: Sequence[DType], body: Callable[..., Value]) -> str:
        """A function of scalars, as a reduction, a sort or a map takes."""
        with self._nested() as lines:
            arguments = [self.value(dtype, ()) for dtype in dtypes]
            result = body(*arguments)
            lines.append(f"stablehlo.return {result.name} : {result.type}")
        header = ", ".join(f"{each.name}: {each.type}" for each in arguments)
        return "\n".join(["({", f"^bb0({header}):", *(f"  {line}" for line in lines), "})"])

    @contextmanager
    def _nested(self) -> Generator[list[str]]:
        outer = self.lines, self._written
        self.lines, self._written = [], {}
        yield self.lines
        self.lines, self._written = outer


def _literal(number: Number, dtype: DType) -> str:
    number = scalar.as_number(number, dtype)
    if not dtype.is_float:
        return str(number).lower()
    if np.isfinite(number):
        return np.format_float_scientific(number, trim="0")
    return f"0x{int(np.array(number, dtype.numpy).view(f'u{dtype.bytes}')):X}"


def names(values: Iterable[Value]) -> str:
    return ", ".join(each.name for each in values)


def apply(name: str, *operands: Operand) -> Value:
    """An elementwise operation or a comparison, such as `add` or `LT`, on values of one type."""
    first = next(each for each in operands if isinstance(each, Value))
    values = [each if isinstance(each, Value) else first.like(each) for each in operands]
    writer, shape = first.writer, first.shape
    if name in _COMPARISONS:
        return writer.op(f"stablehlo.compare {name}, {names(values)}", values, DType.BOOL, shape)
    return writer.define(f"stablehlo.{name} {names(values)} : {first.type}", first.dtype, shape)


def select(condition: Value, chosen: Operand, other: Value) -> Value:
    chosen = chosen if isinstance(chosen, Value) else other.like(chosen)
    text = f"stablehlo.select {names((condition, chosen, other))} : {condition.type}, {other.type}"
    return other.writer.define(text, other.dtype, other.shape)


def clamp(x: Value, low: Number, high: Number) -> Value:
    return apply("minimum", apply("maximum", x, low), high)


def convert(x: Value, dtype: DType) -> Value:
    """StableHLO's own conversion, for values that the new type holds or rounds."""
    if x.dtype is dtype:
        return x
    return x.writer.op(f"stablehlo.convert {x.name}", [x], dtype, x.shape)


def bitcast(x: Value, dtype: DType) -> Value:
    return x.writer.op(f"stablehlo.bitcast_convert {x.name}", [x], dtype, x.shape)


def bits(x: Value) -> Value:
    """Of a float, as a signed integer."""
    return bitcast(x, DType(f"i{8 * x.dtype.bytes}"))


def mapped(formula: Callable[..., Value], *operands: Value) -> Value:
    """A formula of scalars as one operation, which XLA neither copies in parts nor looks into."""
    first = operands[0]
    writer, dtype = first.writer, first.dtype
    body = writer.region([dtype] * len(operands), formula)
    attributes = f"<{{dimensions = {writer.array(range(first.rank))}}}>"
    head = f'"stablehlo.map"({names(operands)}) {attributes} {body}'
    return writer.op(head, operands, dtype, first.shape)


def barrier(x: Value) -> Value:
    """The same value, of which XLA knows nothing and with which it fuses nothing."""
    return x.writer.define(f"stablehlo.optimization_barrier {x.name} : {x.type}", x.dtype, x.shape)
