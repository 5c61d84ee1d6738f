"""What passes between the command line and its worker. Only the worker imports PyTorch."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.gpu.timing import Timing
from benchmarks.race import Effort


@dataclass(frozen=True)
class Settings:
    target: str
    effort: Effort
    compile_peers: bool
    scratch: Path


@dataclass(frozen=True)
class Machine:
    gpu: str
    fusec_platform: str
    versions: dict[str, str]
    bytes_per_second: float
    flops_per_second: dict[str, float]
    """For each type that the chosen rows have."""


@dataclass(frozen=True)
class Result:
    ours: Timing
    peers: dict[str, Timing]
    failed_peers: list[str]
    error: float
    kernels: int
    compile_seconds: float

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=lambda name: self.peers[name].seconds)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest_peer].seconds / self.ours.seconds


def is_complete(result: Result | None) -> bool:
    """A row that failed has no result."""
    return result is not None and not result.failed_peers
