"""Measures one row: decides who races on it, and with which files."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.contenders import Job
from benchmarks.onnx_models import OnnxModel
from benchmarks.prepare import prepare
from benchmarks.race import TOLERANCE, Effort, race
from benchmarks.results import ONE_THREAD, OURS, UNQUANTISED, Result
from benchmarks.row import WrittenRow
from benchmarks.rows import GROUP_OF

# A last bit of difference before a rounding to 8 bits is a whole step after it.
QUANTISED_TOLERANCE = 5e-2


@dataclass(frozen=True)
class Settings:
    peers: list[str]
    threads: int
    scaling: bool
    effort: Effort
    cache: Path


def measure(row: WrittenRow | OnnxModel, settings: Settings) -> Result:
    unquantised, dims = (row.unquantised, {}) if isinstance(row, OnnxModel) else (None, row.dims)
    files = prepare(row, settings.cache)
    with TemporaryDirectory() as scratch:

        def job(contender: str, files=files, threads: int = settings.threads) -> Job:
            return Job(contender, files, Path(mkdtemp(dir=scratch)), threads, dims)

        jobs = {OURS: job("fusec")}
        if settings.scaling:
            jobs[ONE_THREAD] = job("fusec", threads=1)
        if unquantised:
            jobs[UNQUANTISED] = job("fusec", prepare(unquantised, settings.cache))
        for peer in settings.peers:
            if peer == "onnxruntime" or not unquantised:
                jobs[peer] = job(peer)
        entries = race(jobs, settings.effort, QUANTISED_TOLERANCE if unquantised else TOLERANCE)
    group = GROUP_OF.get(row.name)
    return Result(row.name, row.shape, group, row.cost.count, row.cost.unit, entries)
