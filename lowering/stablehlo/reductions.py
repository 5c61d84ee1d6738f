"""Reductions, scans, pools and sorts."""

from collections.abc import Sequence

from fusec.dialects import index, scalar
from fusec.dtypes import DType
from fusec.lowering.stablehlo.elementwise import NATIVE
from fusec.lowering.stablehlo.sealing import sealed
from fusec.lowering.stablehlo.windows import Window, padding
from fusec.lowering.stablehlo.writer import Value, apply, names, select


def reducer(kind: str, x: Value) -> str:
    """The region that combines two of its elements."""

    def combine(a: Value, b: Value) -> Value:
        if not (x.dtype.is_float and kind in ("max", "min")):
            return apply(NATIVE[scalar.REDUCERS[kind]], a, b)
        # By default, XLA's CPU client gives a large plain `maximum` to a library that drops NaN.
        return select((a > b if kind == "max" else a < b) | a.isnan(), a, b)

    return x.writer.region([x.dtype] * 2, combine)


def _start(kind: str, x: Value) -> Value:
    return x.writer.full(scalar.identity(kind, x.dtype), x.dtype)


def reduce(kind: str, x: Value, axes: Sequence[int]) -> Value:
    """The axes do not stay in the result."""
    if not axes:
        return x
    operands = [sealed(x), _start(kind, x)]
    attributes = f"<{{dimensions = {x.writer.array(sorted(set(axes)))}}}>"
    head = f'"stablehlo.reduce"({names(operands)}) {attributes} {reducer(kind, x)}'
    shape = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
    return x.writer.op(head, operands, x.dtype, shape)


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
    body = reducer(kind, x)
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
        return (low < high) | (low.eq(low) & high.isnan()) if x.dtype.is_float else low < high

    writer = x.writer
    positions = writer.iota(x.shape, axis)
    body = writer.region([x.dtype, x.dtype, DType.I64, DType.I64], precedes)
    types = f"({x.type}, {positions.type})"
    attributes = f"<{{dimension = {axis} : i64, is_stable = true}}>"
    text = f'"stablehlo.sort"({names((x, positions))}) {attributes} {body} : {types} -> {types}'
    return writer.define(text, DType.I64, x.shape, unused=1)
