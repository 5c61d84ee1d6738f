"""`graph.einsum` as a `dot_general`, which has no diagonals, broadcasts or one-sided sums."""

from typing import NamedTuple

from fusec.dialects.index import Index
from fusec.dtypes import DType
from fusec.lowering.stablehlo.reductions import reduce
from fusec.lowering.stablehlo.sealing import sealed
from fusec.lowering.stablehlo.views import reshape, strided, transpose
from fusec.lowering.stablehlo.writer import Value, convert


class Factor(NamedTuple):
    """A tensor with a letter for each axis."""

    value: Value
    labels: str

    @property
    def extents(self) -> dict[str, Index]:
        return dict(zip(self.labels, self.value.shape, strict=True))

    def axes(self, labels: str) -> list[int]:
        return [self.labels.index(label) for label in labels]


def accumulator(dtype: DType) -> DType:
    """Integers wrap, so a wider sum has the same low bits. Devices lack narrow ones."""
    return DType.I32 if dtype.is_integer and dtype.bytes <= 4 else dtype.arithmetic


def factors(left: Value, right: Value) -> tuple[Value, Value]:
    """In the one type that a product reads. Two of one half type stay so, for matrix units."""
    is_half = left.dtype.is_half and left.dtype is right.dtype
    dtype = left.dtype if is_half else accumulator(left.dtype)
    left, right = (convert(sealed(x) if x.dtype.is_half else x, dtype) for x in (left, right))
    return left, right


def einsum(left: Factor, right: Factor, result: str, precision: str) -> Value:
    """The sums are in the accumulator's type. Axes of extent 1 are left out."""
    left, right = (_without_repeats(_without_ones(each)) for each in (left, right))
    left, right = _summed(left, right.labels + result), _summed(right, left.labels + result)
    shared = [label for label in left.labels if label in right.labels]
    batch = "".join(label for label in shared if label in result)
    depth = "".join(label for label in shared if label not in result)
    labels = batch + "".join(label for label in left.labels + right.labels if label not in shared)
    extents = left.extents | right.extents

    a, b = factors(left.value, right.value)
    head = f"stablehlo.dot_general {a.name}, {b.name}, "
    if batch:
        head += f"batching_dims = {left.axes(batch)} x {right.axes(batch)}, "
    head += f"contracting_dims = {left.axes(depth)} x {right.axes(depth)}, "
    head += f"precision = [{precision}, {precision}]"
    product = a.writer.op(head, [a, b], accumulator(a.dtype), [extents[x] for x in labels])
    return transpose(product, [labels.index(label) for label in result if label in labels])


def _without_ones(x: Factor) -> Factor:
    kept = [axis for axis, extent in enumerate(x.value.shape) if extent != 1]
    value = reshape(x.value, [x.value.shape[axis] for axis in kept])
    return Factor(value, "".join(x.labels[axis] for axis in kept))


def _without_repeats(x: Factor) -> Factor:
    """The diagonal of two axes is every (n + 1)th element of the two as one."""
    value, labels = x
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        pair = labels.index(repeated), labels.rindex(repeated)
        others = [axis for axis in range(len(labels)) if axis not in pair]
        value = transpose(value, [*others, *pair])
        *outer, side, _ = value.shape
        square, steps = reshape(value, [*outer, side * side]), [*(1 for _ in outer), side + 1]
        value = strided(square, [0] * square.rank, steps, (*outer, side))
        labels = "".join(labels[axis] for axis in others) + repeated
    return Factor(value, labels)


def _summed(x: Factor, needed: str) -> Factor:
    alone = "".join(label for label in x.labels if label not in needed)
    if not alone:
        return x
    total = reduce("sum", convert(sealed(x.value), accumulator(x.value.dtype)), x.axes(alone))
    return Factor(total, "".join(label for label in x.labels if label in needed))
