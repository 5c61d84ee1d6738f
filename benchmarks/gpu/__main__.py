"""The command line: `python -m benchmarks.gpu [ROW...]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.gpu import report
from benchmarks.gpu.records import Result, Settings, is_complete
from benchmarks.gpu.rows import ROWS
from benchmarks.gpu.worker import run_rows
from benchmarks.race import Effort

FULL = Effort(rounds=9, seconds_per_round=0.03)
QUICK = Effort(rounds=3, seconds_per_round=0.03)


@click.command(epilog=f"Rows: {', '.join(ROWS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--quick", is_flag=True, help="No torch.compile and fewer rounds, for tuning.")
@click.option("--target", "-t", default="opencl", show_default=True, help="fusec's target.")
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write every figure here, after each row.",
)
def main(names: tuple[str, ...], quick: bool, target: str, json_file: Path | None) -> None:
    """Time fusec beside PyTorch on each ROW, or on all, and print a Markdown table.

    The exit status is 1 if a row or a peer fails. A missed goal is not a failure.
    """
    if json_file:
        json_file.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Result | None] = {}
    table: list[str] = []

    def show(text: str) -> None:
        table.append(text)
        click.echo(text)

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        settings = Settings(target, QUICK if quick else FULL, not quick, Path(scratch))
        for machine, name, result in run_rows(list(names or ROWS), settings):
            if not results:
                show(report.heading(machine, settings))
            results[name] = result
            show(report.row_line(ROWS[name], result, machine, target))
            if json_file:
                json_file.write_text(report.as_json(results, machine, settings))
    click.echo("\n" + report.NOTE.format(effort=settings.effort))
    if failed := [name for name, result in results.items() if not is_complete(result)]:
        # Tracebacks have broken the table up, so it is shown again in one piece.
        click.echo("\n".join(["", *table, "", f"Failed: {', '.join(failed)}"]), err=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
