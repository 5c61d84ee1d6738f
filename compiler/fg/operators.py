"""Operators, subscripts and attributes. What is known at compile time is computed then."""

import operator
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from fusec.compiler.builder import contractions, elementwise, indexing, views
from fusec.compiler.builder.core import Builder, BuildError, Value, checked_size, ensure
from fusec.compiler.builder.elementwise import Operand
from fusec.compiler.fg import limits
from fusec.compiler.fg.diagnostics import alternatives
from fusec.compiler.fg.natives import convert
from fusec.compiler.fg.objects import Object, Slice, describe
from fusec.dialects import scalar
from fusec.dialects.index import Expr, Index
from fusec.dtypes import DType, Number

UNARY = {"-": "neg", "~": "not", "+": "plus"}
BINARY = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "@": "matmul",
    "==": "eq",
    "!=": "ne",
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
    "&": "and",
    "|": "or",
    "^": "xor",
}


def _sign(x: int) -> int:
    return (x > 0) - (x < 0)


def _invert(x: int) -> int:
    return not x if isinstance(x, bool) else ~x


def _python(*names: str) -> dict[str, Callable[..., Any]]:
    return {name: getattr(operator, f"__{name}__") for name in names}


_POLYNOMIAL = _python("add", "sub", "mul", "neg", "floordiv", "mod")
"""What takes sizes to a size."""
_COMPARISONS = _python("eq", "ne", "lt", "le", "gt", "ge")
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **_POLYNOMIAL,
    **_COMPARISONS,
    **_python("pow", "abs", "and", "or", "xor"),
    **dict.fromkeys(("floor", "ceil", "round"), int),
    "sign": _sign,
    "not": _invert,
    "maximum": max,
    "minimum": min,
}


def operate(builder: Builder, name: str, *operands: Object) -> Object:
    """The operator that `UNARY` or `BINARY` calls `name`."""
    if name == "matmul":
        return contractions.matmul(*(convert(builder, x, Value, "each operand") for x in operands))
    if not all(isinstance(each, Operand) for each in operands):
        on_tensors = any(isinstance(each, Value) for each in operands)
        if not on_tensors or (name in ("eq", "ne") and None in operands):
            return _on_objects(name, *operands)
    numeric = [convert(builder, each, Operand, "each operand") for each in operands]
    return numeric[0] if name == "plus" else compute(builder, name, *numeric)


def _on_objects(name: str, *operands: Object) -> Object:
    match name, *operands:
        case "eq" | "ne", left, right:
            return (left == right) == (name == "eq")
        case "add", str(left), str(right):
            return left + right
        case "add", tuple(left), tuple(right):
            return left + right
        case ("mul", tuple(items), int(count)) | ("mul", int(count), tuple(items)):
            return items * max(0, min(count, limits.LENGTH // max(1, len(items)) + 1))
        case _:
            raise BuildError(f"not defined for {' and '.join(map(describe, operands))}")


def compute(builder: Builder, name: str, *operands: Operand) -> Operand:
    """A row of the scalar table."""
    first = operands[0]
    if name == "where" and isinstance(first, bool):
        chosen, other = operands[1:] if first else operands[:0:-1]
        if not isinstance(other, Value):
            return chosen
    if not any(isinstance(each, Value) for each in operands):
        numbers = [each for each in operands if isinstance(each, Number)]
        if len(numbers) == len(operands) and name != "where":
            return _fold(name, numbers)
        sizes = [each for each in operands if isinstance(each, int | Expr)]
        on_sizes = len(sizes) == len(operands) <= 2
        if on_sizes and (known := _on_sizes(builder, name, *sizes)) is not None:
            return known
        if name == "pow" and isinstance(operands[1], int):
            operands = first, float(operands[1])
        operands = (elementwise.literal(builder, first), *operands[1:])
    if name in ("floor", "ceil", "round") and elementwise.natural_type(first).is_integer:
        return first
    return elementwise.power(*operands) if name == "pow" else elementwise.apply(name, *operands)


def _fold(name: str, numbers: Sequence[Number]) -> Number:
    """Integers are exact, and floats are f64."""
    whole = all(isinstance(each, int) for each in numbers)
    if whole and name in _ON_INTEGERS and not (name == "pow" and numbers[1] < 0):
        ensure(name not in ("floordiv", "mod") or numbers[1], "division by zero")
        too_large = f"the result is past the limit of {limits.INTEGER_BITS} bits"
        if name == "pow":
            ensure(abs(numbers[0]) < 2 or numbers[1] <= limits.INTEGER_BITS, too_large)
        result = _ON_INTEGERS[name](*numbers)
        ensure(result.bit_length() <= limits.INTEGER_BITS, too_large)
        return result
    accepts = scalar.SCALAR_OPS[name].accepts
    if whole and name not in _ON_INTEGERS and DType.I64 in accepts:
        held = (np.asarray(elementwise.number_as(each, DType.I64)) for each in numbers)
        return scalar.apply(name, *held).item()
    ensure(DType.F64 in accepts, "not defined for a float")
    return scalar.apply(name, *(np.asarray(float(each)) for each in numbers)).item()


def _on_sizes(builder: Builder, name: str, left: Index, right: Index = 0) -> Index | None:
    """None if only run-time arithmetic gives the answer."""
    for size in (left, right):
        checked_size(size)
    if name in ("floordiv", "mod"):
        ensure(right != 0, "division by zero")
        if isinstance(right, Expr):
            builder.require(right, f"the divisor {right} is negative")
    if name in _POLYNOMIAL:
        return checked_size(-left if name == "neg" else _POLYNOMIAL[name](left, right))
    if name == "pow" and isinstance(right, int) and 0 <= right <= 8:
        result: Index = 1
        for _ in range(right):
            result = checked_size(result * left)
        return result
    if name in ("minimum", "maximum"):
        return checked_size(
            (builder.minimum if name == "minimum" else builder.maximum)(left, right)
        )
    if name in _COMPARISONS:
        gap = left - right
        ruled_out = {
            -1: builder.proves(gap),
            0: builder.proves(gap - 1) or builder.proves(-gap - 1),
            1: builder.proves(-gap),
        }
        answers = {_COMPARISONS[name](sign, 0) for sign in ruled_out if not ruled_out[sign]}
        return answers.pop() if len(answers) == 1 else None
    return None


def subscript(builder: Builder, subject: Object, *items: Object) -> Object:
    if isinstance(subject, Value):
        return indexing.subscript(subject, [_tensor_index(builder, item) for item in items])
    if not isinstance(subject, tuple):
        raise BuildError(f"{describe(subject)} has no elements")
    ensure(len(items) == 1, f"{describe(subject)} takes one index")
    if isinstance(item := items[0], Slice):
        start, stop, step = (convert(builder, x, int | None, "a bound") for x in item.bounds)
        ensure(step != 0, "the step of a slice is zero")
        return subject[start:stop:step]
    position: int = convert(builder, item, int, "the index of a list")
    count = len(subject)
    ensure(-count <= position < count, f"index {position} is out of range for a list of {count}")
    return subject[position]


def _tensor_index(builder: Builder, item: Object) -> indexing.Subscript:
    if not isinstance(item, Slice):
        return convert(builder, item, Index | Slice | Value | EllipsisType | None, "an index")
    start, stop = (convert(builder, bound, Index | None, "a bound") for bound in item.bounds[:2])
    return indexing.Slice(start, stop, convert(builder, item.bounds[2], int | None, "a step"))


_ATTRIBUTES: dict[str, Callable[[Value], Object]] = {
    "shape": lambda x: x.shape,
    "dtype": lambda x: x.dtype,
    "ndim": lambda x: x.rank,
    "size": lambda x: checked_size(x.tensor.size),
    "T": views.transpose,
    "mT": lambda x: views.swapaxes(x, -1, -2),
}


def attribute(subject: Object, name: str) -> Object:
    if not isinstance(subject, Value):
        raise BuildError(f"{describe(subject)} has no attribute '{name}'")
    if name not in _ATTRIBUTES:
        hint = alternatives(name, _ATTRIBUTES)
        raise BuildError(f"a tensor has no attribute '{name}'{hint}")
    return _ATTRIBUTES[name](subject)
