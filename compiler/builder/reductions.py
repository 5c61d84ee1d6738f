"""Reductions, scans and sorting."""

from collections.abc import Sequence
from typing import TypeAlias

from fusec.compiler.builder import indexing, views
from fusec.compiler.builder.core import Value, ensure, shape_text
from fusec.compiler.builder.elementwise import apply, arange, as_float, cast, number_as, widen
from fusec.dialects import graph, index, scalar
from fusec.dialects.index import Index
from fusec.dtypes import DType, Number

Axes: TypeAlias = int | Sequence[int] | None
"""None means every axis."""


def _positions(x: Value, axis: Axes) -> tuple[int, ...]:
    named = range(x.rank) if axis is None else [axis] if isinstance(axis, int) else axis
    positions = tuple(sorted(map(x.axis, named)))
    ensure(len(set(positions)) == len(positions), f"{shape_text(named)} repeats an axis of {x}")
    return positions


def _dropped(x: Value, axes: Sequence[int], keepdims: bool) -> Value:
    kept = [extent for dim, extent in enumerate(x.shape) if keepdims or dim not in axes]
    return views.reshaped(x, kept)


def check_reducer(kind: str, x: Value) -> None:
    accepted = scalar.SCALAR_OPS[scalar.REDUCERS[kind]].accepts
    ensure(x.dtype in accepted, f"not defined for {x}; cast to a type of numbers")


def reduce(kind: str, x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Keeps the type of `x`, and gives the reduction's identity for an empty axis."""
    check_reducer(kind, x)
    axes = _positions(x, axis)
    if long_axes := tuple(dim for dim in axes if x.shape[dim] != 1):
        shape = [1 if dim in axes else extent for dim, extent in enumerate(x.shape)]
        x = x.then(graph.ReduceOp, shape, kind=kind, axes=long_axes)
    return _dropped(x, axes, keepdims)


def extreme(
    kind: str, x: Value, axis: Axes = None, keepdims: bool = False, initial: Number | None = None
) -> Value:
    """The "max" or "min". As in NumPy, an empty axis has none unless `initial` is given."""
    if initial is None:
        for dim in _positions(x, axis):
            x.builder.require(x.shape[dim] - 1, f"axis {dim} of {x} is empty")
    result = reduce(kind, x, axis, keepdims)
    if initial is None or number_as(initial, x.dtype) == scalar.identity(kind, x.dtype):
        return result
    return apply(scalar.REDUCERS[kind], result, initial)


def arg_extreme(kind: str, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The first position of the "max" or "min", which is that of the first NaN if there is one."""
    if axis is None:
        position = arg_extreme(kind, views.flatten(x), 0, keepdims=True)
        return views.reshaped(position, (1,) * x.rank if keepdims else ())
    axis = x.axis(axis)
    extent = x.shape[axis]
    found = apply("eq", x, extreme(kind, x, axis, keepdims=True))
    if x.dtype.is_float:
        found = apply("or", found, apply("isnan", x))
    positions = views.reshaped(arange(x.builder, extent), (extent, *[1] * (x.rank - axis - 1)))
    return reduce("min", apply("where", found, positions, extent), axis, keepdims)


def _count(x: Value, axes: Sequence[int]) -> Index:
    return index.product(x.shape[dim] for dim in axes)


def mean(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    x = as_float(x)
    axes = _positions(x, axis)
    average = apply("div", reduce("sum", widen(x), axes, keepdims=True), _count(x, axes))
    return _dropped(cast(average, x.dtype), axes, keepdims)


def var(x: Value, axis: Axes = None, keepdims: bool = False, ddof: int = 0) -> Value:
    """In two passes, so that a large mean does not cancel the result away."""
    x = as_float(x)
    axes, wide = _positions(x, axis), widen(x)
    centred = apply("sub", wide, mean(wide, axes, keepdims=True))
    squares = reduce("sum", apply("mul", centred, centred), axes, keepdims=True)
    variance = apply("div", squares, index.maximum(_count(x, axes) - ddof, 0))
    return _dropped(cast(variance, x.dtype), axes, keepdims)


def scan(kind: str, x: Value, axis: int | None = None) -> Value:
    check_reducer(kind, x)
    x, axis = views.along(x, axis)
    return x.then(graph.ScanOp, x.shape, kind=kind, axis=axis)


def argsort(x: Value, axis: int | None = -1, descending: bool = False) -> Value:
    x, axis = views.along(x, axis)
    order = "descending" if descending else "ascending"
    return x.builder.emit(graph.ArgsortOp, (x,), DType.I64, x.shape, axis=axis, order=order)


def sort(x: Value, axis: int | None = -1, descending: bool = False) -> Value:
    return indexing.take_along_axis(x, argsort(x, axis, descending), axis)


def top_k(x: Value, k: Index, axis: int = -1, largest: bool = True) -> tuple[Value, Value]:
    """The values, best first, and their positions."""
    axis = x.axis(axis)
    problem = f"axis {axis} of {x} does not have {k} elements"
    x.builder.require(k, problem)
    x.builder.require(x.shape[axis] - k, problem)
    positions = views.section(argsort(x, axis, descending=largest), axis, 0, k)
    return indexing.take_along_axis(x, positions, axis), positions
