"""Operators that rearrange elements."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from fusec.compiler.builder import elementwise, indexing, views
from fusec.compiler.builder.core import Value, ensure, shape_text
from fusec.compiler.builder.elementwise import Operand
from fusec.compiler.builder.indexing import Slice
from fusec.compiler.onnx.errors import fixed
from fusec.compiler.onnx.node import Ints, Node, Sizes, operator
from fusec.compiler.onnx.symbolic import ENDLESS
from fusec.dialects import index
from fusec.dialects.graph import replaced
from fusec.dialects.index import Expr, Index
from fusec.dtypes import DType, Number

_FAR = 10**9
"""Some converters write this, or the largest i32, for "to the end"."""


def positions(x: Value, axes: Ints) -> list[int]:
    found = [x.axis(axis) for axis in axes]
    ensure(len(set(found)) == len(found), f"{shape_text(axes)} repeats an axis of {x}")
    return found


@operator("Reshape")
def reshape(x: Value, shape: Sizes, *, allowzero: bool = False) -> Value:
    copies = [axis for axis, extent in enumerate(shape) if extent == 0 and not allowzero]
    ensure(max(copies, default=-1) < x.rank, f"{x} has no extent for a 0 in {shape_text(shape)}")
    for have, extent in zip(x.shape, shape, strict=False):
        if isinstance(extent, Expr) and extent != have and not allowzero:
            problem = f"{extent} is 0, which stands for an extent of {x}"
            x.builder.require(extent - index.minimum(have, 1), problem)
    extents = [x.shape[axis] if axis in copies else n for axis, n in enumerate(shape)]
    if -1 in extents and 0 in extents and 0 in x.shape:
        # Any extent would fit. ONNX Runtime takes the one that fits with the zeros left out.
        have, asked = (index.product(filter(None, each)) for each in (x.shape, extents))
        extents[extents.index(-1)] = have // -asked
    return views.reshape(x, extents)


@operator("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.rank else x.axis(axis)
    return views.reshaped(x, (index.product(x.shape[:axis]), index.product(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Value, axes: Ints = ()) -> Value:
    if not axes:
        for extent in x.shape:
            if isinstance(extent, Expr):
                x.builder.require(extent - 2, f"the rank is another where {extent} is 1")
        return views.reshaped(x, [extent for extent in x.shape if extent != 1])
    for axis in sorted(positions(x, axes), reverse=True):
        x = views.squeeze(x, axis)
    return x


@operator("Unsqueeze")
def unsqueeze(x: Value, axes: Ints) -> Value:
    rank, extents = x.rank + len(axes), iter(x.shape)
    new = {axis % rank for axis in axes if -rank <= axis < rank}
    ensure(len(new) == len(axes), f"{x} has no places for the new axes {shape_text(axes)}")
    return views.reshaped(x, [1 if axis in new else next(extents) for axis in range(rank)])


@operator("Transpose")
def transpose(x: Value, *, perm: Ints | None = None) -> Value:
    return views.transpose(x, perm)


@operator("Expand")
def expand(x: Value, shape: Sizes) -> Value:
    problem = f"cannot broadcast {x} with {shape_text(shape)}"
    return views.broadcast_to(x, views.broadcast_shape(x.builder, [x.shape, shape], problem))


@operator("Tile")
def tile(x: Value, repeats: Sizes) -> Value:
    ensure(len(repeats) == x.rank, f"{x} needs {x.rank} repeats, not {len(repeats)}")
    for axis, (extent, times) in enumerate(zip(x.shape, repeats, strict=True)):
        if times != 1:
            copies = views.broadcast_to(
                views.expand_dims(x, axis), replaced(x.shape, axis, times, extent)
            )
            x = views.flatten(copies, axis, axis + 1)
    return x


@operator("Concat")
def concat(*parts: Value, axis: int) -> Value:
    # PyTorch starts a cache as an empty vector, and joins that to tensors of any rank.
    return views.concat([part for part in parts if part.shape != (0,)] or parts, axis)


@operator("Split")
def split(
    node: Node, x: Value, split: Sizes | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Value]:
    axis, count = x.axis(axis), num_outputs or node.declared_outputs
    ensure(count == node.declared_outputs, f"it has {node.declared_outputs} outputs, not {count}")
    extent = x.shape[axis]
    if not split:
        share = index.ceil_div(extent, count)
        split = (*[share] * (count - 1), extent - share * (count - 1))
    problem = f"the parts {shape_text(split)} do not make up axis {axis} of {x}"
    views.checked_shape(x.builder, split)
    x.builder.require_equal(extent, index.total(split), problem)
    starts = accumulate(split, initial=0)
    return [views.section(x, axis, start, size) for start, size in zip(starts, split, strict=False)]


@operator("Slice")
def slice_(
    node: Node, x: Value, starts: Sizes, ends: Sizes, axes: Ints | None = None, steps: Ints = ()
) -> Value:
    axes = tuple(range(len(starts))) if axes is None else axes
    items = [Slice()] * x.rank
    steps = steps or (1,) * len(axes)
    for axis, start, end, step in zip(positions(x, axes), starts, ends, steps, strict=True):
        extent = x.shape[axis]
        first, last = _bound(x, extent, start), _bound(x, extent, end)
        # A bound that depends on named dimensions is assumed to keep its usual sign.
        from_the_start = node.builder.decide(first)
        node.builder.decide(last)
        if step < 0 and not from_the_start:
            first = x.builder.maximum(first + extent, 0)  # NumPy would give nothing.
        if first == (0 if step > 0 else extent):
            first = None
        if last == (extent if step > 0 else -1 - extent):
            last = None
        items[axis] = Slice(first, last, None if step == 1 else max(-ENDLESS, min(step, ENDLESS)))
    return indexing.subscript(x, items)


def _bound(x: Value, extent: Index, bound: Index) -> Index:
    """A bound beyond either end, as the end itself."""
    if isinstance(bound, Expr) or abs(bound) < _FAR:
        return bound
    if isinstance(extent, int) and abs(bound) <= extent:
        return bound
    if abs(bound) < ENDLESS:
        x.builder.require(abs(bound) - 1 - extent, f"{x} reaches past {bound}")
    return extent if bound > 0 else -1 - extent


@operator("Pad")
def pad(
    node: Node,
    x: Value,
    pads: Sizes,
    value: Value | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Value:
    ensure(mode in ("constant", "edge", "reflect", "wrap"), f"the mode '{mode}' is unknown")
    padded = range(x.rank) if axes is None else positions(x, axes)
    ensure(len(pads) == 2 * len(padded), f"{x} needs {2 * len(padded)} pads, not {len(pads)}")
    added: list[tuple[Index, Index]] = [(0, 0)] * x.rank
    removed = added.copy()
    for axis, before, after in zip(padded, pads, pads[len(padded) :], strict=False):
        added[axis] = x.builder.maximum(before, 0), x.builder.maximum(after, 0)
        removed[axis] = added[axis][0] - before, added[axis][1] - after
    if mode != "constant":
        x = _cropped(x, removed)
        for axis, (before, after) in enumerate(added):
            x = _extended(node, x, axis, before, after, mode) if before != 0 or after != 0 else x
        return x
    filler: Operand = 0
    if value and value.tensor.size != 0:
        value = elementwise.cast(views.reshape(value, ()), x.dtype)
        filler = number if isinstance(number := node.number(value), Number) else value
    return _cropped(elementwise.pad(x, added, filler), removed)


def _cropped(x: Value, widths: Sequence[tuple[Index, Index]]) -> Value:
    for axis, (before, after) in enumerate(widths):
        kept = x.shape[axis] - before - after
        x.builder.require(kept, f"the pads remove more than axis {axis} of {x} has")
        x = views.section(x, axis, before, kept)
    return x


def _extended(node: Node, x: Value, axis: int, before: Index, after: Index, mode: str) -> Value:
    extent, builder = x.shape[axis], x.builder
    builder.require(extent - 1, f"axis {axis} of {x} is empty")
    if mode == "edge":
        sides = [
            views.broadcast_to(views.section(x, axis, at, 1), replaced(x.shape, axis, width))
            for at, width in ((0, before), (extent - 1, after))
        ]
        return views.concat([sides[0], x, sides[1]], axis)
    edge = int(mode == "reflect")
    room = extent - edge - builder.maximum(before, after)
    if builder.proves(-1 - room):  # The padding goes round more than once.
        widths = fixed(before), fixed(after)
        order = np.pad(np.arange(fixed(extent)), widths, "reflect" if edge else "wrap")
        return indexing.take(x, node.constant(order, DType.I64), axis)
    builder.require(room, f"the pads are wider than axis {axis} of {x}")
    source = reversed_along(x, axis) if edge else x
    head = views.section(source, axis, extent - edge - before, before)
    return views.concat([head, x, views.section(source, axis, edge, after)], axis)


def reversed_along(x: Value, axis: int) -> Value:
    return indexing.subscript(x, [*[Slice()] * axis, Slice(step=-1)])


@operator("Trilu")
def trilu(node: Node, x: Value, k: Value | None = None, *, upper: bool = True) -> Value:
    return node.call("triu" if upper else "tril", x, 0 if k is None else views.reshape(k, ()))
