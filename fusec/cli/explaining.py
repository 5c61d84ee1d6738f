"""`fusec explain`: what the compiler made of a model, and with `--profile` where its time goes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fusec.cli import compiling, listing, profiles, running, tensors
from fusec.cli.options import Job
from fusec.cli.progress import Progress
from fusec.errors import FusecError
from fusec.explaining.sized import Sized
from fusec.profiling.figures import Profile
from fusec.profiling.measuring import check_target, profile
from fusec.runtime.files import replacing
from fusec.runtime.gpu.device import Device
from fusec.runtime.plan import Plan

if TYPE_CHECKING:
    from fusec.report.recording import Recording


@dataclass(frozen=True)
class Profiling:
    input_files: Sequence[str]
    seed: int
    runs: int | None
    group: bool


def explain(job: Job, profiling: Profiling | None, as_json: bool, page: Path | None) -> None:
    if profiling:
        check_target(job.target or "cpu")
    recording = _recording(job) if page else None
    compiler = None
    if not job.is_compiled:
        lists_passes = as_json or not (profiling or page)
        compiler = compiling.Compiler(
            replace(job, stats=job.stats and not lists_passes),
            page,
            needs_device=bool(profiling),
            needs_passes=lists_passes or bool(page),
            observe=recording and recording.observe,
        )
    if profiling:
        plan, measured = _profiled(job, compiler, profiling)
    else:
        plan, measured = compiler.plan() if compiler else running.load_plan(job), None
    dims = measured.dims if measured else job.dims if job.is_compiled else {}
    passes = compiler.passes if compiler else []

    if page and compiler and recording:
        _write_page(page, plan, recording, compiler, measured)
    if as_json:
        described: dict[str, Any] = {
            "kernels": [asdict(kernel) for kernel in Sized(plan, dims).kernels],
            "passes": [asdict(each) for each in passes],
        }
        described = profiles.added_to(described, measured) if measured else described
        click.echo(json.dumps(described, indent=2))
    elif page:
        click.echo(f"wrote {page}")
    elif profiling and measured:
        profiles.show(measured, profiling.group)
    else:
        listing.show_details(plan, dims, passes)


def _recording(job: Job) -> "Recording":
    if job.is_compiled:
        raise FusecError(f"--html needs the graph and its passes, which {job.model} lacks")

    from fusec.report.recording import Recording

    return Recording()


def _write_page(
    page: Path,
    plan: Plan,
    recording: "Recording",
    compiler: compiling.Compiler,
    measured: Profile | None,
) -> None:
    from fusec.report.contents import describe
    from fusec.report.page import rendered

    with Progress(page.name) as progress, replacing(page) as file:
        progress.activity = "writing"
        contents = describe(plan, recording, compiler.source, compiler.options, measured)
        file.write(rendered(contents).encode())


def _profiled(
    job: Job, compiler: compiling.Compiler | None, profiling: Profiling
) -> tuple[Plan, Profile]:
    given = tensors.read_inputs(profiling.input_files)
    plan, inputs, device = running.plan_and_inputs(job, compiler, given, profiling.seed)
    unfused = compiler and compiler.unfused_plan()
    with running.noting_made_up(len(inputs) > len(given)):
        return plan, profile(
            plan,
            inputs,
            unfused=unfused,
            device=device if isinstance(device, Device) else None,
            threads=job.threads,
            runs=profiling.runs,
        )
