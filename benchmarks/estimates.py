"""`python -m benchmarks.estimates [ROW...]` sets the roofline's estimates beside measurements."""

from collections.abc import Sequence

import click

import fusec
from benchmarks import kernels
from benchmarks.gpu import rows as gpu
from benchmarks.rows import WRITTEN_ROWS
from fusec.cli.console import duration
from fusec.profiling.measuring import profile
from fusec.runtime.executable import plan_of
from fusec.runtime.gpu.platforms import PLATFORMS

COLUMNS = (
    *("Estimated time", "Measured", "Ratio"),
    *("Estimated speed-up", "Measured", "Ratio"),
)


@click.command()
@click.argument("names", metavar="[ROW]...", nargs=-1)
@click.option("-t", "--target", type=click.Choice(["cpu", *PLATFORMS]), default="cpu")
def main(names: Sequence[str], target: str) -> None:
    """Profiles each row beside its -O0, as `fusec explain --profile` does."""
    is_gpu = target in PLATFORMS
    rows = gpu.ROWS if is_gpu else WRITTEN_ROWS
    if not rows.keys() >= set(names):
        raise click.UsageError(f"the rows for {target} are: {', '.join(rows)}")
    usual = gpu.KERNELS + gpu.HALF_KERNELS if is_gpu else kernels.KERNELS
    click.echo(f"| Row | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for name in names or [row.name for row in usual if not row.name.endswith("_128m")]:
        row = rows[name]
        source, dims = (row.source(), None) if isinstance(row, gpu.Row) else (row.in_fg(), row.dims)
        options = {"target": target, "dims": dims, "weights": row.weights()}
        fused, unfused = (
            plan_of(fusec.compile(fusec.parse(source), opt_level=level, **options))
            for level in (2, 0)
        )
        whole = profile(fused, row.inputs(), unfused=unfused).whole
        times = whole.estimated_seconds, whole.figures.seconds
        gains = whole.estimated_speedup, whole.speedup
        cells = (
            *map(duration, times),
            *(f"{each:.2f}" for each in (times[0] / times[1], *gains, gains[0] / gains[1])),
        )
        click.echo(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
