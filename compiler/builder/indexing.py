"""NumPy's subscripts, and reading and writing at positions that tensors hold."""

from collections.abc import Mapping, Sequence
from functools import reduce
from types import EllipsisType
from typing import NamedTuple, TypeAlias

from fusec.compiler.builder import views
from fusec.compiler.builder.core import Builder, Value, checked_size, ensure
from fusec.compiler.builder.elementwise import Operand, apply, arange, as_tensor, common_type
from fusec.dialects import graph, index, scalar
from fusec.dialects.graph import replaced
from fusec.dialects.index import Expr, Index
from fusec.dtypes import DType


class Slice(NamedTuple):
    start: Index | None = None
    stop: Index | None = None
    step: int | None = None


Subscript: TypeAlias = int | Expr | Value | Slice | EllipsisType | None


def _from_the_end(builder: Builder, position: Index) -> bool:
    """Whether a position is negative. One that depends on named dimensions may not change sign."""
    if builder.proves(-position) and not builder.proves(position):
        builder.require(-1 - position, f"the position {position} counts from the end, but is 0")
        return True
    builder.require(position, f"the position {position} counts from the start, but is negative")
    return False


def _resolve_slice(builder: Builder, item: Slice, extent: Index) -> tuple[Index, int, Index]:
    """The start, the step and the number of elements."""
    if item == Slice():
        return 0, 1, extent
    ensure(item.step != 0, "the step of a slice is zero")
    first, last = item.start, item.stop
    if not (isinstance(extent, Expr) or isinstance(first, Expr) or isinstance(last, Expr)):
        taken = range(extent)[first : last : item.step]
        return taken.start if taken else 0, taken.step if len(taken) > 1 else 1, len(taken)
    step = item.step or 1
    checked_size(step)

    def walked(bound: Index | None, default: Index) -> Index:
        """The distance to `bound` from the end at which the slice sets out."""
        if bound is None:
            return default
        position = checked_size(bound) + extent if _from_the_end(builder, bound) else bound
        return position if step > 0 else extent - 1 - position

    # Clamping the length as one minimum spells x[1:] like x[:-1], and x[-1:] like x[:1].
    start, stop = walked(first, 0), walked(last, extent)
    length = reduce(builder.minimum, (stop - start, extent - start, stop, extent))
    count = index.ceil_div(builder.maximum(length, 0), abs(step))
    start = builder.maximum(start, 0)
    return start if step > 0 else extent - 1 - start, step, count


def _resolve_position(x: Value, axis: int, position: Index) -> Index:
    extent = x.shape[axis]
    problem = f"index {position} is out of range for axis {axis} of {x}"
    if _from_the_end(x.builder, position):
        position += extent
        x.builder.require(position, problem)
    x.builder.require(extent - 1 - position, problem)
    return position


def _one_per_axis(x: Value, items: Sequence[Subscript]) -> list[Subscript]:
    """Spell out the ellipsis, which is implied at the end."""
    ensure(items.count(...) <= 1, "a subscript can hold only one '...'")
    named = sum(item is not None and item is not ... for item in items)
    ensure(named <= x.rank, f"{named} indices are too many for {x}")
    at = items.index(...) if ... in items else len(items)
    return [*items[:at], *[Slice()] * (x.rank - named), *items[at + 1 :]]


def subscript(x: Value, items: Sequence[Subscript]) -> Value:
    """`x[items]`"""
    ranges: list[tuple[Index, int, Index]] = []
    shape: list[Index] = []
    gathered: dict[int, Value] = {}
    for item in _one_per_axis(x, items):
        axis = len(ranges)
        if item is None:
            shape.append(1)
        elif isinstance(item, int | Expr):
            ranges.append((_resolve_position(x, axis, item), 1, 1))
        else:
            if isinstance(item, Value):
                gathered[len(shape)] = item
            whole = item if isinstance(item, Slice) else Slice()
            ranges.append(_resolve_slice(x.builder, whole, x.shape[axis]))
            shape.append(ranges[-1][2])
    if ranges:
        x = views.strided(x, *zip(*ranges, strict=True))
    x = views.reshaped(x, shape)
    if not gathered:
        return x
    # NumPy leaves the gathered axes in place only if no slice stands among tensors and integers.
    picks = [at for at, item in enumerate(items) if isinstance(item, int | Expr | Value)]
    return _gather(x, gathered, min(gathered) if picks[-1] - picks[0] < len(picks) else 0)


def _gather(x: Value, indices: dict[int, Value], at: int) -> Value:
    """Index several axes at once. What they give stands at axis `at` of the result."""
    others = [axis for axis in range(x.rank) if axis not in indices]
    moved = views.transpose(x, [*others[:at], *indices, *others[at:]])
    if len(indices) == 1:
        return take(moved, indices[min(indices)], at)
    return take(views.flatten(moved, at, at + len(indices) - 1), flat_positions(x, indices), at)


def flat_positions(x: Value, indices: Mapping[int, Value]) -> Value:
    """Where indices into several axes of `x` lie, if those axes are merged into one."""
    position: Value | None = None
    for axis, each in indices.items():
        # Taking from 0, 1, 2... checks each index against its own axis, and wraps negative ones.
        checked = take(arange(x.builder, x.shape[axis]), each, 0)
        if position is not None:
            checked = apply("add", apply("mul", position, x.shape[axis]), checked)
        position = checked
    assert position is not None
    return position


def _check_indices(indices: Value) -> None:
    hint = "; select by a mask with where()" if indices.dtype is DType.BOOL else ""
    ensure(indices.dtype.is_integer, f"indices must be integers, not {indices}{hint}")


def take(x: Value, indices: Index | Value, axis: int | None = None) -> Value:
    x, axis = views.along(x, axis)
    if not isinstance(indices, Value):
        return subscript(x, [*[Slice()] * axis, indices])
    _check_indices(indices)
    return x.then(graph.TakeOp, replaced(x.shape, axis, *indices.shape), indices, axis=axis)


def take_along_axis(x: Value, indices: Value, axis: int | None = -1) -> Value:
    _check_indices(indices)
    x, axis = views.along(x, axis)
    problem = f"{x} and the indices {indices} may differ only along axis {axis}"
    ensure(x.rank == indices.rank, problem)
    shapes = [replaced(each.shape, axis, 1) for each in (x, indices)]
    across = views.broadcast_shape(x.builder, shapes, problem)
    x, indices = (
        views.broadcast_to(each, replaced(across, axis, each.shape[axis])) for each in (x, indices)
    )
    return x.then(graph.TakeAlongOp, indices.shape, indices, axis=axis)


def scatter(
    x: Value, indices: Value, updates: Operand, axis: int = 0, reduce: str | None = None
) -> Value:
    """`torch.scatter`: `indices` may cover just a corner of `x`, and of `updates`."""
    _check_indices(indices)
    axis = x.axis(axis)
    kinds = ", ".join(f'"{kind}"' for kind in scalar.REDUCERS)
    ensure(reduce in (None, *scalar.REDUCERS), f'reduce is one of {kinds}, not "{reduce}"')
    ensure(x.dtype is not DType.BOOL or reduce not in ("sum", "prod"), f"{x} has no {reduce}")
    dtype = common_type([each for each in (x, updates) if isinstance(each, Value)]) or x.dtype
    x, updates = (as_tensor(x.builder, each, dtype) for each in (x, updates))
    if updates.rank == 0:
        updates = views.broadcast_to(updates, indices.shape)
    problem = f"the indices {indices} do not fit {x} and the updates {updates} along axis {axis}"
    ensure(x.rank == indices.rank == updates.rank, problem)
    corner = replaced(indices.shape, axis, x.shape[axis])
    for outer, inner in zip(x.shape + updates.shape, corner + indices.shape, strict=True):
        x.builder.require(outer - inner, problem)
    operands = indices, views.leading(updates, indices.shape)
    result = views.leading(x, corner).then(
        graph.ScatterOp, corner, *operands, axis=axis, combine=reduce or "replace"
    )
    for dim, (extent, covered) in enumerate(zip(x.shape, corner, strict=True)):
        if extent != covered:
            slab = views.leading(x, replaced(result.shape, dim, extent))
            result = views.concat(
                [result, views.section(slab, dim, covered, extent - covered)], dim
            )
    return result
