"""The command line: `python -m benchmarks.sweep [PART...]`."""

from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import click

from benchmarks.command import json_option, start_run, threads_option
from benchmarks.contenders import Job
from benchmarks.files import RowFiles
from benchmarks.race import TOLERANCE, Effort, alternate, load, relative_error, server
from benchmarks.report import speed_sections
from benchmarks.results import OURS, Result
from benchmarks.sweep.case import Case
from benchmarks.sweep.cases import CASES

PEER = "onnxruntime"
FULL = Effort(rounds=7, seconds_per_round=0.04)
QUICK = Effort(rounds=3, seconds_per_round=0.03)


def measure(
    case: Case, pipes: Mapping[str, Connection], threads: int, effort: Effort, keep: Path | None
) -> Result:
    with TemporaryDirectory() as scratch:
        files = RowFiles(keep or Path(scratch), case.name)
        case.write(files)
        jobs = {name: Job(name, files, Path(mkdtemp(dir=scratch)), threads) for name in pipes}
        entries = {name: load(pipes[name], job) for name, job in jobs.items()}
        error = entries[OURS].error = relative_error(jobs[OURS].outputs, jobs[PEER].outputs)
        if not error <= TOLERANCE:
            raise click.ClickException(f"fusec differs from {PEER} by {error:.1e} on {case.name}")
        alternate(pipes, entries, effort)
    return Result(case.name, case.shape, case.group, case.cost.count, case.cost.unit, entries)


@click.command(epilog=f"Shapes: {', '.join(case.name for case in CASES)}.")
@click.argument("parts", nargs=-1, metavar="[PART]...")
@click.option("--quick", is_flag=True, help="Fewer and shorter rounds.")
@threads_option
@json_option
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder in which to leave each shape's model and inputs.",
)
def main(
    parts: tuple[str, ...], quick: bool, threads: int, json_path: Path | None, keep: Path | None
) -> None:
    """Time each shape with a PART in its name, or all, and print a Markdown table."""
    for part in parts:
        if not any(part in case.name for case in CASES):
            raise click.UsageError(f"no shape has {part!r} in its name")
    cases = [case for case in CASES if not parts or any(part in case.name for part in parts)]
    effort = QUICK if quick else FULL
    run = start_run(threads, [PEER])
    # One pair of processes takes every shape, which saves their imports.
    with server() as ours, server() as theirs:
        for case in cases:
            click.echo(f"{case.name}...", err=True)
            run.results.append(measure(case, {OURS: ours, PEER: theirs}, threads, effort, keep))
            if json_path:
                run.save(json_path)
    click.echo("\n\n".join(speed_sections(run, effort, reference="ONNX Runtime")))


if __name__ == "__main__":
    main()
