"""The command line: `python -m benchmarks [ROW...]`."""

from importlib.util import find_spec
from pathlib import Path

import click
from platformdirs import user_cache_path

from benchmarks.command import json_option, start_run, threads_option
from benchmarks.contenders import PEERS
from benchmarks.measure import Settings, measure
from benchmarks.race import Effort
from benchmarks.report import report
from benchmarks.rows import ALL_ROWS

FULL = Effort(rounds=15, seconds_per_round=0.3)
QUICK = Effort(rounds=5, seconds_per_round=0.08)


def choose_peers(names: str | None, quick: bool) -> list[str]:
    installed = [name for name, peer in PEERS.items() if find_spec(peer.distribution)]
    if names is None:
        for name in PEERS.keys() - installed:
            click.echo(f"{name} is not installed, so it is left out", err=True)
        return [name for name in installed if not (quick and name == "torch.compile")]
    chosen = {"all": list(PEERS), "none": []}.get(names, names.split(","))
    for name in chosen:
        if name not in installed:
            problem = "is not installed" if name in PEERS else f"is not one of {', '.join(PEERS)}"
            raise click.BadParameter(f"{name!r} {problem}", param_hint="--peers")
    return chosen


@click.command(epilog=f"Rows: {', '.join(ALL_ROWS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(ALL_ROWS)), metavar="[ROW]...")
@click.option(
    "--quick", is_flag=True, help="Fewer and shorter rounds, and by default no torch.compile."
)
@click.option("--peers", metavar="A,B", help=f"Some of {', '.join(PEERS)}; or all, or none.")
@click.option("--scaling", is_flag=True, help="Also time fusec on one thread.")
@threads_option
@json_option
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=user_cache_path("fusec-benchmarks"),
    show_default=True,
    help="Where each row's model files, inputs and expected outputs are kept.",
)
def main(
    names: tuple[str, ...],
    quick: bool,
    peers: str | None,
    scaling: bool,
    threads: int,
    json_path: Path | None,
    cache: Path,
) -> None:
    """Time fusec beside its peers on each ROW, or on all, and print Markdown tables."""
    effort = QUICK if quick else FULL
    settings = Settings(choose_peers(peers, quick), threads, scaling, effort, cache.resolve())
    run = start_run(threads, settings.peers)
    for name in names or ALL_ROWS:
        click.echo(f"{name}...", err=True)
        run.results.append(measure(ALL_ROWS[name], settings))
        if json_path:
            run.save(json_path)  # After each row, so that a failure loses no other.
    click.echo(report(run, effort))


if __name__ == "__main__":
    main()
