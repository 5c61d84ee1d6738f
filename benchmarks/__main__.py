"""The command line: `python -m benchmarks [ROW...]`."""

import os
from pathlib import Path

import click
from platformdirs import user_cache_path

from benchmarks.machine import measure_machine
from benchmarks.prepare import prepare
from benchmarks.race import Effort, race
from benchmarks.report import report
from benchmarks.rows import ROWS

FULL = Effort(rounds=15, seconds_per_round=0.3)
QUICK = Effort(rounds=5, seconds_per_round=0.08)


@click.command(epilog=f"Rows: {', '.join(ROWS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--quick", is_flag=True, help="Fewer and shorter rounds, for tuning.")
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    default=len(os.sched_getaffinity(0)),
    help="For every contender; all cores by default.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=user_cache_path("fusec-benchmarks"),
    show_default=True,
    help="Where each row's model files, inputs and expected outputs are kept.",
)
def main(names: tuple[str, ...], quick: bool, threads: int, cache: Path) -> None:
    """Time fusec beside its peers on each ROW, or on all, and print Markdown tables."""
    effort = QUICK if quick else FULL
    machine = measure_machine(threads)
    results = []
    for name in names or ROWS:
        click.echo(f"{name}...", err=True)
        results.append(race(ROWS[name], prepare(ROWS[name], cache), threads, effort))
    click.echo(report(results, machine, effort))


if __name__ == "__main__":
    main()
