"""Foresees what each nest would cost at `-O0`, as a kernel of its own, without scheduling it."""

from collections.abc import Hashable, Iterable, Iterator

from fusec.dialects.analysis import is_window, largest_read, offset, typical, volume
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import Index, ceil_div, maximum, minimum, stride
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.products import Product
from fusec.dialects.target import Target
from fusec.dialects.term import Sweep
from fusec.dialects.workload import (
    Load,
    factor_bytes,
    instructions_in,
    tensor_core_gain,
    traffic_of,
)

_SMALL_TILE, _LARGE_TILE = 32 * 64, 128 * 128
"""Of a GPU's product. Tiles shrink until about half of the cores have one."""
_DEEP = 4096
"""A product of this depth keeps large tiles, since `-O2` would split it."""
_NEIGHBOURS = 128
"""The results that one task of a GPU takes, if they come from neighbouring columns."""
_SECTOR = 32
"""The fewest bytes that a GPU fetches."""


def unfused_loads(ops: Iterable[ComputeOp], target: Target) -> Iterator[Load]:
    known: dict[Hashable, Load] = {}
    for op in ops:
        key = op.definition.data, op.tensor, *map(tensor_of, op.operands)
        yield known.get(key) or known.setdefault(key, _load(op, target))


def _load(op: ComputeOp, target: Target) -> Load:
    nest = op.nest
    size = traffic_of([op], op.operands, op.results) + (_wasted(nest) if target.is_gpu else 0)
    return Load(instructions_in(nest, _gain(nest, target)), size, _tasks(nest, target))


def _gain(nest: Nest, target: Target) -> int:
    """With channels first, windows are fetched an element at a time, and tensor cores wait."""
    is_narrow = factor_bytes(nest) == 2 or target.precision == "tf32"
    if target.matrix_algorithms and is_narrow and not any(map(is_window, nest.reads)):
        return tensor_core_gain(nest, target)
    return 1


def _wasted(nest: Nest) -> Index:
    """The bytes that a map fetches in vain, if neighbouring threads do not read neighbours."""
    read = largest_read(nest.body) if nest.axes and not nest.bound else None
    if read is None or not (step := stride(offset(read), nest.axes[-1])):
        return 0
    size = read.dtype.bytes
    return volume(read.axes) * (min(_SECTOR, typical(step) * size) - size)


def _tasks(nest: Nest, target: Target) -> Index:
    """Unsplit, a reduction or a sweep has no more than it has results or lines."""
    if isinstance(nest.body, Sweep):
        return volume(axis for axis in nest.axes if axis != nest.body.line)
    if not target.is_gpu:
        return nest.size
    if Product.match(nest):
        small, large = ceil_div(nest.size, _SMALL_TILE), ceil_div(nest.size, _LARGE_TILE)
        is_deep = typical(volume(nest.reduced)) >= _DEEP
        return large if is_deep else maximum(large, minimum(small, target.threads // 2))
    read = largest_read(nest.body)
    by_columns = read and any(stride(offset(read), axis) == 1 for axis in nest.axes)
    return ceil_div(nest.size, _NEIGHBOURS) if by_columns else nest.size
