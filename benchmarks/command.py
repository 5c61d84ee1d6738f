"""What the table's and the sweep's command lines share."""

import os
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks.contenders import CONTENDERS
from benchmarks.machine import measure_machine
from benchmarks.results import Run
from benchmarks.row import Bytes, Flops

threads_option = click.option(
    "--threads",
    type=click.IntRange(min=1),
    default=len(os.sched_getaffinity(0)),
    help="For every contender; all cores by default.",
)
json_option = click.option(
    "--json",
    "json_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also save the results, which `python -m benchmarks.chart` can draw.",
)


def start_run(threads: int, peers: list[str]) -> Run:
    """A run with the machine measured, and no results yet."""
    machine = measure_machine(threads)
    peaks = {Flops.unit: machine.flops_per_second, Bytes.unit: machine.bytes_per_second}
    distributions = [CONTENDERS[name].distribution for name in ("fusec", *peers)]
    return Run(machine.name, threads, peaks, {name: version(name) for name in distributions}, [])
