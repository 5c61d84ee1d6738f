"""Fits a plan's arena to a device's rules for allocating, aligning and binding memory."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from fusec.runtime.gpu.device import Limits
from fusec.runtime.memory import round_up


class Region(NamedTuple):
    """An intermediate tensor's bytes, where the plan puts them."""

    offset: int
    size: int


class Layout(NamedTuple):
    banks: list[int]
    """The size of each allocation."""
    places: dict[Region, tuple[int, int]]
    """A bank, and an offset in it."""


def lay_out(regions: Iterable[Region], limits: Limits) -> Layout:
    """Regions that are apart in the plan stay apart."""
    return _apart(regions) if limits.bindings else _together(regions, limits)


def _together(regions: Iterable[Region], limits: Limits) -> Layout:
    """In one allocation, or in several where the device allows none so large.

    Within a bank, a later offset moves at least as far as an earlier one.
    """
    banks, places = layout = Layout([], {})
    shift = 0
    for offset, alike in groupby(sorted(regions), key=lambda region: region.offset):
        *smaller, largest = alike
        start = round_up(offset + shift, limits.alignment)
        if not banks or start + largest.size > limits.buffer_bytes:
            banks.append(0)
            start = 0
        shift = start - offset
        places.update(dict.fromkeys((*smaller, largest), (len(banks) - 1, start)))
        banks[-1] = max(banks[-1], start + largest.size)
    return layout


def _apart(regions: Iterable[Region]) -> Layout:
    """Where buffers are bound whole, regions share one only if they all share a byte in the plan.

    No two of those are in use at once.
    """
    banks, places = layout = Layout([], {})
    common: list[tuple[int, int]] = []
    for region in sorted(set(regions), key=lambda region: (-region.size, region.offset)):
        start, end = region.offset, region.offset + region.size
        fitting = (n for n, (low, high) in enumerate(common) if low < end and start < high)
        if (bank := next(fitting, len(banks))) == len(banks):
            banks.append(region.size)
            common.append((start, end))
        common[bank] = max(start, common[bank][0]), min(end, common[bank][1])
        places[region] = bank, 0
    return layout
