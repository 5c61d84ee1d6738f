"""Copies of weights, laid out at compile time in the order that a kernel reads them."""

from collections.abc import Iterable
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import index
from fusec.dialects.analysis import is_weight, offset
from fusec.dialects.attributes import Tensor
from fusec.dialects.graph import WeightOp, model_of
from fusec.dialects.index import Axis, Index, Shape, substitute, symbols
from fusec.dialects.passes import Compilation
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dialects.term import Axes, Read, Term
from fusec.dtypes import Array, DType

MOST_GROWTH = 4
"""A window reads each element many times. Such a read is not worth laying out."""


class Packer:
    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self.packed: dict[tuple[SSAValue, Shape, Axes, DType], SSAValue] = {}

    def in_order(self, read: Read, axes: Axes) -> Read:
        """The same elements from a copy that has one dimension for each of these axes it uses."""
        own = tuple(axis for axis in axes if axis in read.axes)
        return Read(self.copy(read, own, {}), own)

    def along(self, reads: Iterable[Read], axes: Axes) -> dict[Term, Term]:
        """Replacements for the reads of weights that would stride along the last of `axes`."""
        return {
            read: self.in_order(read, axes)
            for read in (reads if axes else ())
            if index.stride(offset(read), axes[-1]) not in (0, 1) and can_pack(read, axes)
        }

    def narrowest(self, read: Read) -> DType:
        """The smallest type that is quick to widen, and holds every bit of a weight."""
        weight = read.value.owner
        assert isinstance(weight, WeightOp)
        data = self.compilation.weights.get(weight.key.data)
        if data is None or read.dtype is not DType.F32:
            return read.dtype
        halves = (DType.BF16, DType.F16) if self.compilation.target.widens_f16 else (DType.BF16,)
        return next((half for half in halves if _holds(half, data)), read.dtype)

    def copy(
        self, read: Read, dims: Axes, values: dict[Axis, Index], dtype: DType | None = None
    ) -> SSAValue:
        """A weight that holds, at each point of `dims`, what `read` finds there."""
        plain = {axis: Axis(f"d{number}", axis.extent) for number, axis in enumerate(dims)}
        indices = tuple(substitute(substitute(each, values), plain) for each in read.indices)
        dtype = dtype or read.dtype
        key = read.value, indices, tuple(plain.values()), dtype
        if key not in self.packed:
            weight = read.value.owner
            assert isinstance(weight, WeightOp)
            name, shape = f"{weight.key.data}.packed", tuple(axis.extent for axis in dims)
            if (data := self.compilation.weights.get(weight.key.data)) is not None:
                name = self.compilation.add_weight(name, gather(_as(dtype, data), indices, key[2]))
            self.packed[key] = insert_weight(weight, Tensor(dtype, shape), name)
        return self.packed[key]


def insert_weight(original: WeightOp, tensor: Tensor, key: str) -> SSAValue:
    """One that was made from `original`, and goes by its name."""
    made = WeightOp.of((), tensor, key=key)
    made.result.name_hint, made.location = original.result.name_hint, original.location
    Rewriter.insert_op(made, InsertPoint.after(original))
    return made.result


def can_pack(read: Read, axes: Axes) -> bool:
    used = {symbol for each in read.indices for symbol in symbols(each)}
    extents = [axis.extent for axis in read.axes]
    if not (is_weight(read) and used <= set(axes) and all(isinstance(n, int) for n in extents)):
        return False
    return index.at_most(index.product(extents), MOST_GROWTH * read.tensor.size)


def erase_unused_weights(module: ModuleOp) -> int:
    unused = [
        op for op in model_of(module).body.ops if isinstance(op, WeightOp) and not op.result.uses
    ]
    for op in unused:
        Rewriter.erase_op(op)
    return len(unused)


def _as(dtype: DType, data: Array) -> Array:
    with np.errstate(all="ignore"):
        return data.astype(dtype.numpy, copy=False)


def _holds(half: DType, data: Array) -> bool:
    """In pieces, since the first usually says no."""
    pieces = np.nditer(data, ["external_loop", "buffered", "zerosize_ok"], buffersize=1 << 16)
    return all(
        np.array_equal(_as(DType.F32, _as(half, piece)).view(np.uint32), piece.view(np.uint32))
        for piece in map(np.asarray, pieces)
    )


def _strided(data: Array, indices: Shape, dims: Axes) -> Array | None:
    """A view, if the indices are affine and stay inside. Copying it is quicker than gathering."""
    shape, strides = [index.estimate(axis.extent) for axis in dims], [0] * len(dims)
    corner: list[slice] = []
    for each, extent, distance in zip(indices, data.shape, data.strides, strict=True):
        if not index.within(each, extent):
            return None
        for position, axis in enumerate(dims):
            if not isinstance(step := index.stride(each, axis), int):
                return None
            strides[position] += step * distance
        corner.append(slice(substitute(each, dict.fromkeys(dims, 0)), None))
    return as_strided(data[tuple(corner)], shape, strides) if data.size and corner else None


def on_grid(expression: Index, dims: Axes) -> Array:
    """Its value at each point of `dims`, as an array that broadcasts to them."""
    shape = [index.estimate(axis.extent) for axis in dims]
    grids = dict(zip(dims, np.indices(shape, sparse=True), strict=True))

    def values(part: Index) -> Array:
        if isinstance(part, Axis):
            return grids[part]
        if isinstance(part, index.Binary):
            return SCALAR_OPS[part.op].numpy(*map(values, part.operands))
        return np.asarray(sum(prod(map(values, atoms), start=n) for atoms, n in index.terms(part)))

    return values(expression)


def gather(data: Array, indices: Shape, dims: Axes) -> Array:
    """What `indices` find at each point of `dims`."""
    shape = [index.estimate(axis.extent) for axis in dims]
    if (view := _strided(data, indices, dims)) is not None:
        return view.copy()
    # Padding, and places that a guard excludes, get the nearest element: it is never used.
    inside = [np.clip(on_grid(x, dims), 0, n - 1) for x, n in zip(indices, data.shape, strict=True)]
    return np.ascontiguousarray(np.broadcast_to(data[tuple(inside)], shape))
