"""Reductions, scans, pools and sorts."""

from collections.abc import Sequence
from functools import partial

from fusec.dialects import index, scalar
from fusec.dtypes import DType
from fusec.lowering.stablehlo.elementwise import NATIVE
from fusec.lowering.stablehlo.sealing import sealed
from fusec.lowering.stablehlo.windows import Window, padding
from fusec.lowering.stablehlo.writer import Value, apply, names


def reducer(kind: str) -> str:
    return NATIVE[scalar.REDUCERS[kind]]


def _start(kind: str, x: Value) -> Value:
    return x.writer.full(scalar.identity(kind, x.dtype), x.dtype)


def reduce(kind: str, x: Value, axes: Sequence[int]) -> Value:
    """The axes do not stay in the result."""
    if not axes:
        return x
    x, start = sealed(x), _start(kind, x)
    head = (
        f"stablehlo.reduce({x.name} init: {start.name}) applies stablehlo.{reducer(kind)} "
        f"across dimensions = {sorted(set(axes))}"
    )
    shape = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
    return x.writer.op(head, [x, start], x.dtype, shape)


def pool(kind: str, x: Value, windows: Sequence[Window]) -> Value:
    """The windows are those of the last axes."""
    windows = [*(Window(1, extent) for extent in x.shape[: x.rank - len(windows)]), *windows]
    writer, operands = x.writer, [sealed(x), _start(kind, x)]
    attributes = (
        f"window_dimensions = {writer.array([each.size for each in windows])}",
        f"window_strides = {writer.array([each.stride for each in windows])}",
        f"window_dilations = {writer.array([each.dilation for each in windows])}",
        f"padding = dense<{padding(x, windows)}> : tensor<{x.rank}x2xi64>",
    )
    body = writer.region([x.dtype] * 2, partial(apply, reducer(kind)))
    head = f'"stablehlo.reduce_window"({names(operands)}) <{{{", ".join(attributes)}}}> {body}'
    return writer.op(head, operands, x.dtype, [each.count for each in windows])


def scan(kind: str, x: Value, axis: int) -> Value:
    """A window as long as the axis, which XLA turns into a tree."""
    length = index.maximum(x.shape[axis], 1)
    line = Window(length, x.shape[axis], before=length - 1)
    return pool(kind, x, [line, *(Window(1, extent) for extent in x.shape[axis + 1 :])])


def argsort(x: Value, axis: int, *, descending: bool) -> Value:
    def precedes(a: Value, b: Value, *_positions: Value) -> Value:
        low, high = (b, a) if descending else (a, b)
        is_less = apply("LT", low, high)
        if not x.dtype.is_float:
            return is_less
        return apply("or", is_less, apply("and", apply("EQ", low, low), apply("NE", high, high)))

    writer = x.writer
    positions = writer.iota(x.shape, axis)
    body = writer.region([x.dtype, x.dtype, DType.I64, DType.I64], precedes)
    types = f"({x.type}, {positions.type})"
    attributes = f"<{{dimension = {axis} : i64, is_stable = true}}>"
    text = f'"stablehlo.sort"({names((x, positions))}) {attributes} {body} : {types} -> {types}'
    return writer.define(text, DType.I64, x.shape, unused=1)
