"""What a run measured, and the file that keeps it."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.contenders import PEERS

# The labels of fusec's entries.
OURS, ONE_THREAD, UNQUANTISED = "fusec", "fusec, one thread", "fusec, f32"


def spread_of(rounds: list[float]) -> float:
    """Half the interquartile range of the rounds, as a share of their median."""
    low, median, high = statistics.quantiles(rounds, method="inclusive")
    return (high - low) / 2 / median


@dataclass
class Entry:
    """One contender's figures on one row."""

    start_seconds: float
    error: float = 0.0
    round_medians: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    kernels: int | None = None
    compile_seconds: float | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.round_medians)

    @property
    def spread(self) -> float:
        return spread_of(self.round_medians)


@dataclass(frozen=True)
class Result:
    name: str
    shape: str
    group: str | None
    """The rows that it is averaged with, if any."""
    cost: int
    unit: str
    """Of the cost: "FLOP" or "B"."""
    entries: dict[str, Entry]

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over fusec's."""
        ratios = [self.lead_over(peer) for peer in PEERS if peer in self.entries]
        return min(ratios, default=None)

    def lead_over(self, label: str) -> float:
        return self.entries[label].seconds / self.entries[OURS].seconds


@dataclass(frozen=True)
class Run:
    machine: str
    threads: int
    peaks: dict[str, float]
    """How many of each unit of cost the machine does in a second."""
    versions: dict[str, str]
    results: list[Result]

    def groups(self) -> dict[str, list[Result]]:
        """The results that have a ratio and count towards a mean."""
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            if result.group and result.ratio:
                groups.setdefault(result.group, []).append(result)
        return groups

    def save(self, path: Path) -> None:
        record = asdict(self)
        for result, saved in zip(self.results, record["results"], strict=True):
            saved["ratio"] = result.ratio
        path.write_text(json.dumps(record, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Run":
        record = json.loads(path.read_text())
        for saved in record["results"]:
            del saved["ratio"]
            saved["entries"] = {label: Entry(**each) for label, each in saved["entries"].items()}
        return Run(**record | {"results": [Result(**saved) for saved in record["results"]]})
