"""The names that are in scope before std.fg is read."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from fusec.compiler.builder import (
    contractions,
    elementwise,
    indexing,
    reductions,
    views,
    windows,
)
from fusec.compiler.builder.core import Builder, BuildError, Value, ensure
from fusec.compiler.builder.elementwise import Operand
from fusec.compiler.builder.reductions import Axes
from fusec.compiler.fg import limits
from fusec.compiler.fg.diagnostics import alternatives
from fusec.compiler.fg.objects import Native, Scope
from fusec.compiler.fg.operators import BINARY, UNARY, compute
from fusec.compiler.weights import Weights
from fusec.dialects import scalar
from fusec.dialects.index import Index
from fusec.dtypes import DType, Number

# Elementwise


def _unary(name: str, builder: Builder, x: Operand) -> Operand:
    return compute(builder, name, x)


def _binary(name: str, builder: Builder, x: Operand, y: Operand) -> Operand:
    return compute(builder, name, x, y)


def _ternary(name: str, builder: Builder, x: Operand, y: Operand, z: Operand) -> Operand:
    return compute(builder, name, x, y, z)


def _rows() -> dict[str, Callable[..., Operand]]:
    """Those of the scalar table that no operator stands for."""
    operators = {*UNARY.values(), *BINARY.values()}
    return {
        name: partial((_unary, _binary, _ternary)[op.arity - 1], name)
        for name, op in scalar.SCALAR_OPS.items()
        if not (op.internal or name in operators)
    }


def _where(builder: Builder, condition: Value | bool, x: Operand, y: Operand) -> Operand:
    return compute(builder, "where", condition, x, y)


def _cast(builder: Builder, x: Operand, dtype: DType) -> Value:
    if isinstance(x, Number):
        exact = dtype.is_integer and isinstance(x, int)
        number = x if exact else scalar.cast(np.asarray(float(x)), dtype).item()
        return elementwise.as_tensor(builder, number, dtype)
    return elementwise.cast(elementwise.literal(builder, x), dtype)


def _widen(x: Operand) -> Operand:
    return elementwise.widen(x) if isinstance(x, Value) else x


def _narrow(builder: Builder, y: Operand, like: Operand) -> Operand:
    """Undoes `widen(like)` for a result computed from it."""
    return _cast(builder, y, like.dtype) if isinstance(like, Value) and like.dtype.is_half else y


# Reductions and shapes


def _counting(x: Value) -> Value:
    """As in NumPy, sums and products of bool and of narrow integers have 64 bits."""
    if x.dtype.is_float:
        return x
    return elementwise.cast(x, DType.U64 if x.dtype.is_unsigned else DType.I64)


def _accumulate(
    kind: str,
    builder: Builder,
    x: Value | Sequence[Index],
    axis: Axes = None,
    keepdims: bool = False,
) -> Operand:
    """A list of sizes gives a size, so that `prod(x.shape[1:])` can stand in a shape."""
    if isinstance(x, Value):
        return reductions.reduce(kind, _counting(x), axis, keepdims)
    ensure(axis in (None, 0, -1) and not keepdims, "a list of sizes reduces to one size")
    start: Operand = scalar.identity(kind, DType.I64)
    return reduce(partial(_binary, scalar.REDUCERS[kind], builder), x, start)


def _running(kind: str, x: Value, axis: int | None = None) -> Value:
    return reductions.scan(kind, _counting(x), axis)


def _quantify(kind: str, x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    return reductions.reduce(kind, elementwise.cast(x, DType.BOOL), axis, keepdims)


def _pad(x: Value, widths: Index | Sequence[Index | Sequence[Index]], value: Operand = 0) -> Value:
    if isinstance(widths, Sequence) and not any(isinstance(each, Sequence) for each in widths):
        widths = [widths]  # pyright: ignore[reportAssignmentType]
    return elementwise.pad(x, windows.sides(widths, x.rank), value)


def _join(
    join: Callable[[Sequence[Value], int], Value], parts: Sequence[Value], axis: int = 0
) -> Value:
    dtype = elementwise.common_type(parts)
    typed = [elementwise.as_tensor(each.builder, each, dtype) for each in parts] if dtype else parts
    return join(typed, axis)


# Compile-time values


def _len(items: Value | Sequence[object]) -> Index:
    return items.shape[items.axis(0)] if isinstance(items, Value) else len(items)


def _ndim(x: Operand | None) -> int:
    return x.rank if isinstance(x, Value) else 0


def _range(start: int, stop: int | None = None, step: int = 1) -> tuple[int, ...]:
    ensure(step != 0, "the step is zero")
    numbers = range(0, start, step) if stop is None else range(start, stop, step)
    return tuple(numbers[: limits.LENGTH + 1])  # One too many is enough to be refused.


def _int(number: Number) -> int:
    ensure(abs(number) < 2**limits.INTEGER_BITS, f"{number} is not within the range of integers")
    return int(number)


def _weight(weights: Weights | None, builder: Builder, name: str) -> Value:
    if weights is None:
        raise BuildError(f"'{name}' needs a weights file: add weights \"FILE\", or pass --weights")
    if name not in weights.names:
        raise BuildError(
            f"'{name}' is not in {weights.description}{alternatives(name, weights.names)}"
        )
    return builder.weight(name, partial(weights.load, name))


def _has_weight(weights: Weights | None, name: str) -> bool:
    return weights is not None and name in weights.names


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "cast": _cast,
    "widen": _widen,
    "narrow": _narrow,
    "sum": partial(_accumulate, "sum"),
    "prod": partial(_accumulate, "prod"),
    "mean": reductions.mean,
    "var": reductions.var,
    "max": partial(reductions.extreme, "max"),
    "min": partial(reductions.extreme, "min"),
    "argmax": partial(reductions.arg_extreme, "max"),
    "argmin": partial(reductions.arg_extreme, "min"),
    "any": partial(_quantify, "max"),
    "all": partial(_quantify, "min"),
    "cumsum": partial(_running, "sum"),
    "cumprod": partial(_running, "prod"),
    "sort": reductions.sort,
    "argsort": reductions.argsort,
    "top_k": reductions.top_k,
    "reshape": views.reshape,
    "flatten": views.flatten,
    "expand_dims": views.expand_dims,
    "squeeze": views.squeeze,
    "transpose": views.transpose,
    "swapaxes": views.swapaxes,
    "broadcast_to": views.broadcast_to,
    "concat": partial(_join, views.concat),
    "stack": partial(_join, views.stack),
    "split": views.split,
    "pad": _pad,
    "take": indexing.take,
    "take_along_axis": indexing.take_along_axis,
    "scatter": indexing.scatter,
    "arange": elementwise.arange,
    "full": elementwise.full,
    "matmul": contractions.matmul,
    "einsum": contractions.einsum,
    "conv": windows.conv,
    "conv_transpose": windows.conv_transpose,
    "conv_grad_input": windows.conv_grad_input,
    "conv_grad_weight": windows.conv_grad_weight,
    "max_pool": windows.max_pool,
    "avg_pool": windows.avg_pool,
    "len": _len,
    "ndim": _ndim,
    "range": _range,
    "int": _int,
}


def builtin_scope(weights: Weights | None) -> Scope:
    functions = {
        **_rows(),
        **_FUNCTIONS,
        "weight": partial(_weight, weights),
        "has_weight": partial(_has_weight, weights),
    }
    scope = Scope(names={"inf": math.inf, "nan": math.nan, "pi": math.pi, "newaxis": None})
    scope.names |= {dtype.value: dtype for dtype in DType}
    scope.names |= {name: Native(name, function) for name, function in functions.items()}
    return scope
