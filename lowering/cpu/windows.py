"""Finds windows that overlap, so that neighbouring results read the same elements."""

from typing import NamedTuple

from fusec.dialects import term
from fusec.dialects.analysis import Contraction, typical, volume
from fusec.dialects.index import Axis, Index, at_most, stride
from fusec.dialects.term import Axes, Term

DEEPEST_PATCH = 16384
"""A patch covers the whole depth, so that has to be bounded."""
BORDER = 1.25
"""Neighbouring tiles pack the same border."""


class Window(NamedTuple):
    """A position and a tap, in either order, that a term sees only as `kept + ratio * folded`."""

    kept: Axis
    folded: Axis
    ratio: int


def windows(problem: Contraction) -> list[Window]:
    """Those of its rows."""
    bounded = at_most(volume(problem.depth), DEEPEST_PATCH)
    return windows_of(problem.row, problem.down, problem.depth) if bounded else []


def windows_of(operand: Term, positions: Axes, taps: Axes) -> list[Window]:
    nodes = term.walk(operand)
    if any(isinstance(node, term.Lookup) for node in nodes):
        return []
    indices = [index for node in nodes for index in node.indices]
    steps = {axis: [stride(index, axis) for index in indices] for axis in positions + taps}
    found: list[Window] = []
    for position in positions:
        for tap in taps:
            for kept, folded in ((position, tap), (tap, position)):
                free = all({kept, folded}.isdisjoint(window[:2]) for window in found)
                ratio = _ratio(steps[folded], steps[kept])
                if free and ratio and abs(ratio) < typical(kept.extent):
                    found.append(Window(kept, folded, ratio))
    return found


def overlap(found: list[Window]) -> float:
    """Roughly the size of a patch, as a share of the matrix that it stands for."""
    share = 1.0
    for kept, folded, ratio in found:
        share *= min(1, BORDER * (abs(ratio) / typical(kept.extent) + 1 / typical(folded.extent)))
    return share


def _ratio(multiples: list[Index | None], units: list[Index | None]) -> int | None:
    pairs = [pair for pair in zip(multiples, units, strict=True) if pair != (0, 0)]
    ratios = {
        a // b if isinstance(a, int) and isinstance(b, int) and b and a % b == 0 else None
        for a, b in pairs
    }
    return ratios.pop() if len(ratios) == 1 else None
