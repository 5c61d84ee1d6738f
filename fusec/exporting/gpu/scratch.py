"""Deals a plan's intermediate tensors out to whole buffers.

An arena would need offsets, with each API's own rules for their alignment and for overlaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fusec.runtime.plan import Dispatch, Plan, Size
from fusec.runtime.sizes import evaluate

_TYPICAL_EXTENT = 128


class Scratch(NamedTuple):
    buffers: list[list[Size]]
    """For each, the sizes of the tensors that it holds in turn."""
    numbers: dict[tuple[int, int], int]
    """The buffer for a launch and a position among its tensors."""


@dataclass(eq=False)
class _Tensor:
    size: Size
    uses: list[tuple[int, int]]


def share_scratch(plan: Plan, launches: Sequence[Dispatch]) -> Scratch:
    """Each tensor takes the free buffer that is nearest to it in size."""
    typical = evaluate(plan.formulas, [_TYPICAL_EXTENT] * len(plan.dims))
    scratch, last_uses, rooms = Scratch([], {}), list[int](), list[int]()
    for tensor in _tensors(launches):
        born, size = tensor.uses[0][0], typical[tensor.size]
        free = [(abs(rooms[n] - size), n) for n, last in enumerate(last_uses) if last < born]
        if not free:
            free.append((0, len(rooms)))
            scratch.buffers.append([])
            last_uses.append(0)
            rooms.append(0)
        _, number = min(free)
        scratch.buffers[number].append(tensor.size)
        scratch.numbers.update(dict.fromkeys(tensor.uses, number))
        last_uses[number], rooms[number] = tensor.uses[-1][0], max(rooms[number], size)
    return scratch


def _tensors(launches: Sequence[Dispatch]) -> list[_Tensor]:
    """In the order of their births. One launch writes each, and so ends the last at its place."""
    tensors: list[_Tensor] = []
    living: dict[tuple[Size, Size], _Tensor] = {}
    for time, launch in enumerate(launches):
        reads = len(launch.buffers) - (launch.writes or 0)
        for position, buffer in enumerate(launch.buffers):
            if buffer.space == "arena":
                place = buffer.position, launch.buffer_bytes[position]
                if position >= reads or place not in living:
                    living[place] = _Tensor(place[1], [])
                    tensors.append(living[place])
                living[place].uses.append((time, position))
    return tensors
