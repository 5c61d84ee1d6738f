"""`fusec export`. For an `.fgx` file, it does not import the compiler."""

import time
from dataclasses import replace
from pathlib import Path

import click

from fusec import exporting
from fusec.cli import console, running
from fusec.cli.options import Job
from fusec.runtime.memory import describe_bytes
from fusec.runtime.plan import Plan


def write_library(job: Job, directory: Path, name: str | None) -> None:
    start = time.perf_counter()
    exporting.check_request(directory, name)
    plan = _compiled_plan(job) if job.is_compiled else _new_plan(job)
    library = exporting.export(plan, directory, name)
    for path in library.paths:
        click.echo(f"wrote {path} ({describe_bytes(path.stat().st_size)})")
    click.echo(f"exported {library.name} in {console.duration(time.perf_counter() - start)}")
    if isinstance(library, exporting.Library) and library.shared is None:
        console.note(
            f"found no linker for {exporting.native_code(plan).triple}, so there is no shared "
            f"library; name one in CC, or make it with:\n  {library.link_command}"
        )


def _new_plan(job: Job) -> Plan:
    from fusec.cli.compiling import Compiler
    from fusec.lowering.gpu.families import FAMILIES

    # An export is for other machines, and a device here may allow more than theirs do.
    if job.target in FAMILIES and not (job.arch or job.device or job.tune):
        job = replace(job, arch=FAMILIES[job.target].any_chip)
        console.note(f"compiling for --arch {job.arch}; name another, or a --device that is here")
    return Compiler(job, None, needs_device=False).plan()


def _compiled_plan(job: Job) -> Plan:
    # `fusec run` takes these for one run. A library's callers choose them.
    for option, value in (
        ("--dim", job.dims),
        ("--threads", job.threads),
        ("--device", job.device),
    ):
        if value:
            raise click.UsageError(f"{job.model} is already compiled, so {option} cannot apply")
    return running.load_plan(job)
