"""What the stages of one task share: its tile, its buffers and its scratch memory."""

from collections.abc import Mapping

from xdsl.ir import SSAValue

from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import (
    Index,
    Shape,
    axes_of,
    flatten,
    maximum,
    product,
    round_up,
)
from fusec.dialects.kernel import CACHE_LINE as CACHE_LINE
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
        self._staged_bytes = self._top

    def begin(self, stage: ComputeOp) -> Box:
        """The part of its domain that a stage covers. It takes over the last one's own memory."""
        self._top = self._staged_bytes
        self.builder.fence()
        return {**whole(stage.nest.axes + stage.nest.bound), **self.tile}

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
