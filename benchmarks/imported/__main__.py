"""The command line: `python -m benchmarks.imported [MODEL...]`."""

import json
import subprocess
import sys
from pathlib import Path

import click
import onnx
from platformdirs import user_cache_path

from benchmarks.imported import growth
from benchmarks.imported.models import MODELS
from benchmarks.report import table

COPIES = {"growth_x1": 1, "growth_x10": 10}


def _cells(name: str, folder: Path) -> dict[str, str]:
    click.echo(f"{name}...", err=True)
    if name in COPIES:
        path, flags = growth.decoder(COPIES[name], folder), []
    else:
        path, flags = MODELS[name].make(folder / f"{name}.onnx"), ["--run"]
    command = [sys.executable, "-m", "benchmarks.imported.worker", path, *flags]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    calls = result.get("calls")
    return {
        "Model": name,
        "Nodes": f"{len(onnx.load(path, load_external_data=False).graph.node):,}",
        "Kernels": f"{result['kernels']:,}",
        "Cold compile": f"{result['seconds']:.1f} s",
        "Its peak memory": f"{result['peak_bytes'] >> 20:,} MiB",
        "Error": f"{result['error']:.1e}" if flags else "",
        "First call, second": "{:.1f} ms, {:.1f} ms".format(*(1e3 * x for x in calls))
        if calls
        else "",
    }


@click.command(epilog=f"Models: {', '.join([*MODELS, *COPIES])}.")
@click.argument("names", nargs=-1, type=click.Choice([*MODELS, *COPIES]), metavar="[MODEL]...")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=user_cache_path("fusec-benchmarks") / "imported",
    show_default=True,
    help="Where exported models are kept.",
)
def main(names: tuple[str, ...], cache: Path) -> None:
    """Compile each MODEL, or all, check it against ONNX Runtime, and print a Markdown table."""
    click.echo(table([_cells(name, cache) for name in names or (*MODELS, *COPIES)]))


if __name__ == "__main__":
    main()
