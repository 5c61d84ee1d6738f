"""`fusec run` and `fusec bench`. For an `.fgx` file, neither imports the compiler."""

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
import numpy as np

from fusec import request
from fusec.cli import console, tensors
from fusec.cli.options import Job
from fusec.dtypes import Array, DType
from fusec.errors import FusecError
from fusec.runtime import artifact
from fusec.runtime.executable import Executable
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.host import default_threads
from fusec.runtime.plan import NativeCode, Plan, describe_shape

if TYPE_CHECKING:
    from fusec.cli.compiling import Compiler
    from fusec.runtime.executable import AnyDevice

_WARM_UP_SECONDS = 0.1
_BENCH_SECONDS = 1.0
_FEWEST_RUNS = 5


class _Prepared(NamedTuple):
    executable: Executable
    inputs: dict[str, Array]
    compiler: "Compiler | None"
    device: "AnyDevice | None"
    made_up: bool
    """Whether some inputs are random."""


def run(job: Job, input_files: Sequence[str], seed: int, output: Path | None, check: bool) -> None:
    if check and job.is_compiled:
        raise FusecError(f"--check needs the graph, which {job.model} lacks; run the source file")
    executable, inputs, compiler, _, made_up = _prepare(job, input_files, seed, output)
    with noting_made_up(made_up):
        outputs = executable.run(inputs)
    if output:
        tensors.write_outputs(output, outputs)
    headings = ("output", "type", "min", "mean", "max")
    console.table(headings, map(_summary, outputs.items()), numbers=headings[2:])
    if output:
        click.echo(f"wrote {output}")
    if check and compiler:
        from fusec.cli import checking

        click.echo()
        checking.check(*compiler.graph(), inputs, outputs, job.precision)


def bench(job: Job, input_files: Sequence[str], seed: int, runs: int | None) -> None:
    executable, inputs, _, device, made_up = _prepare(job, input_files, seed)
    values = [inputs[argument.name] for argument in executable.inputs]
    if device:
        values = [executable.to_device(value) for value in values]

    def time_calls(at_least: int, seconds: float) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline or len(times) < at_least:
            executable(*values)
            if device:
                executable.synchronize()
            times.append(time.perf_counter() - start)
        return times

    with noting_made_up(made_up):
        time_calls(2, _WARM_UP_SECONDS)
    times = time_calls(runs, 0) if runs else time_calls(_FEWEST_RUNS, _BENCH_SECONDS)
    best, low, median, high, worst = map(console.duration, np.quantile(times, np.linspace(0, 1, 5)))
    threads = console.count(job.threads or default_threads(), "thread")
    where = device.name if device else threads
    click.echo(f"median {median} over {console.count(len(times), 'call')} on {where}")
    click.echo(f"spread {low} to {high} between the quartiles; min {best}, max {worst}")


def _prepare(
    job: Job, input_files: Sequence[str], seed: int, output: Path | None = None
) -> _Prepared:
    given = tensors.read_inputs(input_files)
    if job.is_compiled:
        job.check_output(output)
        compiler = None
    else:
        from fusec.cli.compiling import Compiler

        compiler = Compiler(job, output, needs_device=True)
    plan, inputs, device = plan_and_inputs(job, compiler, given, seed)
    executable = Executable(plan, job.threads, device)
    return _Prepared(executable, inputs, compiler, device, made_up=len(inputs) > len(given))


def plan_and_inputs(
    job: Job, compiler: "Compiler | None", given: Mapping[str, Array], seed: int
) -> "tuple[Plan, dict[str, Array], AnyDevice | None]":
    """Without a compiler, the job's model is an `.fgx` file."""
    if compiler:
        return *compiler.plan_for(given, seed), compiler.device
    plan = load_plan(job)
    device = request.named_device(plan.platform, job.device)
    if not isinstance(plan.code, NativeCode):
        device = device or find_device(plan.platform)
        console.note(f"using {device}")
    return plan, tensors.complete_inputs(plan, given, job.dims, seed), device


@contextmanager
def noting_made_up(made_up: bool) -> Generator[None]:
    """A decoder's mask, say, must be as long as its cache and its tokens together."""
    try:
        yield
    except FusecError:
        if made_up:
            console.note("the inputs were made up; try other sizes with --dim, or give --input")
        raise


def load_plan(job: Job) -> Plan:
    plan = artifact.read(job.model)
    compile_time = {
        "--weights": job.weights,
        "--target": job.target not in (None, plan.platform),
        "--arch": job.arch,
        "-O": job.opt_level is not None,
        "--precision": job.precision,
        "--algorithm": job.algorithm,
        "--flush-denormals": job.flush_denormals,
        "--tune": job.tune,
        "--stats": job.stats,
        "--dump": job.dump,
    }
    if given := [option for option, is_given in compile_time.items() if is_given]:
        raise click.UsageError(f"{job.model} is already compiled, so {given[0]} cannot apply")
    return plan


def _summary(output: tuple[str, Array]) -> tuple[str, ...]:
    name, array = output
    kind = f"{DType.of(array.dtype)}{describe_shape(array.shape)}"
    if not array.size:
        return name, kind
    with np.errstate(all="ignore"):
        figures = array.min(), array.mean(dtype=np.float64), array.max()
    return name, kind, *(f"{float(figure):.6g}" for figure in figures)
