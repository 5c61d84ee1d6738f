"""A profile as plain data, and the rates that follow from it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fusec.profiling.peaks import Peaks
from fusec.runtime.plan import FusedKernel


class Roof(NamedTuple):
    """The least time that some work could take, and which peak decides that."""

    seconds: float
    bound: Literal["fma", "memory"]


@dataclass(frozen=True)
class Figures:
    """Of one launch or of several. None stands for what is not known."""

    seconds: float
    flops: int | None
    bytes: int | None
    roof: Roof | None

    @staticmethod
    def of(seconds: float, flops: int | None, size: int | None, peaks: Peaks) -> "Figures":
        if flops is None or size is None:
            return Figures(seconds, flops, size, None)
        arithmetic = Roof(flops / peaks.flops_per_second, "fma")
        return Figures(
            seconds, flops, size, max(arithmetic, Roof(size / peaks.bytes_per_second, "memory"))
        )

    @staticmethod
    def total(parts: Sequence["Figures"]) -> "Figures":
        """Each part keeps its own roof, and the bound is the one that holds most of their time."""
        roofs = [each.roof for each in parts if each.roof]
        roof = None
        if roofs and len(roofs) == len(parts):
            least = sum(each.seconds for each in roofs)
            arithmetic = sum(each.seconds for each in roofs if each.bound == "fma")
            roof = Roof(least, "fma" if 2 * arithmetic > least else "memory")
        return Figures(
            sum(each.seconds for each in parts),
            _known_sum(each.flops for each in parts),
            _known_sum(each.bytes for each in parts),
            roof,
        )

    @property
    def flops_per_second(self) -> float | None:
        return self._per_second(self.flops)

    @property
    def bytes_per_second(self) -> float | None:
        return self._per_second(self.bytes)

    @property
    def share_of_peak(self) -> float | None:
        return self._per_second(self.roof.seconds) if self.roof else None

    def _per_second(self, amount: float | None) -> float | None:
        return None if amount is None or not self.seconds else amount / self.seconds


def _known_sum(counts: Iterable[int | None]) -> int | None:
    result = 0
    for count in counts:
        if count is None:
            return None
        result += count
    return result


@dataclass(frozen=True)
class Row:
    """One launch, or all the launches of one function."""

    kernels: tuple[FusedKernel, ...]
    function: str
    """Its symbol in the plan's code, or the name of an operation in Python."""
    output: str | None
    """The type and shape of the largest tensor that it writes."""
    tasks: int | None
    """Of one launch."""
    figures: Figures


@dataclass(frozen=True)
class Profile:
    launches: tuple[Row, ...]
    call_seconds: float
    """Of an ordinary call, in which nothing is timed."""
    runs: int
    dims: Mapping[str, int]
    threads: int
    peaks: Peaks

    @property
    def total(self) -> Figures:
        return Figures.total([row.figures for row in self.launches])

    def by_function(self) -> list[Row]:
        """The slowest first."""
        groups: dict[Hashable, list[Row]] = defaultdict(list)
        for row in self.launches:
            groups[row.function, row.output, row.tasks].append(row)
        return sorted(map(_merged, groups.values()), key=lambda row: -row.figures.seconds)


def _merged(rows: Sequence[Row]) -> Row:
    first, kernels = rows[0], tuple(kernel for row in rows for kernel in row.kernels)
    figures = Figures.total([row.figures for row in rows])
    return Row(kernels, first.function, first.output, first.tasks, figures)
