"""A profile as plain data, and the rates that follow from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar, cast

from fusec.profiling.peaks import Peaks
from fusec.runtime.plan import FusedKernel

N = TypeVar("N", int, float)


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
    def of(seconds: float, flops: int | None, size: int | None, peaks: Peaks | None) -> "Figures":
        if flops is None or size is None or peaks is None:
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


def _known_sum(counts: Iterable[N | None]) -> N | None:
    listed = list(counts)
    known = [count for count in listed if count is not None]
    return cast(N, sum(known)) if len(known) == len(listed) else None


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
    estimated_seconds: float | None = None
    estimated_unfused_seconds: float | None = None
    unfused_seconds: float | None = None
    """What its operations took at `-O0`."""

    @property
    def estimated_speedup(self) -> float | None:
        return _ratio(self.estimated_unfused_seconds, self.estimated_seconds)

    @property
    def speedup(self) -> float | None:
        return _ratio(self.unfused_seconds, self.figures.seconds)

    @staticmethod
    def merged(
        rows: "Sequence[Row]", function: str, output: str | None, tasks: int | None
    ) -> "Row":
        """A copy that the compiler has added counts for nothing at `-O0`."""
        return Row(
            tuple(kernel for row in rows for kernel in row.kernels),
            function,
            output,
            tasks,
            Figures.total([row.figures for row in rows]),
            _known_sum(row.estimated_seconds for row in rows),
            sum(row.estimated_unfused_seconds or 0.0 for row in rows) or None,
            sum(row.unfused_seconds or 0.0 for row in rows) or None,
        )


def _ratio(slower: float | None, faster: float | None) -> float | None:
    return slower / faster if slower and faster else None


@dataclass(frozen=True)
class Profile:
    launches: tuple[Row, ...]
    call_seconds: float
    """Of an ordinary call, in which nothing is timed."""
    runs: int
    dims: Mapping[str, int]
    threads: int
    peaks: Peaks | None
    """Measured on a CPU. A GPU's are its roofline's, which an older file lacks."""
    device: str | None = None
    unfused_call_seconds: float | None = None

    @property
    def whole(self) -> Row:
        return Row.merged(self.launches, "", None, None)

    @property
    def total(self) -> Figures:
        return Figures.total([row.figures for row in self.launches])

    def by_function(self) -> list[Row]:
        """The slowest first."""
        groups: dict[tuple[str, str | None, int | None], list[Row]] = defaultdict(list)
        for row in self.launches:
            groups[row.function, row.output, row.tasks].append(row)
        merged = (Row.merged(rows, *key) for key, rows in groups.items())
        return sorted(merged, key=lambda row: -row.figures.seconds)
