"""What the stages of one task share: its tile, its buffers and its scratch memory."""

from collections.abc import Container, Iterator, Mapping
from itertools import takewhile

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import (
    Axis,
    Index,
    Shape,
    at_most,
    axes_of,
    ceil_div,
    flatten,
    maximum,
    product,
    round_up,
)
from fusec.dialects.kernel import CACHE_LINE
from fusec.dialects.nest import ComputeOp, KernelOp, is_shared
from fusec.dialects.schedule import Loops, RegisterTiles
from fusec.dialects.term import Read, Term
from fusec.dtypes import DType
from fusec.lowering.builder import Builder
from fusec.lowering.cpu.tiles import Box, whole
from fusec.lowering.points import Place

_ALIASING_BYTES = 1024
"""Rows a multiple of this apart crowd into a few sets of the L1 cache."""


def row_pitch(length: Index, dtype: DType) -> Index:
    """The elements that a row takes up in scratch memory."""
    line = CACHE_LINE // dtype.bytes
    if isinstance(length, int) and length < line:
        return length
    pitch = round_up(length, line)
    return pitch + line if pitch * dtype.bytes % _ALIASING_BYTES == 0 else pitch


def is_staged(value: SSAValue) -> bool:
    stage = value.owner
    kernel = stage.parent_op() if isinstance(stage, ComputeOp) else None
    return isinstance(kernel, KernelOp) and value not in kernel.yielded


def staged_layout(stage: ComputeOp, indices: Shape, tile: Box) -> tuple[Index, Index]:
    """An element's offset in the tile of a staged tensor, and the size of that tile.

    The axis that the stage writes vectors along is innermost.
    """
    tensor, schedule = stage.tensor, stage.schedule
    shared = (n for n, i in enumerate(stage.nest.store, 1) if any(map(is_shared, axes_of(i))))
    leading = max(shared, default=0)
    local = tensor.offset((0,) * leading + indices[leading:])
    length = product(tensor.shape[leading:])
    writer = schedule.epilogue if isinstance(schedule, RegisterTiles) else schedule
    inner = [a for a in tile if isinstance(writer, Loops) and a.name == writer.vector]
    outer = [axis for axis in tile if axis not in inner]
    extents = [
        *(tile[axis].capacity for axis in outer),
        length if inner else row_pitch(length, tensor.dtype),
        *(tile[axis].capacity for axis in inner),
    ]
    steps = [*(a - tile[a].start for a in outer), local, *(a - tile[a].start for a in inner)]
    return flatten(steps, extents), product(extents)


def offset_in(value: SSAValue, indices: Shape, tile: Box) -> Index:
    if is_staged(value):
        assert isinstance(value.owner, ComputeOp)
        return staged_layout(value.owner, indices, tile)[0]
    return tensor_of(value).offset(indices)


def steady_axes(sizes: Mapping[Axis, Index], used: Container[Axis]) -> Iterator[Axis]:
    """The innermost axes along which tiles of these sizes keep their part of those `used`."""
    return takewhile(lambda a: a not in used or at_most(a.extent, sizes[a]), reversed(list(sizes)))


class Frame:
    def __init__(
        self, builder: Builder, kernel: KernelOp, tile: Box, buffers: Mapping[SSAValue, SSAValue]
    ) -> None:
        self.builder, self.tile, self.kernel = builder, tile, kernel
        self.scratch_bytes: Index = 0
        self._buffers = dict(buffers)
        self._top: Index = 0
        for stage in kernel.stages:
            if is_staged(stage.result):
                size = staged_layout(stage, stage.nest.store, tile)[1]
                self._buffers[stage.result] = self.allocate(stage.tensor.dtype, size)
        self._lasting_bytes = self._top

    def begin(self, stage: ComputeOp) -> Box:
        """The part of its domain that a stage covers. It takes over the last one's own memory."""
        self._top = self._lasting_bytes
        self.builder.fence()
        return {**whole(stage.nest.axes + stage.nest.bound), **self.tile}

    def unless_kept(self, operand: Term, box: Box) -> Iterator[Index]:
        """A loop around the code that packs `operand` over `box`.

        Where neighbouring tasks would pack the same, the memory that the code allocates lasts, and
        only the first of them on a thread runs it.
        """
        builder, stages = self.builder, self.kernel.stages
        assert self.kernel.tile is not None
        sizes = dict(zip(self.tile, self.kernel.tile.data, strict=True))
        run = product(ceil_div(axis.extent, sizes[axis]) for axis in steady_axes(sizes, box))
        entire = {**whole(tuple(box)), **self.tile}
        in_one_go = all(span == entire[axis] for axis, span in box.items())
        if run == 1 or not in_one_go or any(r.value.owner in stages for r in term.reads(operand)):
            yield 0
            return
        task, count = builder.task(), builder.index(run)
        first = builder.apply("sub", task, builder.apply("remainder", task, count))
        ahead = builder.cast(builder.apply("sub", builder.previous_task(), first), DType.U64)
        is_new = builder.apply("ge", ahead, builder.cast(count, DType.U64))
        self._top = self.scratch_bytes
        yield from builder.loop(builder.bind(builder.cast(is_new, DType.I64), 2), "new")
        self._lasting_bytes = self._top

    def allocate(self, dtype: DType, size: Index) -> SSAValue:
        buffer = self.builder.scratch(self._top, dtype)
        self._top += round_up(size * dtype.bytes, CACHE_LINE)
        self.scratch_bytes = maximum(self.scratch_bytes, self._top)
        return buffer

    def place(self, node: Term) -> Place | None:
        return self.element(node.value, node.indices) if isinstance(node, Read) else None

    def element(self, value: SSAValue, indices: Shape) -> Place:
        return Place(self._buffers[value], offset_in(value, indices, self.tile))

    def destination(self, stage: ComputeOp) -> Place:
        return self.element(stage.result, stage.nest.store)
