"""Writes outputs past the caches if they would be evicted unread.

An ordinary store first fetches the line that it overwrites, which doubles its traffic.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue

from fusec.dialects.analysis import kernels_of, typical
from fusec.dialects.attributes import Size
from fusec.dialects.index import Axis, Index, at_most, ceil_div, maximum, minimum, product, stride
from fusec.dialects.kernel import CACHE_LINE
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import Loops
from fusec.dialects.term import Sweep
from fusec.dialects.workload import count_traffic
from fusec.lowering.cpu.tiles import Span
from fusec.lowering.points import Place, Point

SHARED_CACHE = 16 << 20
"""The bytes of the last cache that a call counts on at least."""
L2S_IN_SHARED_CACHE = 4
LONGEST_RUN = 16
FEWEST_TASKS = 16
"""For each thread, so that they finish together."""
SHORTEST_RAGGED_ROW = 16
"""In cache lines. The ends of a row that starts within a line are stored as usual."""


@dataclass(frozen=True)
class BypassCaches(Pass):
    """An output is evicted by its own size, or by what the rest of the call goes through."""

    name = "bypass-caches"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        target, later = compilation.target, 0
        cache = max(SHARED_CACHE, L2S_IN_SHARED_CACHE * target.threads * target.l2_bytes)
        for kernel in reversed(kernels_of(module)) if target.vector_bytes else ():
            for inner, result in zip(kernel.yielded, kernel.results, strict=True):
                stage = inner.owner
                assert isinstance(stage, ComputeOp)
                # As many bytes again are read to make it.
                least = 1 if later >= cache else cache // 2
                unread = inner.has_one_use() and _is_only_returned(result)
                if unread and not at_most(stage.tensor.bytes, least - 1) and _fills_lines(stage):
                    assert isinstance(stage.schedule, Loops)
                    stage.schedule = replace(stage.schedule, bypass_from=least)
                    _lengthen_tasks(kernel, target.threads)
                    statistics.nodes_modified += 1
            if later < cache:
                later += typical(count_traffic(kernel), 1)


def _lengthen_tasks(kernel: KernelOp, threads: int) -> None:
    """A task ends by waiting for its stores, which takes long beside a tile that fits L1."""
    only_loops = all(isinstance(stage.schedule, Loops) for stage in kernel.stages)
    if kernel.tile and only_loops and len(kernel.stages) > 1:
        sizes = zip(kernel.axes.data, kernel.tile.data, strict=True)
        tiles = product(ceil_div(axis.extent, size) for axis, size in sizes)
        kernel.run = Size(maximum(minimum(tiles // (FEWEST_TASKS * threads), LONGEST_RUN), 1))


def _is_only_returned(value: SSAValue) -> bool:
    return all(isinstance(use.operation, ReturnOp) for use in value.uses)


def _fills_lines(stage: ComputeOp) -> bool:
    """Whether it is a map that stores whole cache lines, one after another."""
    nest, schedule, size = stage.nest, stage.schedule, stage.tensor.dtype.bytes
    if not isinstance(schedule, Loops) or nest.reduction or isinstance(nest.body, Sweep):
        return False
    along = bool(nest.axes) and nest.axes[-1].name == schedule.vector == schedule.stored
    if not along or schedule.lanes * size % CACHE_LINE:
        return False
    row = nest.axes[-1].extent * size
    long = not at_most(row, SHORTEST_RAGGED_ROW * CACHE_LINE)
    contiguous = stride(stage.tensor.offset(nest.store), nest.axes[-1]) == 1
    return contiguous and (long or row % (schedule.lanes * size) == 0)


def bypass_margin(stage: ComputeOp) -> Index:
    """Zero or more for the sizes at which its stores go past the caches."""
    least = stage.schedule.bypass_from if isinstance(stage.schedule, Loops) else 0
    return -1 if not least else 0 if least == 1 else stage.tensor.bytes - least


def stream_row(
    start: Point,
    axis: Axis,
    span: Span,
    schedule: Loops,
    place: Place,
    value_at: Callable[[Point], SSAValue],
) -> None:
    """Streams the lines that lie wholly in the row, whatever the alignment of the buffer."""
    builder, size, lanes = start.builder, place.dtype.bytes, schedule.lanes
    line = CACHE_LINE // size
    lead = builder.bind(builder.misalignment(place.buffer), line, "lead")
    first = start.at({axis: span.start}).resolve(place.offset)
    head = minimum(-(lead + first) % line, span.length)
    head = builder.bind(builder.index(head), line, "head")
    trips = builder.bind(builder.index((span.length - head) // lanes), span.capacity + 1, "trips")
    done = head + trips * lanes
    for trip in builder.loop(trips, axis.name):
        point = start.across(axis, span.start + head + trip * lanes, lanes)
        value = builder.splat(value_at(point), lanes)
        builder.stream(value, place.buffer, builder.index(point.first_lane(place.offset)))
    for end in builder.loop(2, "end"):
        length = builder.index(head + end * (span.length - done - head))
        part = Span(span.start + end * done, builder.bind(length, lanes, "length"), lanes)
        for step in builder.loop(ceil_div(part.length, schedule.tail), axis.name):
            at = step * schedule.tail
            point = start.across(axis, part.start + at, schedule.tail, part.length - at)
            point.store(value_at(point), place)
