"""Operations that rearrange elements, and the broadcasting of shapes."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from fusec.compiler.builder.core import (
    Builder,
    Value,
    check_shape,
    differ_unless_empty,
    ensure,
    shape_text,
)
from fusec.dialects import graph, index
from fusec.dialects.graph import replaced
from fusec.dialects.index import Index, Shape

MAX_PARTS = 10_000


def strided(x: Value, start: Sequence[Index], step: Sequence[int], shape: Sequence[Index]) -> Value:
    """A slice that the caller knows to lie within `x`."""
    if tuple(shape) == x.shape and not any(start) and all(each == 1 for each in step):
        return x
    return x.then(graph.SliceOp, shape, start=tuple(start), step=tuple(step))


def section(x: Value, axis: int, start: Index, count: Index) -> Value:
    origin = replaced((0,) * x.rank, axis, start)
    return strided(x, origin, (1,) * x.rank, replaced(x.shape, axis, count))


def leading(x: Value, shape: Sequence[Index]) -> Value:
    """The first elements of each dimension. This also respells extents that were unified."""
    return x if shape == x.shape else strided(x, (0,) * x.rank, (1,) * x.rank, shape)


def conform(x: Value, shape: Sequence[Index], problem: str) -> Value:
    """`x` with exactly this shape, which it must have at run time."""
    ensure(x.rank == len(shape), problem)
    for extent, goal in zip(x.shape, shape, strict=True):
        x.builder.unify(extent, goal, problem)
    return leading(x, shape)


def as_shape(shape: Index | Sequence[Index]) -> Shape:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


def checked_shape(builder: Builder, shape: Sequence[Index]) -> Shape:
    check_shape(shape)
    for extent in shape:
        builder.require(extent, f"the shape {shape_text(shape)} has a negative extent")
    return tuple(shape)


# Broadcasting


def _is_single(extent: Index) -> bool:
    """One, or a clamped one such as that of `x[:1]`."""
    return extent == 1 or (isinstance(extent, index.Expr) and index.at_most(extent, 1))


def broadcast_extent(builder: Builder, extents: Sequence[Index], problem: str) -> Index:
    distinct = [extent for extent in dict.fromkeys(extents) if extent != 1]
    wide = [extent for extent in distinct if not _is_single(extent)] or distinct or [1]
    for extent in distinct:
        if extent not in wide:
            builder.require(extent - 1, problem)
    return reduce(lambda left, right: builder.unify(left, right, problem), wide)


def broadcast_shape(builder: Builder, shapes: Sequence[Shape], problem: str) -> Shape:
    return tuple(
        broadcast_extent(builder, [shape[dim] for shape in shapes if len(shape) >= -dim], problem)
        for dim in range(-max(map(len, shapes)), 0)
    )


def aligned(x: Value, shape: Sequence[Index]) -> Value:
    """`x` with every extent either 1 or spelled as in the `shape` that it broadcasts to."""
    goals = shape[len(shape) - x.rank :]
    pairs = zip(x.shape, goals, strict=True)
    return leading(
        x, tuple(1 if have != goal and _is_single(have) else goal for have, goal in pairs)
    )


def broadcast_to(x: Value, shape: Index | Sequence[Index]) -> Value:
    shape = checked_shape(x.builder, as_shape(shape))
    problem = f"cannot broadcast {x} to {shape_text(shape)}"
    ensure(x.rank <= len(shape), problem)
    for extent, goal in zip(reversed(x.shape), reversed(shape), strict=False):
        if extent != goal:
            x.builder.unify(extent, 1 if _is_single(extent) else goal, problem)
    x = aligned(x, shape)
    return x if x.shape == shape else x.then(graph.BroadcastOp, shape)


# Rearranging


def reshaped(x: Value, shape: Sequence[Index]) -> Value:
    """A reshape that the caller knows to keep the number of elements."""
    return x if tuple(shape) == x.shape else x.then(graph.ReshapeOp, shape)


def reshape(x: Value, shape: Index | Sequence[Index]) -> Value:
    shape = as_shape(shape)
    problem = f"cannot reshape {x} to {shape_text(shape)}"
    ensure(shape.count(-1) <= 1, f"{problem}: only one extent can be -1")
    known = index.product(checked_shape(x.builder, [extent for extent in shape if extent != -1]))
    size = x.tensor.size
    if -1 not in shape:
        x.builder.require_equal(size, known, f"{problem}: {size} elements are not {known}")
        return reshaped(x, shape)
    ensure(known != 0, f"{problem}: -1 is ambiguous beside an extent of 0")
    rest = exact_share(x.builder, size, known, f"{problem}: {known} does not divide {size}")
    return reshaped(x, replaced(shape, shape.index(-1), rest))


def exact_share(builder: Builder, size: Index, divisor: Index, problem: str) -> Index:
    share = size // divisor
    ensure(not differ_unless_empty(share * divisor, size), problem)
    builder.require(share * divisor - size, problem)
    return share


def flatten(x: Value, start: int = 0, end: int = -1) -> Value:
    """Merges the axes from `start` to `end`, both included."""
    if x.rank == 0:
        return reshaped(x, (1,))
    first, last = x.axis(start), x.axis(end)
    ensure(first <= last, f"axis {start} of {x} comes after axis {end}")
    merged = index.product(x.shape[first : last + 1])
    return reshaped(x, (*x.shape[:first], merged, *x.shape[last + 1 :]))


def along(x: Value, axis: int | None) -> tuple[Value, int]:
    """The tensor to work on, and the position of the axis. As in NumPy, None flattens."""
    return (flatten(x), 0) if axis is None else (x, x.axis(axis))


def expand_dims(x: Value, axis: int) -> Value:
    ensure(-x.rank - 1 <= axis <= x.rank, f"{x} has no place for a new axis {axis}")
    axis %= x.rank + 1
    return reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Value, axis: int) -> Value:
    axis = x.axis(axis)
    x = conform(x, replaced(x.shape, axis, 1), f"axis {axis} of {x} does not have extent 1")
    return reshaped(x, replaced(x.shape, axis))


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    identity = tuple(range(x.rank))
    order = identity[::-1] if axes is None else tuple(map(x.axis, axes))
    ensure(
        tuple(sorted(order)) == identity,
        f"{shape_text(axes or ())} does not name each axis of {x} once",
    )
    if order == identity:
        return x
    return x.then(graph.TransposeOp, [x.shape[axis] for axis in order], order=order)


def swapaxes(x: Value, axis1: int, axis2: int) -> Value:
    swap = {x.axis(axis1): axis2, x.axis(axis2): axis1}
    return transpose(x, [swap.get(axis, axis) for axis in range(x.rank)])


# Joining and splitting


def concat(parts: Sequence[Value], axis: int = 0) -> Value:
    ensure(parts, "there is nothing to join")
    first = parts[0]
    axis = first.axis(axis)
    across = replaced(first.shape, axis)
    for part in parts:
        problem = f"cannot join {first} and {part} along axis {axis}"
        ensure(part.dtype is first.dtype, f"{problem}: their types differ, so cast one")
        ensure(part.rank == first.rank, problem)
        pairs = zip(across, replaced(part.shape, axis), strict=True)
        across = tuple(first.builder.unify(left, right, problem) for left, right in pairs)

    def shape(extent: Index) -> Shape:
        return (*across[:axis], extent, *across[axis:])

    filled = [part for part in parts if part.shape[axis] != 0] or [first]
    first, *others = (leading(part, shape(part.shape[axis])) for part in filled)
    if not others:
        return first
    joined = index.total(part.shape[axis] for part in filled)
    return first.then(graph.ConcatOp, shape(joined), *others, axis=axis)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat([expand_dims(part, axis) for part in parts], axis)


def split(x: Value, n: int | Sequence[Index], axis: int = 0) -> tuple[Value, ...]:
    """Into `n` equal parts, or at each position in the list `n`."""
    axis = x.axis(axis)
    extent = x.shape[axis]
    if isinstance(n, int):
        problem = f"cannot split axis {axis} of {x} into {n} equal parts"
        ensure(0 < n <= MAX_PARTS, f"{problem}: the number of parts is from 1 to {MAX_PARTS}")
        share = exact_share(x.builder, extent, n, problem)
        return tuple(section(x, axis, part * share, share) for part in range(n))
    positions = (at + extent if x.builder.proves(-1 - at) else at for at in n)
    bounds = list(pairwise((0, *positions, extent)))
    problem = f"the positions {shape_text(n)} do not rise within axis {axis} of {x}"
    for start, stop in bounds:
        x.builder.require(stop - start, problem)
    return tuple(section(x, axis, start, stop - start) for start, stop in bounds)
