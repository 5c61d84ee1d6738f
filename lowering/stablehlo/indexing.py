"""Indexing by data. XLA clamps an index that is out of range, so each is checked beside its use."""

from fusec.dialects import index
from fusec.dialects.graph import replaced
from fusec.dialects.index import Index, Shape
from fusec.dtypes import DType
from fusec.lowering.stablehlo import reductions
from fusec.lowering.stablehlo.views import flatten, pad, reshape
from fusec.lowering.stablehlo.writer import Value, apply, convert, names, select


def checked(indices: Value, extent: Index) -> tuple[Value, Value]:
    """Positions from the start of an axis, and whether any of them lies outside it."""
    if indices.dtype is DType.U64:
        indices = apply("minimum", indices, DType.I64.limits[1])
    wide = convert(indices, DType.I64)
    end = wide.writer.extent(extent, wide.shape)
    positions = select(wide < 0, wide + end, wide)
    outside = (positions < 0) | (positions >= end)
    return select(outside, 0, positions), reductions.reduce("max", outside, range(outside.rank))


def take(x: Value, positions: Value, axis: int) -> Value:
    """A gather needs an element to read, even for no position."""
    none = (0,) * x.rank
    x = pad(x, none, replaced(none, axis, 1 - index.minimum(x.shape[axis], 1)), 0)
    shape = replaced(x.shape, axis, *positions.shape)
    kept = [*range(axis), *range(axis + positions.rank, len(shape))]
    head = (
        f'"stablehlo.gather"({names((x, positions))}) <{{dimension_numbers = #stablehlo.gather<'
        f"offset_dims = {kept}, collapsed_slice_dims = [{axis}], start_index_map = [{axis}], "
        f"index_vector_dim = {positions.rank}>, "
        f"slice_sizes = {x.writer.array(replaced(x.shape, axis, 1))}}}>"
    )
    return x.writer.op(head, [x, positions], x.dtype, shape)


def take_along(x: Value, positions: Value, axis: int) -> Value:
    return take(flatten(x), _offsets(x.shape, positions, axis), 0)


def scatter(kind: str, x: Value, positions: Value, updates: Value, axis: int) -> Value:
    offsets, updates = flatten(_offsets(x.shape, positions, axis)), flatten(updates)
    if kind != "replace":
        return reshape(_combined(kind, flatten(x), offsets, updates), x.shape)
    # XLA applies updates in any order, so each element first finds its last one.
    nobody = flatten(x.writer.full(-1, DType.I64, x.shape))
    last = reshape(_combined("max", nobody, offsets, x.writer.iota(offsets.shape, 0)), x.shape)
    return select(last < 0, x, take(updates, last, 0))


def _offsets(shape: Shape, positions: Value, axis: int) -> Value:
    """Of the elements that `positions` picks along an axis, from the start of their tensor."""
    writer, picks = positions.writer, positions.shape
    along = [positions if dim == axis else writer.iota(picks, dim) for dim in range(len(shape))]
    offsets = along[0]
    for extent, position in zip(shape[1:], along[1:], strict=True):
        offsets = offsets * writer.extent(extent, picks) + position
    return offsets


def _combined(kind: str, line: Value, offsets: Value, updates: Value) -> Value:
    operands = [line, offsets, updates]
    head = (
        f'"stablehlo.scatter"({names(operands)}) <{{scatter_dimension_numbers = #stablehlo.scatter<'
        f"inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}> "
    )
    return line.writer.op(head + reductions.reducer(kind, line), operands, line.dtype, line.shape)
