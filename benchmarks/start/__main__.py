"""The command line: `python -m benchmarks.start`."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import click
import numpy as np
from platformdirs import user_cache_path

from benchmarks.imported.models import MODELS
from benchmarks.report import table
from fusec.runtime.host import default_threads

MODEL = "resnet50"
STEPS = "Import", "Open", "First call", "Second call"
NOTE = """\
ResNet-50, one 224 x 224 image, {threads} threads. Each run is a fresh process, with the files in
the page cache and Python's bytecode compiled. The total runs from just before the first import to
the first result. Times are medians. The error is the largest difference from ONNX Runtime, as a
share of the largest output."""


@dataclass
class Way:
    name: str
    engine: str
    """`load` or `compile` of fusec, or `onnxruntime`."""
    model: Path
    is_cold: bool = False
    goal: float | None = None
    runs: list[dict] = field(default_factory=list)


def _environment(scratch: Path, is_cold: bool = False) -> dict[str, str]:
    """An installed package has its bytecode, which a checkout may be told not to keep."""
    dropped = "FUSEC_CACHE", "PYTHONDONTWRITEBYTECODE"
    return {name: x for name, x in os.environ.items() if not name.startswith(dropped)} | {
        "FUSEC_CACHE_DIR": mkdtemp(dir=scratch) if is_cold else str(scratch / "cache"),
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
    }


def _run(way: Way, scratch: Path) -> dict:
    result = scratch / "result.npy"
    arguments = way.engine, way.model, scratch / "image.npy", result
    process = subprocess.run(
        [sys.executable, "-m", "benchmarks.start.worker", *arguments],
        env=_environment(scratch, way.is_cold),
        stdout=subprocess.PIPE,
        check=True,
    )
    run = json.loads(process.stdout)
    if run["compiled"] != way.is_cold:
        raise click.ClickException(f"{way.name}: the cache was not as this row needs it")
    return run | {"result": np.load(result)}


def _cells(way: Way, expected: np.ndarray) -> dict[str, str]:
    error = np.max([np.abs(run["result"] - expected) for run in way.runs]) / np.abs(expected).max()
    if not error <= MODELS[MODEL].tolerance:
        raise click.ClickException(f"{way.name}: the result is off by {error:.1e}")
    totals = [sum(run["steps"][:-1]) for run in way.runs]
    steps = np.median([run["steps"] for run in way.runs], axis=0)
    return {
        "From": way.name,
        "Total": f"{median(totals):.2f} s",
        "Fastest, slowest": f"{min(totals):.2f} s, {max(totals):.2f} s",
        "Goal": f"{way.goal} s" if way.goal else "",
        **{name: f"{1e3 * seconds:,.0f} ms" for name, seconds in zip(STEPS, steps, strict=True)},
        "Peak memory": f"{max(run['peak_bytes'] for run in way.runs) >> 20} MiB",
        "Error": f"{error:.1e}",
        "Runs": str(len(totals)),
    }


@click.command()
@click.option("--runs", type=click.IntRange(min=1), default=11, show_default=True)
@click.option("--cold-runs", type=click.IntRange(min=0), default=3, show_default=True)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=user_cache_path("fusec-benchmarks") / "imported",
    show_default=True,
    help="Where the exported model is kept.",
)
def main(runs: int, cold_runs: int, cache: Path) -> None:
    """Time ResNet-50 from the first import to its first result, and print a Markdown table."""
    model = MODELS[MODEL].make(cache / f"{MODEL}.onnx")
    with TemporaryDirectory() as folder:
        scratch, artifact = Path(folder), Path(folder, "model.fgx")
        image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
        np.save(scratch / "image.npy", image)
        command = [sys.executable, "-m", "fusec", "compile", model, "-o", artifact]
        subprocess.run(command, env=_environment(scratch), stdout=subprocess.DEVNULL, check=True)
        ways = [
            Way(".fgx", "load", artifact, goal=0.5),
            Way(".onnx, warm cache", "compile", model, goal=1.5),
            Way(".onnx, empty cache", "compile", model, is_cold=True),
            peer := Way("ONNX Runtime", "onnxruntime", model),
        ]
        for way in ways:
            if not way.is_cold:
                _run(way, scratch)  # writes the bytecode
        for turn in range(max(runs, cold_runs)):
            for way in ways:
                if turn < (cold_runs if way.is_cold else runs):
                    way.runs.append(_run(way, scratch))
    click.echo(table([_cells(way, peer.runs[0]["result"]) for way in ways if way.runs]))
    click.echo("\n" + NOTE.format(threads=default_threads()))


if __name__ == "__main__":
    main()
