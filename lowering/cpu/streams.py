"""Products with so few rows that they wait for their weights, as a decoder's do.

Such a weight is stored in as few bytes as hold it exactly, and read from several places at once:
a core's prefetcher keeps only so many lines of each stream in flight.
"""

from collections.abc import Callable
from dataclasses import replace

from fusec.dialects.analysis import Contraction, typical, volume
from fusec.dialects.index import Index, at_most
from fusec.dialects.schedule import RegisterTiles
from fusec.dialects.target import Target
from fusec.lowering.builder import Builder, Values
from fusec.lowering.cpu.registers import FMA_PORTS

MOST_STREAMS = 8
SHORTEST_STREAM = 8192
"""In bytes. A prefetcher follows one stream in each page, and takes a while to get ahead."""
CYCLES_PER_BYTE = 0.25
"""For one core to read from memory."""
CACHE_SHARE = 8
"""A model has many weights, so one that takes this part of L2 is gone by the next call."""


def waits_for_memory(problem: Contraction, target: Target) -> bool:
    """Whether its columns take longer to arrive than to multiply, if named sizes are small."""
    element = problem.reduction.dtype.bytes
    size = typical(volume(problem.column.axes)) * element
    multiplying = typical(volume(problem.down), 1) / FMA_PORTS / target.lanes(element)
    return size * CACHE_SHARE >= target.l2_bytes and multiplying < element * CYCLES_PER_BYTE


def for_few_rows(problem: Contraction, schedule: RegisterTiles) -> RegisterTiles:
    """The schedule for columns that are a packed weight, and come from memory."""
    rows = volume(problem.down)
    if not at_most(rows, schedule.rows) and typical(rows, 1) > schedule.short_rows:
        return schedule
    # Counted as if wide, so that a narrow weight is summed in the same order.
    panel = typical(volume(problem.depth)) * schedule.lanes * problem.column.dtype.bytes
    return replace(schedule, streams=max(1, min(MOST_STREAMS, panel // SHORTEST_STREAM)))


def in_streams(
    builder: Builder,
    trips: Index,
    streams: int,
    sums: Values,
    step: Callable[[Index, Values], Values],
) -> Values:
    """A loop that is cut into equal parts, and takes one step of each in turn."""
    length = trips // streams

    def turn(done: Index, sums: Values) -> Values:
        return builder.repeat(
            streams, sums, lambda part, sums: step(part * length + done, sums), "stream", streams
        )

    sums = builder.repeat(length, sums, turn)
    return builder.repeat(trips % streams, sums, lambda k, sums: step(streams * length + k, sums))
