"""What the options for products and for attention share: the limits that they must fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from fusec.dialects.schedule import MatrixSoftmax, MatrixTiles
from fusec.dialects.target import Target
from fusec.lowering.gpu.mma.factors import Declined, Factor
from fusec.lowering.gpu.mma.pipelines import consumer_registers, launch_registers

S = TypeVar("S", MatrixTiles, MatrixSoftmax)

MOST_STAGES = {"simple": 4, "specialised": 6, "tma": 8}
SPARE_REGISTERS = 48
"""For addresses and the epilogue."""
INSTRUCTION_REGISTERS = 30
RESERVED_BYTES, SIGNAL_BYTES = 1024, 256
LEAST_CORE_BYTES = 100 << 10
"""The local memory of any core that has tensor cores, whatever one work-group may have."""


class Option(NamedTuple):
    schedule: MatrixTiles | MatrixSoftmax
    cycles: float


def accepted(candidates: Iterable[S], accept: Callable[[S], S]) -> list[S]:
    """If there is none, the last reason: it is against the most modest."""
    found, reason = list[S](), Declined("no tile suits it")
    for candidate in candidates:
        try:
            found.append(accept(candidate))
        except Declined as error:
            reason = error
    if not found:
        raise reason
    return found


def staged(
    tiles: MatrixTiles,
    streamed: Sequence[Factor],
    other_bytes: int,
    sums: Sequence[int],
    target: Target,
) -> MatrixTiles:
    """With as many stages as there is room for. `sums` are a thread's, for each product."""
    core = max(target.local_bytes + RESERVED_BYTES, LEAST_CORE_BYTES)
    room = min(target.local_bytes, core // tiles.resident - RESERVED_BYTES)
    fixed = other_bytes + (0 if tiles.feed == "simple" else SIGNAL_BYTES)
    stage = sum(factor.footprint for factor in streamed)
    if (stages := min(MOST_STAGES[tiles.feed], (room - fixed) // stage)) < 2:
        raise Declined(f"it needs {fixed + 2 * stage} bytes of local memory, and there are {room}")
    fetchers = tiles.threads if tiles.feed == "simple" else tiles.threads - tiles.consumers
    # What is fetched through registers waits there, an element or a word in each.
    waiting = sum(
        factor.size * factor.deep // min(factor.fetch.lanes, 4 // factor.dtype.bytes) // fetchers
        for factor in streamed
        if factor.fetch.by == "registers"
    )
    need = SPARE_REGISTERS + (sum if tiles.feed == "simple" else max)([sum(sums), waiting])
    # The assembler holds each instruction to the registers that the kernel starts with.
    widest = max(sums) // (tiles.block_rows // 64 or 1) + INSTRUCTION_REGISTERS
    for needs, has in ((need, consumer_registers(tiles)), (widest, launch_registers(tiles))):
        if needs > has:
            raise Declined(f"it needs {needs} registers, and there are {has}")
    tasks = 0 if tiles.feed == "simple" else target.threads * tiles.resident
    return replace(tiles, stages=stages, tasks=tasks)
