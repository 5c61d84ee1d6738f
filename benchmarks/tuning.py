"""What tuning gains: `python -m benchmarks.tuning [ROW...]` times rows tuned against untuned."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median, quantiles

import click
import numpy as np

import fusec
from benchmarks.gpu.row import Row as GpuRow
from benchmarks.gpu.rows import ROWS as GPU_ROWS
from benchmarks.row import WrittenRow
from benchmarks.rows import WRITTEN_ROWS
from fusec.comparing import compare
from fusec.options import Tuning
from fusec.runtime.gpu.platforms import PLATFORMS
from fusec.targets import TARGETS

ROUND_SECONDS = 0.1
TOLERANCE = 1e-4


def one_round(executable: fusec.Executable, inputs: Sequence[object]) -> tuple[float, float]:
    """The median call and the quickest."""
    times: list[float] = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < deadline or len(times) < 3:
        executable(*inputs)
        executable.synchronize()
        times.append(time.perf_counter() - start)
    return median(times), min(times)


def race(
    row: WrittenRow | GpuRow, build: Callable[..., fusec.Executable], seconds: float, rounds: int
) -> str:
    inputs, weights = row.inputs(), row.weights()
    source = row.source() if isinstance(row, GpuRow) else row.in_fg()
    build = partial(build, fusec.parse(source), weights=weights)
    untuned = build()
    sizes = {
        name: size
        for spec in untuned.inputs
        for name, size in zip(spec.shape, inputs[spec.name].shape, strict=True)
        if isinstance(name, str)
    }
    start = time.perf_counter()
    tuned = build(tune=Tuning(seconds, sizes, verbose=True))
    took = time.perf_counter() - start

    expected, actual = untuned.run(inputs), tuned.run(inputs)
    if not all(compare(actual[name], expected[name], TOLERANCE).matches for name in expected):
        raise click.ClickException(f"tuning changed the result of {row.name}")
    on_device = [untuned.to_device(each) for each in inputs.values()]
    times = np.array(
        [[one_round(each, on_device) for each in (untuned, tuned)] for _ in range(rounds)]
    )
    medians, quickest = times[..., 0], times[..., 1].min(axis=0)
    before, after = np.median(medians, axis=0) * 1e3
    low, middle, high = quantiles(medians[:, 0] / medians[:, 1], n=4)
    return (
        f"| {row.name} | {row.shape} | {before:.3f} | {after:.3f} | {middle:.2f} "
        f"| {low:.2f} to {high:.2f} | {quickest[0] / quickest[1]:.2f} | {took:.0f} |"
    )


@click.command()
@click.argument("names", nargs=-1, metavar="[ROW]...")
@click.option("-t", "--target", type=click.Choice(list(TARGETS)), default="cpu")
@click.option("--threads", type=click.IntRange(min=1))
@click.option("--seconds", type=click.FloatRange(min=0), default=60, help="The budget for a row.")
@click.option("--rounds", type=click.IntRange(min=2), default=21)
@click.option("--cached", is_flag=True, help="Use the cache, and not an empty one.")
def main(
    names: Sequence[str],
    target: str,
    threads: int | None,
    seconds: float,
    rounds: int,
    cached: bool,
) -> None:
    """Tunes each row for its own sizes, and times it against the untuned one, in turns."""
    rows = GPU_ROWS if target in PLATFORMS else WRITTEN_ROWS
    if not rows.keys() >= set(names):
        raise click.UsageError(f"the rows for {target} are: {', '.join(rows)}")
    build = partial(fusec.compile, target=target, threads=threads)
    with tempfile.TemporaryDirectory() as folder:
        if not cached:
            os.environ["FUSEC_CACHE_DIR"] = folder
        lines = [race(rows[name], build, seconds, rounds) for name in names or rows]
    click.echo(
        "| Row | Shape | Untuned, ms | Tuned, ms | Speedup | Quartiles | Best calls | Took, s |"
    )
    click.echo("|---|---|--:|--:|--:|--:|--:|--:|")
    click.echo("\n".join(lines))


if __name__ == "__main__":
    main()
