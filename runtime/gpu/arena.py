"""Fits a plan's arena to a device's rules for alignment and for the size of an allocation."""

from collections.abc import Iterable
from typing import NamedTuple

from fusec.runtime.gpu.device import Limits
from fusec.runtime.memory import round_up


class Region(NamedTuple):
    """An intermediate tensor's bytes, where the plan puts them."""

    offset: int
    size: int


class Layout:
    """The arena is one allocation, or several *banks* where the device allows none so large.

    Within a bank, a later offset moves at least as far as an earlier one. So regions that are apart
    in the plan stay apart.
    """

    def __init__(self, regions: Iterable[Region], limits: Limits) -> None:
        self.banks: list[int] = []
        """The size of each."""
        self.places: dict[int, tuple[int, int]] = {}
        """For each of the plan's offsets, a bank and an offset in it."""
        shift = 0
        for offset, size in dict(sorted(regions)).items():  # the largest at each offset
            start = round_up(offset + shift, limits.alignment)
            if not self.banks or start + size > limits.buffer_bytes:
                self.banks.append(0)
                start = 0
            shift = start - offset
            self.places[offset] = len(self.banks) - 1, start
            self.banks[-1] = max(self.banks[-1], start + size)
