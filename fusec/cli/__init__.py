"""The `fusec` command. Each command imports its work when it runs, so that help is instant."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from fusec.cli.exits import Commands
from fusec.cli.options import PATH, Job, Level, input_options, model_options, runs_option

__all__ = ["main"]


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fusec", message="fusec %(version)s")
def main() -> None:
    """Compile tensor graphs into fused native kernels, and run them."""


@main.command("compile")
@click.option("-o", "--output", type=PATH, help="Where to write. [default: MODEL.fgx]")
@click.option(
    "--emit",
    type=click.Choice(["graph", "fused", "kernel", "source", "asm"]),
    help="Print this level instead of writing an .fgx file.",
)
@model_options
def compile_command(output: Path | None, emit: Level | None, **options: Any) -> None:
    """Compile MODEL, an .fg or .onnx file, to an .fgx file."""
    from fusec.cli import compiling

    if emit:
        compiling.emit_level(Job(**options), emit, output)
    else:
        compiling.write_artifact(Job(**options), output)


@main.command("run")
@input_options
@click.option("-o", "--output", type=PATH, help="Save the outputs: .npz, or .npy for only one.")
@click.option("--check", is_flag=True, help="Compare with the NumPy reference.")
@model_options
def run_command(
    inputs: tuple[str, ...], seed: int, output: Path | None, check: bool, **options: Any
) -> None:
    """Run MODEL, an .fg, .onnx or .fgx file, once."""
    from fusec.cli import running

    running.run(Job(**options), inputs, seed, output, check)


@main.command("bench")
@input_options
@runs_option
@model_options
def bench_command(inputs: tuple[str, ...], seed: int, runs: int | None, **options: Any) -> None:
    """Time calls of MODEL, an .fg, .onnx or .fgx file."""
    from fusec.cli import running

    running.bench(Job(**options), inputs, seed, runs)


@main.command("explain")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@click.option("--html", type=PATH, metavar="FILE", help="Write one page that shows every level.")
@click.option("--profile", is_flag=True, help="Time each kernel, and its operations at -O0.")
@click.option(
    "--group", is_flag=True, help="Sum a profile's launches by function, the slowest first."
)
@input_options
@runs_option
@model_options
def explain_command(
    as_json: bool,
    html: Path | None,
    profile: bool,
    group: bool,
    inputs: tuple[str, ...],
    seed: int,
    runs: int | None,
    **options: Any,
) -> None:
    """Show what the compiler makes of MODEL, an .fg, .onnx or .fgx file, and why."""
    from fusec.cli import explaining

    has_seed = click.get_current_context().get_parameter_source("seed") != ParameterSource.DEFAULT
    for_profiles = {"--group": group, "--input": inputs, "--seed": has_seed, "--runs": runs}
    given = [option for option, is_given in for_profiles.items() if is_given]
    if given and not profile:
        raise click.UsageError(f"{given[0]} applies only with --profile")
    profiling = explaining.Profiling(inputs, seed, runs, group) if profile else None
    explaining.explain(Job(**options), profiling, as_json, html)


@main.command("export")
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="Where to write.")
@click.option(
    "--name", metavar="NAME", help="Names the files and the C functions. [default: the graph's]"
)
@model_options
def export_command(output: Path, name: str | None, **options: Any) -> None:
    """Write MODEL, an .fg, .onnx or .fgx file, as a C library, or as a GPU's kernels."""
    from fusec.cli import exporting

    exporting.write_library(Job(**options), output, name)


@main.command("cache")
@click.option("--clear", is_flag=True, help="Delete every entry.")
def cache_command(clear: bool) -> None:
    """Show what the cache holds, or clear it."""
    from fusec.cli import cache

    if clear:
        cache.clear()
    else:
        cache.show()


@main.command("targets")
def targets_command() -> None:
    """List what can be compiled for, and what can run here."""
    from fusec.cli import machine

    machine.show_targets()
