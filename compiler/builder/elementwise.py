"""Elementwise operations, casts, and the rule that a literal takes the type beside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import TypeAlias

import numpy as np

from fusec.compiler.builder import views
from fusec.compiler.builder.core import Builder, BuildError, Value, checked_size, ensure
from fusec.dialects import graph, index, scalar
from fusec.dialects.index import Expr, Index
from fusec.dtypes import DType, Number

Operand: TypeAlias = Value | Number | Expr

_LITERAL_TYPES = (DType.BOOL, DType.I64, DType.F32)
"""What literals are with no tensor beside them. A mixture takes the later type."""


def cast(x: Value, dtype: DType) -> Value:
    if x.retype and dtype is DType.F64:
        x = x.retype(dtype)
    if x.dtype is dtype:
        return replace(x, retype=None) if x.retype else x
    return x.builder.emit(graph.CastOp, (x,), dtype, x.shape)


def widen(x: Value) -> Value:
    """`x` in the type that it is computed in, so that a formula rounds once."""
    return cast(x, DType.F32) if x.dtype.is_half else x


def as_float(x: Value) -> Value:
    """For a quotient or a mean. Integers and bool become `f32`."""
    return x if x.dtype.is_float else cast(x, DType.F32)


# Literals


def number_as(number: Number, dtype: DType) -> Number:
    """A float type rounds the number, and any other must hold it exactly."""
    if not dtype.is_float:
        low, high = dtype.limits
        ensure(
            low <= number <= high and number == int(number),
            f"{number} is not a value of {dtype}; cast the tensor to a type that holds it",
        )
    return scalar.as_number(number, dtype)


def natural_type(operand: Operand) -> DType:
    if isinstance(operand, Value):
        return operand.dtype
    if isinstance(operand, bool):
        return DType.BOOL
    return DType.F32 if isinstance(operand, float) else DType.I64


def as_tensor(builder: Builder, operand: Operand, dtype: DType) -> Value:
    """`operand` beside a tensor of type `dtype`."""
    if isinstance(operand, Value):
        if operand.dtype is dtype:
            return operand
        if operand.retype is None:
            raise BuildError(f"{operand} does not have type {dtype}; use cast(..., {dtype})")
        return operand.retype(dtype)
    if isinstance(operand, Expr):
        ensure(dtype is not DType.BOOL, f"the size {operand} is not a value of bool")
        if abs(index.estimate(checked_size(operand), 2**31)) >= 2**63:  # As `n ** 3` soon is.
            for room in (2**62 - operand, 2**62 + operand):  # These must fit too.
                builder.require(room, f"the size {operand} does not fit in 64 bits")
        return cast(builder.emit(graph.SizeOp, (), DType.I64, (), value=operand), dtype)
    return builder.emit(graph.FullOp, (), dtype, (), value=number_as(operand, dtype))


def _untyped(build: Callable[[DType], Value], natural: DType) -> Value:
    """A value that is built again in whichever type it meets."""
    build = cache(build)
    return replace(build(natural), retype=build)


def literal(builder: Builder, operand: Operand) -> Value:
    """A number or a size as a tensor that still takes the type beside it."""
    if isinstance(operand, Value):
        return operand
    return _untyped(lambda dtype: as_tensor(builder, operand, dtype), natural_type(operand))


def table(builder: Builder, numbers: Sequence[Number], shape: Sequence[int]) -> Value:
    """Numbers in row-major order, as a tensor that takes the type beside it."""

    def build(dtype: DType) -> Value:
        held = numbers if dtype.is_float else [number_as(number, dtype) for number in numbers]
        array = np.array(held, np.float64 if dtype.is_float else dtype.numpy).reshape(shape)
        return builder.constant(scalar.cast(array, dtype))

    return _untyped(build, _literal_type(numbers))


def _literal_type(operands: Sequence[Operand]) -> DType:
    return max(map(natural_type, operands), key=_LITERAL_TYPES.index, default=DType.F32)


def full(
    builder: Builder, shape: Index | Sequence[Index], value: Operand, dtype: DType | None = None
) -> Value:
    extents = views.checked_shape(builder, views.as_shape(shape))

    def build(dtype: DType) -> Value:
        if isinstance(value, Value | Expr):
            return views.broadcast_to(cast(literal(builder, value), dtype), extents)
        return builder.emit(graph.FullOp, (), dtype, extents, value=number_as(value, dtype))

    if dtype is None and not isinstance(value, Value):
        return _untyped(build, natural_type(value))
    return build(dtype or natural_type(value))


def arange(
    builder: Builder,
    start: Index,
    stop: Index | None = None,
    step: int = 1,
    dtype: DType = DType.I64,
) -> Value:
    ensure(step != 0, "the step is zero")
    if stop is None:
        start, stop = 0, start
    count = builder.maximum(-((start - stop) // step), 0)
    values = builder.emit(graph.IotaOp, (), DType.I64, (count,))
    values = values if step == 1 else apply("mul", values, step)
    return cast(values if start == 0 else apply("add", values, start), dtype)


def pad(x: Value, widths: Sequence[tuple[Index, Index]], value: Operand = 0) -> Value:
    if not isinstance(value, Number):
        filler = literal(x.builder, value)
        ensure(filler.rank == 0, f"the value {filler} is not a scalar")
        inside = pad(full(x.builder, x.shape, True, DType.BOOL), widths)
        return apply("where", inside, pad(x, widths), filler)
    ensure(len(widths) == x.rank, f"{x} needs {x.rank} [before, after] pairs, not {len(widths)}")
    before, after = (tuple(pair[side] for pair in widths) for side in (0, 1))
    for width in before + after:
        x.builder.require(width, f"the padding {width} is negative")
    shape = tuple(extent + low + high for extent, (low, high) in zip(x.shape, widths, strict=True))
    if shape == x.shape:
        return x
    return x.then(graph.PadOp, shape, before=before, after=after, value=number_as(value, x.dtype))


# Operations


def common_type(tensors: Sequence[Value]) -> DType | None:
    """The one type of those `tensors` whose type is fixed."""
    fixed = [each for each in tensors if each.retype is None]
    for other in fixed:
        if other.dtype is not fixed[0].dtype:
            raise BuildError(
                f"{fixed[0]} and {other} have different types; "
                f"convert one with cast(..., {fixed[0].dtype}) or cast(..., {other.dtype})"
            )
    return fixed[0].dtype if fixed else None


def apply(name: str, *operands: Operand) -> Value:
    """A row of the scalar table, on operands of which at least one is a `Value`."""
    op = scalar.SCALAR_OPS[name]
    builder = next(each.builder for each in operands if isinstance(each, Value))
    conditions = [literal(builder, each) for each in operands[: name == "where"]]
    for condition in conditions:
        ensure(condition.dtype is DType.BOOL, f"the condition must be bool, not {condition}")
    data = operands[len(conditions) :]

    def build(dtype: DType) -> Value:
        if dtype not in op.accepts:
            goal = "a float type" if DType.F32 in op.accepts else "bool or an integer type"
            shown = next((each for each in data if isinstance(each, Value)), dtype)
            raise BuildError(f"not defined for {shown}; cast to {goal}")
        tensors = [*conditions, *(as_tensor(builder, each, dtype) for each in data)]
        return _map(name, tensors, DType.BOOL if op.predicate else dtype)

    if dtype := common_type([each for each in data if isinstance(each, Value)]):
        if name == "div" and not dtype.is_float:
            return apply(name, *(as_float(x) if isinstance(x, Value) else x for x in data))
        return build(dtype)
    natural = _literal_type(data)
    if natural is DType.I64 and natural not in op.accepts:
        natural = DType.F32
    if op.predicate or natural is DType.BOOL:
        return build(natural)
    result = build(natural)

    def retype(dtype: DType) -> Value:
        ensure(
            dtype.is_float or (dtype.is_integer and natural.is_integer),
            f"{result} does not have type {dtype}; use cast(..., {dtype})",
        )
        return build(dtype) if dtype is DType.F64 and natural.is_float else cast(result, dtype)

    return replace(result, retype=cache(retype))


def _map(name: str, operands: Sequence[Value], dtype: DType) -> Value:
    builder = operands[0].builder
    shapes = list(dict.fromkeys(each.shape for each in operands if each.shape))
    shape = shapes[0] if shapes else ()
    if len(shapes) > 1:
        problem = f"cannot broadcast {' with '.join(str(each) for each in operands if each.shape)}"
        shape = views.broadcast_shape(builder, shapes, problem)
        operands = [views.aligned(each, shape) for each in operands]
    return builder.emit(graph.MapOp, operands, dtype, shape, op=name)


def power(base: Operand, exponent: Operand) -> Value:
    """Small constant powers are defined as products, square roots and their reciprocals."""
    if not isinstance(base, Value) or isinstance(exponent, Value | Expr) or base.retype:
        return apply("pow", base, exponent)
    cheap = (1, 2, 3, 4, 0.5, -0.5, -1, -2) if base.dtype.is_float else (1, 2, 3, 4)
    if exponent not in cheap or base.dtype is DType.BOOL:
        return apply("pow", base, exponent)
    x = base if exponent in (1, 2, 0.5, -1) else widen(base)
    if abs(exponent) == 0.5:
        result = apply("sqrt", x)
    else:
        result = reduce(lambda left, right: apply("mul", left, right), [x] * int(abs(exponent)))
    return cast(apply("div", 1, result) if exponent < 0 else result, base.dtype)
