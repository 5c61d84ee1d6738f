"""Has the loops of maps and reductions ask for memory before they need it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from xdsl.ir import SSAValue

from fusec.dialects.analysis import typical, volume, work
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import Index, axes_of, stride, substitute
from fusec.dialects.kernel import CACHE_LINE
from fusec.dialects.nest import ComputeOp, KernelOp, is_shared
from fusec.dialects.schedule import Loops
from fusec.lowering.builder import Values
from fusec.lowering.cpu.bypass import bypass_margin
from fusec.lowering.cpu.frame import Frame, is_staged
from fusec.lowering.cpu.tiles import Box, capacity_of, place_in
from fusec.lowering.points import Place, Point

DISTANCE = 4096
"""In bytes. The chip's own prefetcher stops at the end of each page."""
BRIEF = 4
MOST_RESULTS = 8
"""Each stage asks for each of them under a branch, so the code grows with their square."""


def start_prefetching(kernel: KernelOp, lead: ComputeOp) -> None:
    """Stages that go through rows as `lead` does share the work, so that memory is never idle.

    One that is over in a moment could not wait for its share.
    """
    for stage in kernel.stages if len(kernel.results) <= MOST_RESULTS else ():
        schedule = stage.schedule
        if isinstance(schedule, Loops) and _row(stage) == _row(lead):
            lasts = BRIEF * typical(work(stage.nest)) > typical(work(lead.nest))
            in_vectors = schedule.lanes > 1 and schedule.stored == schedule.vector
            stage.schedule = replace(schedule, prefetch=lasts and in_vectors and not schedule.band)


def prefetch_ahead(frame: Frame, stage: ComputeOp, point: Point, box: Box) -> None:
    """Keeps pace with a point in every tensor that the kernel walks through.

    Several stages fetch the next tile between them. A single one stays a short way ahead.
    """
    builder, stages = frame.builder, frame.kernel.stages
    sharing = [x for x in stages if isinstance(x.schedule, Loops) and x.schedule.prefetch]
    tile = capacity_of(box, tuple(frame.tile)) * _row(stage)
    done = point.first_lane(place_in(box, stage.nest.axes + stage.nest.reduced))
    first = {axis: span.start for axis, span in box.items()}

    def fetch(place: Place) -> Values:
        if len(stages) == 1:
            ahead = point.first_lane(place.offset) + DISTANCE // place.dtype.bytes
        else:
            ahead = substitute(place.offset, first) + tile
            ahead += (sharing.index(stage) * tile + done) // len(sharing)
        for step in range(0, -(-point.width // len(sharing)), CACHE_LINE // place.dtype.bytes):
            builder.prefetch(place.buffer, builder.index(ahead + step))
        return ()

    for value, place in dict(_walked(frame, _row(stage))).items():
        bypassed = bypass_margin(value.owner) if isinstance(value.owner, ComputeOp) else -1
        builder.choose(-1 - bypassed, partial(fetch, place))


def _row(stage: ComputeOp) -> Index:
    """Its steps at each point of the shared axes."""
    return volume(axis for axis in stage.nest.axes + stage.nest.reduced if not is_shared(axis))


def _walked(frame: Frame, length: Index) -> Iterator[tuple[SSAValue, Place]]:
    """The tensors in memory that have `length` elements in each row, and where a row starts."""
    shared = frame.kernel.axes.data
    for stage in frame.kernel.stages if shared else ():
        reads = ((read.value, read.indices) for read in stage.nest.reads)
        for value, indices in (*reads, (stage.result, stage.nest.store)):
            offset = tensor_of(value).offset(indices)
            used = axes_of(offset)
            if not is_staged(value) and stride(offset, shared[-1]) == length and used >= {*shared}:
                start = substitute(offset, {axis: 0 for axis in used if not is_shared(axis)})
                yield value, Place(frame.element(value, indices).buffer, start)
