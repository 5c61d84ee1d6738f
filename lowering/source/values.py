"""Typed expressions. Their Python operators print C's, and so share C's undefined cases."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fusec.dialects import scalar
from fusec.dtypes import DType, Number
from fusec.lowering.source import code
from fusec.lowering.source.code import Code
from fusec.lowering.source.foreign import Foreign
from fusec.lowering.source.syntax import INDEX, Syntax, Type

BOOL = DType.BOOL


@dataclass
class Program:
    """What the kernels of one text share."""

    syntax: Syntax
    functions: dict[str, str] = field(default_factory=dict[str, str])
    """The text of each function that is called, after those that it calls itself."""
    failures: dict[str, int] = field(default_factory=dict[str, int])
    """The status for each message."""
    foreigns: dict[tuple[str, ...], Foreign] = field(default_factory=dict[tuple[str, ...], Foreign])
    """Users' sources, by their text and the types of their parameters."""
    kernels: int = 0
    """How many have been printed."""

    def named(self, name: str, type: Type) -> Value:
        return Value(self, Code(name), type)

    def literal(self, number: Number, type: Type, hexadecimal: bool = False) -> Value:
        number = int(number) if type is INDEX else scalar.as_number(number, type)
        return Value(self, self._spell(number, type, hexadecimal), type, number)

    def _spell(self, number: Number, type: Type, hexadecimal: bool) -> Code:
        if type is BOOL:
            return Code("true" if number else "false")
        if type is not INDEX and type.is_half:
            bits = int(np.array(number, type.numpy).view(np.uint16))
            return Code(f"{self.syntax.integer(bits, type, True)} /* {number:g} */")
        if type is not INDEX and type.is_float:
            magnitude = self.syntax.real(str(type.numpy.type(abs(number))), type)
            return code.prefix("-", magnitude) if math.copysign(1, number) < 0 else magnitude
        if number >= 0:
            return self.syntax.integer(int(number), type, hexadecimal)
        if number in (-(2**31), -(2**63)):  # Its magnitude has a wider type, or none.
            return code.infix(self._spell(number + 1, type, hexadecimal), "-", Code("1"))
        return code.prefix("-", self._spell(-number, type, hexadecimal))


def _arithmetic(symbol: str) -> Callable[[Value, Operand], Value]:
    def operator(a: Value, b: Operand) -> Value:
        b = a.like(b)
        return a.derive(code.infix(a.code if b.number is None else a.typed, symbol, b.code))

    return operator


def _shift(symbol: str) -> Callable[[Value, Value | int], Value]:
    def operator(a: Value, bits: Value | int) -> Value:
        count = bits.convert(DType.U32).code if isinstance(bits, Value) else Code(str(bits))
        return a if bits == 0 else a.derive(code.infix(a.typed, symbol, count))

    return operator


def _bitwise(symbol: str, logical: str) -> Callable[[Value, Operand], Value]:
    on_bits, on_bools = _arithmetic(symbol), _arithmetic(logical)
    return lambda a, b: (on_bools if a.type is BOOL else on_bits)(a, b)


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    return lambda a, b: a.derive(code.infix(a.code, symbol, a.like(b).code), BOOL)


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """C computes with integers of under 32 bits as `int`: widen them first."""

    program: Program
    code: Code
    type: Type
    number: Number | None = None
    """If it is a literal."""

    @property
    def dtype(self) -> DType:
        assert self.type is not INDEX
        return self.type

    @property
    def is_leaf(self) -> bool:
        """A name or a literal."""
        return self.number is not None or self.code.text.isidentifier()

    @property
    def typed(self) -> Code:
        """For where no other operand gives a literal index its width."""
        loose = self.type is INDEX and self.number is not None
        return self.program.syntax.convert(self.code, INDEX) if loose else self.code

    def derive(self, code: Code, type: Type | None = None) -> Value:
        return Value(self.program, code, type or self.type)

    def like(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.program.literal(operand, self.type)

    def mask(self, bits: int) -> Value:
        return self.program.literal(bits, self.type, hexadecimal=True)

    def convert(self, type: Type) -> Value:
        """See `Syntax.convert`."""
        if type is self.type:
            return self
        if isinstance(self.number, int):
            low, high = (DType.I32 if type is INDEX else type).limits
            if not type.is_float and low <= self.number <= high:
                return self.program.literal(self.number, type)
        return self.derive(self.program.syntax.convert(self.code, type), type)

    def view(self, dtype: DType) -> Value:
        """The same bits."""
        if self.dtype.is_half or dtype.is_half:
            return self.derive(self.code, dtype)
        return self.derive(self.program.syntax.reinterpret(self.code, self.dtype, dtype), dtype)

    def __neg__(self) -> Value:
        return self.derive(code.prefix("-", self.typed))

    def __invert__(self) -> Value:
        return self.derive(code.prefix("!" if self.type is BOOL else "~", self.typed))

    __add__, __sub__, __mul__ = _arithmetic("+"), _arithmetic("-"), _arithmetic("*")
    __truediv__, __mod__ = _arithmetic("/"), _arithmetic("%")
    __lshift__, __rshift__ = _shift("<<"), _shift(">>")
    __and__, __or__, __xor__ = _bitwise("&", "&&"), _bitwise("|", "||"), _bitwise("^", "!=")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    eq, ne = _comparison("=="), _comparison("!=")


Operand = Value | Number

BUILTINS = frozenset(
    {"ceil", "copysign", "cos", "erf", "exp", "expm1", "fabs", "floor", "fma", "fmod", "isnan"}
    | {"log", "log1p", "max", "min", "pow", "rint", "sin", "sqrt", "tanh"}
)
"""The functions that a language brings, by C's names. `min` and `max` take integers."""


def builtin(name: str, first: Value, *rest: Operand) -> Value:
    assert name in BUILTINS
    function = first.program.syntax.functions.get(name, name)
    arguments = (first.like(each).typed for each in (first, *rest))
    return first.derive(code.call(function, *arguments), BOOL if name == "isnan" else None)


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    model = then if isinstance(then, Value) else otherwise
    assert isinstance(model, Value)
    then, otherwise = model.like(then), model.like(otherwise)
    first = then.code if otherwise.number is None else then.typed
    return model.derive(model.program.syntax.select(condition.code, first, otherwise.code))
