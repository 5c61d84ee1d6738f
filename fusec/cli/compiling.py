"""`fusec compile`, and the compilation that other commands start with."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click
from xdsl.dialects.builtin import ModuleOp

from fusec import pipeline, request
from fusec.cli import console, tensors
from fusec.cli.options import Job, Level
from fusec.compiler import fg
from fusec.dialects.passes import Statistics
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import artifact
from fusec.runtime.files import replacing
from fusec.runtime.gpu.device import Device, Unavailable
from fusec.runtime.memory import describe_bytes
from fusec.runtime.plan import FusedKernel, Plan
from fusec.runtime.sizes import SizeError, Sizes, sizes_for

_ANY_GPU = "portable"


class Compiler:
    """Compiles a job's model, and serves `--stats` and `--dump` on the way."""

    def __init__(self, job: Job, output: Path | None, *, needs_device: bool) -> None:
        if job.is_compiled:
            raise FusecError(f"{job.model} is already compiled; use `fusec run` or `fusec bench`")
        self._options = request.options(
            target=job.target or "cpu",
            arch=job.arch,
            device=job.device,
            dims=job.dims,
            weights=job.weights,
            opt_level=2 if job.opt_level is None else job.opt_level,
            precision=job.precision,
            threads=job.threads,
            tune=job.tuning,
        )
        self._source = request.read_source(job.model)
        job.check_output(output, self._source.named_files())
        self._job = job
        self._passes: list[Statistics] = []
        if self._options.is_gpu and (needs_device or job.arch is None):
            self._choose_device(needs_device)

    def _choose_device(self, is_needed: bool) -> None:
        try:
            self._options = self._options.on_device()
        except Unavailable as error:
            if is_needed:
                raise
            console.note(f"compiling for --arch {_ANY_GPU}, because {error}")
            self._options = replace(self._options, arch=_ANY_GPU)
        else:
            console.note(f"using {self.device}")

    @property
    def device(self) -> Device | None:
        return self._options.device

    def graph(self) -> tuple[ModuleOp, dict[str, Array]]:
        """The model and its weights, before any pass."""
        return pipeline.build(self._source, self._options)

    def plan(self) -> Plan:
        plan = pipeline.compile_plan(self._source, self._options, self._observe)
        self._show_statistics(err=False)
        return plan

    def plan_for(self, given: Mapping[str, Array], seed: int) -> tuple[Plan, dict[str, Array]]:
        """A plan, and inputs that it takes: those given, and random ones for the rest."""
        if isinstance(self._source, fg.Source):
            plan = self.plan()
            return plan, tensors.complete_inputs(plan, given, {}, seed)

        from fusec.compiler.onnx import Model, Undecided
        from fusec.variants import Variants

        variants = Variants(self._source, self._options)
        names = [argument.name for argument in variants.inputs]
        if set(given) != set(names):
            try:
                plan = self.plan()
                return plan, tensors.complete_inputs(plan, given, {}, seed)
            except (SizeError, Undecided) as error:
                needed = error.values if isinstance(error, Undecided) else frozenset[str]()
                if missing := sorted(needed - given.keys()):
                    raise FusecError(
                        f"a shape depends on '{missing[0]}'; give it with --input"
                    ) from None
                given = tensors.complete_declared(variants.inputs, given, seed)
        values = [given[name] for name in names]

        def attempt(_: object, model: Model) -> Plan:
            self._source, self._passes = model, []
            plan = pipeline.compile_plan(model, self._options, self._observe)
            sizes_for(plan, [each.shape for each in values])
            return plan

        plan = variants.search(values, attempt)
        self._show_statistics(err=False)
        return plan, dict(given)

    def text(self, level: Level) -> str:
        text = pipeline.emit(self._source, self._options, level, self._observe)
        self._show_statistics(err=True)  # standard output is for the text alone
        return text if text.endswith("\n") else text + "\n"

    def _observe(self, statistics: Statistics, module: ModuleOp) -> None:
        self._passes.append(statistics)
        if directory := self._job.dump:
            directory.mkdir(parents=True, exist_ok=True)
            path = directory / f"{len(self._passes):02}-{statistics.name}.mlir"
            _write_text(path, pipeline.module_text(module, locations=True))

    def _show_statistics(self, *, err: bool) -> None:
        if not self._job.stats:
            return
        headings = ("pass", "fused", "modified", "removed", "time")
        rows = (
            (s.name, s.nodes_fused, s.nodes_modified, s.nodes_removed, console.duration(s.seconds))
            for s in self._passes
        )
        console.table(headings, rows, numbers=headings[1:], err=err)
        click.echo(err=err)


def emit_level(job: Job, level: Level, output: Path | None) -> None:
    text = Compiler(job, output, needs_device=level == "asm").text(level)
    if output:
        _write_text(output, text)
    else:
        click.echo(text, nl=False)


def write_artifact(job: Job, output: Path | None) -> None:
    start = time.perf_counter()
    plan = Compiler(job, output, needs_device=False).plan()
    output = output or job.model.with_suffix(".fgx")
    artifact.write(plan, output)
    _show_plan(plan)
    click.echo(f"wrote {output} in {console.duration(time.perf_counter() - start)}")


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def _show_plan(plan: Plan) -> None:
    rows = (
        (k.id, k.name, k.pattern, describe_bytes(k.memory_savings), _operations(k))
        for k in plan.kernels
    )
    console.table(("id", "kernel", "pattern", "saves", "operations"), rows, numbers=("id", "saves"))
    if plan.dims:
        click.echo("(savings at typical sizes of the named dimensions)")
    operations = console.count(sum(len(k.operations) for k in plan.kernels), "operation")
    fusions = console.count(sum(len(k.operations) > 1 for k in plan.kernels), "fusion")
    kernels = console.count(len(plan.kernels), "kernel")
    click.echo(f"\n{plan.name}: {operations} in {kernels} ({fusions}) for {plan.platform}")
    weights = describe_bytes(sum(weight.nbytes for weight in plan.weights))
    click.echo(f"memory: {weights} of weights, {_arena(plan)}")


def _operations(kernel: FusedKernel) -> str:
    counts = Counter(operation.name for operation in kernel.operations)
    return ", ".join(name if times == 1 else f"{name} x{times}" for name, times in counts.items())


def _arena(plan: Plan) -> str:
    try:
        sizes = Sizes.example(plan, {})
    except FusecError:
        return "and an arena that is sized by each call"
    at = f" at {sizes.bindings}" if plan.dims else ""
    return f"{describe_bytes(sizes[plan.arena_bytes])} of arena{at}"
