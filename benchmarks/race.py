"""Races jobs: compile, check every contender, then time them in alternating rounds."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import click
import numpy as np

from benchmarks import worker
from benchmarks.contenders import Job
from benchmarks.results import Entry

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds_per_round: float


def race(jobs: Mapping[str, Job], effort: Effort, tolerance: float) -> dict[str, Entry]:
    """Each job gets a fresh process, so its start and its memory are its own."""
    pipes: dict[str, Connection] = {}
    entries: dict[str, Entry] = {}
    with ExitStack() as workers:
        for label, job in jobs.items():
            compiled = compile_cold(job) if job.contender == "fusec" else (None, None)
            pipes[label] = workers.enter_context(server())
            entry = entries[label] = load(pipes[label], job)
            entry.kernels, entry.compile_seconds = compiled
            entry.error = relative_error(job.outputs, job.files.expected)
            if not entry.error <= tolerance:
                raise click.ClickException(
                    f"{label} is wrong by {entry.error:.1e} on {job.files.row}"
                )
        alternate(pipes, entries, effort)
    return entries


def compile_cold(job: Job) -> tuple[int, float]:
    """The number of kernels, and the time from the launch of the interpreter."""
    started = time.perf_counter()
    with spawn(worker.compile_cold, job) as pipe:
        return pipe.recv(), time.perf_counter() - started


def load(pipe: Connection, job: Job) -> Entry:
    """Have a server load the job, and leave its outputs."""
    started = time.perf_counter()
    pipe.send(job)
    pipe.recv()
    entry = Entry(start_seconds=time.perf_counter() - started)
    pipe.recv()
    return entry


def alternate(
    pipes: Mapping[str, Connection], entries: Mapping[str, Entry], effort: Effort
) -> None:
    """Time the loaded jobs in turns, and end them."""
    for _ in range(effort.rounds):
        for label, pipe in pipes.items():
            pipe.send(effort.seconds_per_round)
            entries[label].round_medians.append(pipe.recv())
    for label, pipe in pipes.items():
        pipe.send(None)
        entries[label].peak_bytes = pipe.recv()


@contextmanager
def server() -> Iterator[Connection]:
    """A process that takes one job after another."""
    with spawn(worker.serve) as pipe:
        yield pipe
        pipe.send(None)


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
