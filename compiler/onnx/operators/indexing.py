"""Operators that read or write at positions that tensors hold."""

import numpy as np

from fusec.compiler.builder import elementwise, indexing, views
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, arange, cast
from fusec.compiler.onnx.context import Known
from fusec.compiler.onnx.errors import fixed, supported
from fusec.compiler.onnx.node import Item, Node, operator
from fusec.compiler.onnx.operators.arithmetic import along
from fusec.dialects import graph, index
from fusec.dialects.graph import replaced
from fusec.dtypes import Array, DType

_COMBINERS = {"none": None, "add": "sum", "mul": "prod", "max": "max", "min": "min"}


@operator("Gather")
def gather(node: Node, x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = x.axis(axis)
    if (position := node.number(indices)) is None:
        return indexing.take(x, indices, axis)
    ensure(indices.dtype.is_integer, f"indices must be integers, not {indices}")
    node.builder.decide(position)  # Which end it counts from.
    return views.reshaped(indexing.take(x, position, axis), replaced(x.shape, axis, *indices.shape))


@operator("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = x.axis(axis)
    problem = f"the indices {indices} do not fit {x}"
    ensure(x.rank == indices.rank, problem)
    corner = replaced(indices.shape, axis, x.shape[axis])
    for outer, inner in zip(x.shape, corner, strict=True):
        x.builder.require(outer - inner, problem)
    return indexing.take_along_axis(views.leading(x, corner), indices, axis)


def _coordinates(indices: Value, most: int) -> list[Value]:
    count = indices.shape[indices.axis(-1)]
    indices.builder.require(
        most - count, f"the indices {indices} have more than {most} coordinates"
    )
    return [indexing.subscript(indices, [..., at]) for at in range(fixed(count))]


@operator("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    ensure(0 <= batch_dims < min(x.rank, indices.rank), f"batch_dims cannot be {batch_dims}")
    batches = [along(x, axis, indices.rank - 1) for axis in range(batch_dims)]
    return indexing.subscript(x, [*batches, *_coordinates(indices, x.rank - batch_dims)])


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    if reduction == "mean":
        supported(x.dtype.is_float, "a mean of integers is not supported")
        wide = elementwise.widen(x)
        total = indexing.scatter(wide, indices, elementwise.widen(updates), axis, "sum")
        ones = elementwise.full(x.builder, x.shape, 1, wide.dtype)
        return cast(apply("div", total, indexing.scatter(ones, indices, 1, axis, "sum")), x.dtype)
    ensure(reduction in _COMBINERS, f"the reduction '{reduction}' is unknown")
    if x.dtype is DType.BOOL:
        reduction = {"add": "max", "mul": "min"}.get(reduction, reduction)
    return indexing.scatter(x, indices, updates, axis, _COMBINERS[reduction])


@operator("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    """As a scatter of rows, with the indexed axes merged."""
    coordinates = _coordinates(indices, x.rank)
    outer, inner = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    problem = f"the updates {updates} do not fit {x} and the indices {indices}"
    updates = views.conform(updates, (*indices.shape[:-1], *inner), problem)
    rows = (
        indexing.flat_positions(x, dict(enumerate(coordinates)))
        if coordinates
        else elementwise.full(x.builder, indices.shape[:-1], 0, DType.I64)
    )
    count, width = rows.tensor.size, index.product(inner)
    result = scatter_elements(
        views.reshaped(x, (index.product(outer), width)),
        views.broadcast_to(views.reshaped(rows, (count, 1)), (count, width)),
        views.reshaped(updates, (count, width)),
        reduction=reduction,
    )
    return views.reshaped(result, x.shape)


@operator("TensorScatter")
def tensor_scatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    ensure(mode in ("linear", "circular"), f"the mode '{mode}' is unknown")
    axis = cache.axis(axis)
    places = along(update, axis, update.rank)
    if starts:
        places = apply("add", places, views.reshape(starts, (-1, *[1] * (update.rank - 1))))
    if mode == "circular":
        places = apply("mod", places, cache.shape[axis])
    return indexing.scatter(cache, views.broadcast_to(places, update.shape), update, axis)


@operator("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    time = along(x, x.axis(time_axis), x.rank)
    lengths = views.reshape(lengths, (-1, *[1] * (x.rank - x.axis(batch_axis) - 1)))
    mirrored = apply("sub", apply("sub", lengths, 1), time)
    places = apply("where", apply("lt", time, lengths), mirrored, time)
    return indexing.take_along_axis(x, views.broadcast_to(places, x.shape), time_axis)


# The importer refuses these unless their selector is a constant.


@operator("NonZero")
def non_zero(node: Node, x: Item) -> Item:
    if isinstance(x, Value) and x.rank == 1:
        maker = x.ssa.owner
        if isinstance(maker, graph.FullOp) and maker.value.data:  # Old exporters' `arange`.
            return views.expand_dims(arange(node.builder, x.shape[0]), 0)
    return Known(
        np.argwhere(np.atleast_1d(node.context.demand(x, "input", numbers=True))).T.astype(np.int64)
    )


@operator("Compress")
def compress(node: Node, x: Value, condition: Array, *, axis: int | None = None) -> Value:
    return indexing.take(x, node.constant(np.flatnonzero(condition), DType.I64), axis)
