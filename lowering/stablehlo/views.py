"""Operations that only move elements. Each is valid for every size, zero included."""

from collections.abc import Sequence
from dataclasses import replace

from fusec.dialects import index
from fusec.dialects.graph import replaced
from fusec.dialects.index import Index, Shape
from fusec.dtypes import Number
from fusec.lowering.stablehlo.writer import Value, names


def _moved(head: str, operands: Sequence[Value], shape: Sequence[Index]) -> Value:
    result = operands[0].writer.op(f"stablehlo.{head}", operands, operands[0].dtype, shape)
    return replace(result, is_sealed=all(each.is_sealed for each in operands))


def reshape(x: Value, shape: Sequence[Index]) -> Value:
    return x if x.shape == tuple(shape) else _moved(f"reshape {x.name}", [x], shape)


def flatten(x: Value) -> Value:
    return reshape(x, [index.product(x.shape)])


def transpose(x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    return _moved(f"transpose {x.name}, dims = {list(order)}", [x], [x.shape[n] for n in order])


def swap_axes(x: Value, first: int, second: int) -> Value:
    swapped = {first: second, second: first}
    return transpose(x, [swapped.get(axis, axis) for axis in range(x.rank)])


def broadcast(x: Value, shape: Shape) -> Value:
    if x.shape == shape:
        return x
    axes = list(range(len(shape) - x.rank, len(shape)))
    return _moved(f"broadcast_in_dim {x.name}, dims = {axes}", [x], shape)


def reverse(x: Value, axes: Sequence[int]) -> Value:
    return _moved(f"reverse {x.name}, dims = {list(axes)}", [x], x.shape) if axes else x


def concat(parts: Sequence[Value], axis: int) -> Value:
    shape = replaced(parts[0].shape, axis, index.total(each.shape[axis] for each in parts))
    return _moved(f"concatenate {names(parts)}, dim = {axis}", parts, shape)


def pad(
    x: Value, before: Sequence[Index], after: Sequence[Index], value: Number, between: Shape = ()
) -> Value:
    """A negative amount removes elements. `between` goes between each two."""
    between = between or (0,) * x.rank
    if all(amount == 0 for amount in (*before, *after, *between)):
        return x
    sizes, fill = x.writer.sizes, x.writer.full(value, x.dtype)
    amounts = f"low = {sizes(before)}, high = {sizes(after)}, interior = {sizes(between)}"
    shape = [
        low + spread(extent, gap + 1) + high
        for low, extent, gap, high in zip(before, x.shape, between, after, strict=True)
    ]
    return _moved(f"pad {x.name}, {fill.name}, {amounts}", [x, fill], shape)


def spread(count: Index, step: Index) -> Index:
    """How far that many elements reach, when they are `step` apart."""
    return index.maximum((count - 1) * step + 1, 0)


def strided(x: Value, start: Sequence[Index], step: Sequence[Index], shape: Shape) -> Value:
    """`x[start + i * step]`. A step may be zero or negative, and an empty slice start anywhere."""
    ranges: list[str] = []
    counts: list[Index] = []
    backwards = [axis for axis, by in enumerate(step) if isinstance(by, int) and by < 0]
    for axis, (first, by, count) in enumerate(zip(start, step, shape, strict=True)):
        if axis in backwards:
            first, by = first + (count - 1) * by, -by
        elif by == 0:
            count, by = index.minimum(count, 1), 1
        first *= index.minimum(count, 1)
        low, high, stride = map(x.writer.size, (first, first + spread(count, by), by))
        ranges.append(f"{low}:{high}" if by == 1 else f"{low}:{high}:{stride}")
        counts.append(count)
    if tuple(counts) != x.shape:
        x = _moved(f"slice {x.name} [{', '.join(ranges)}]", [x], counts)
    return broadcast(reverse(x, backwards), shape)
