"""Measures one row: compile, check every contender, then time them in alternating rounds."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks import worker
from benchmarks.contenders import CONTENDERS, PEERS, Job
from benchmarks.files import RowFiles
from benchmarks.row import Row

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds_per_round: float


def spread_of(rounds: list[float]) -> float:
    """Half the interquartile range of the rounds, as a share of their median."""
    low, median, high = statistics.quantiles(rounds, method="inclusive")
    return (high - low) / 2 / median


@dataclass
class Entry:
    """One contender's figures on one row."""

    start_seconds: float
    error: float
    round_medians: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def seconds(self) -> float:
        return statistics.median(self.round_medians)

    @property
    def spread(self) -> float:
        return spread_of(self.round_medians)


@dataclass(frozen=True)
class Result:
    row: Row
    kernels: int
    compile_seconds: float
    entries: dict[str, Entry]

    @property
    def ratio(self) -> float:
        return min(self.entries[peer].seconds for peer in PEERS) / self.entries["fusec"].seconds


def race(row: Row, files: RowFiles, threads: int, effort: Effort) -> Result:
    with TemporaryDirectory() as scratch, ExitStack() as workers:
        job = Job(files, Path(scratch), threads)
        started = time.perf_counter()
        with spawn(worker.compile_cold, job) as pipe:
            kernels = pipe.recv()
            compile_seconds = time.perf_counter() - started

        pipes: dict[str, Connection] = {}
        entries: dict[str, Entry] = {}
        for name in CONTENDERS:
            started = time.perf_counter()
            pipes[name] = workers.enter_context(spawn(worker.serve, job, name))
            pipes[name].recv()
            start_seconds = time.perf_counter() - started
            pipes[name].recv()
            error = relative_error(job.outputs, files.expected)
            if not error <= TOLERANCE:
                raise click.ClickException(
                    f"{name} differs from PyTorch by {error:.1e} on {row.name}"
                )
            entries[name] = Entry(start_seconds, error)

        for _ in range(effort.rounds):
            for name, pipe in pipes.items():
                pipe.send(effort.seconds_per_round)
                entries[name].round_medians.append(pipe.recv())
        for name, pipe in pipes.items():
            pipe.send(None)
            entries[name].peak_bytes = pipe.recv()
    return Result(row, kernels, compile_seconds, entries)


@contextmanager
def spawn(task: Callable[..., None], *arguments: object) -> Iterator[Connection]:
    """Run `task` in a fresh interpreter. The block's end waits for it, and an error ends it."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=task, args=(theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield ours
        process.join()
    except EOFError:
        # One of several workers died: name this one only if it is the one.
        process.join(timeout=1)
        if process.exitcode is None:
            raise
        raise click.ClickException(f"a worker ended with status {process.exitcode}") from None
    finally:
        process.kill()


def relative_error(actual: Path, expected: Path) -> float:
    """The worst difference in any output, as a share of that output's largest value."""
    pairs = zip(np.load(actual).values(), np.load(expected).values(), strict=True)
    errors = [
        np.abs(got - want).max() / np.abs(want).max() if got.shape == want.shape else np.inf
        for got, want in pairs
    ]
    return float(np.max(errors))
