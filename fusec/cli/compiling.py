"""`fusec compile`, and the compilation that other commands start with."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fusec import caching, request
from fusec.cli import console, tensors
from fusec.cli.options import Job, Level
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.lowering.gpu.families import FAMILIES
from fusec.runtime import artifact
from fusec.runtime.files import replacing
from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.memory import describe_bytes
from fusec.runtime.plan import FusedKernel, Plan, StableHloCode
from fusec.runtime.sizes import SizeError, Sizes, sizes_for
from fusec.variants import Fixed, Need, Variants, decided

if TYPE_CHECKING:  # A plan from the cache needs no xDSL.
    from xdsl.dialects.builtin import ModuleOp

    from fusec.dialects.passes import Statistics
    from fusec.runtime.executable import AnyDevice


class Compiler:
    """Compiles a job's model, and serves `--stats` and `--dump` on the way."""

    def __init__(
        self, job: Job, output: Path | None, *, needs_device: bool, needs_passes: bool = False
    ) -> None:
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
            flush_denormals=job.flush_denormals,
            algorithm=job.algorithm,
        )
        cached = not (needs_passes or job.stats or job.dump) and caching.is_on(report=console.note)
        self._subject = caching.Subject.of(job.model, cached=cached)
        job.check_output(output, self._subject.files.paths)
        self._job = job
        self._fixed: Fixed | None = None
        self._was_cached = False
        self.passes: list[Statistics] = []
        is_sized_for_device = self._options.is_gpu and job.arch is None
        if is_sized_for_device or (needs_device and self._options.has_devices):
            self._choose_device(needs_device)

    def _choose_device(self, is_needed: bool) -> None:
        try:
            self._options = self._options.on_device()
        except Unavailable as error:
            if is_needed:
                raise
            arch = FAMILIES[self._options.target].any_chip
            console.note(f"compiling for --arch {arch}, because {error}")
            self._options = replace(self._options, arch=arch)
        else:
            console.note(f"using {self.device}")

    @property
    def device(self) -> "AnyDevice | None":
        return self._options.device

    def graph(self) -> "tuple[ModuleOp, dict[str, Array]]":
        """The model and its weights, before any pass."""
        from fusec import pipeline

        return pipeline.build(self._subject.parsed(self._fixed), self._options)

    def plan(self) -> Plan:
        return self._announced(decided(self._compile(self._fixed)))

    def plan_for(self, given: Mapping[str, Array], seed: int) -> tuple[Plan, dict[str, Array]]:
        """A plan, and inputs that it takes: those given, and random ones for the rest."""
        if not isinstance(self._subject, caching.OnnxSubject):
            plan = self.plan()
            return plan, tensors.complete_inputs(plan, given, {}, seed)

        variants = Variants(self._subject.signature, self._options)
        names = [argument.name for argument in variants.inputs]
        if set(given) != set(names):
            general = self._compile(None)
            if not isinstance(general, Need):
                with suppress(SizeError):
                    inputs = tensors.complete_inputs(general, given, {}, seed)
                    return self._announced(general), inputs
            elif missing := [name for name in general.values if name not in given]:
                raise FusecError(f"a shape depends on '{missing[0]}'; give it with --input")
            given = tensors.complete_declared(variants.inputs, given, seed)
        values = [given[name] for name in names]

        def attempt(fixed: Fixed) -> Plan | Need:
            result = self._compile(fixed if fixed.shapes else None)
            if not isinstance(result, Need):
                sizes_for(result, [each.shape for each in values])
            return result

        return self._announced(variants.search(values, attempt)), dict(given)

    def _compile(self, fixed: Fixed | None) -> Plan | Need:
        self._fixed, self.passes = fixed, []
        result, self._was_cached = caching.compiled(
            self._subject, self._options, fixed, self._observe
        )
        return result

    def _announced(self, plan: Plan) -> Plan:
        if self._was_cached:
            console.note("the plan came from the cache")
        self._show_statistics(err=False)
        return plan

    def text(self, level: Level) -> str:
        from fusec import pipeline

        text = pipeline.emit(self._subject.parsed(), self._options, level, self._observe)
        self._show_statistics(err=True)  # standard output is for the text alone
        return text if text.endswith("\n") else text + "\n"

    def _observe(self, statistics: "Statistics", module: "ModuleOp") -> None:
        from fusec import pipeline

        self.passes.append(statistics)
        if directory := self._job.dump:
            directory.mkdir(parents=True, exist_ok=True)
            path = directory / f"{len(self.passes):02}-{statistics.name}.mlir"
            _write_text(path, pipeline.module_text(module, locations=True))

    def _show_statistics(self, *, err: bool) -> None:
        if not self._job.stats:
            return
        headings = ("pass", "fused", "modified", "removed", "time")
        rows = (
            (s.name, s.nodes_fused, s.nodes_modified, s.nodes_removed, console.duration(s.seconds))
            for s in self.passes
        )
        console.table(headings, rows, numbers=headings[1:], err=err)
        click.echo(err=err)


def emit_level(job: Job, level: Level, output: Path | None) -> None:
    # NVRTC, hiprtc and glslang do without a device.
    needs_device = level == "asm" and job.target not in ("cuda", "hip", "vulkan")
    text = Compiler(job, output, needs_device=needs_device).text(level)
    if output:
        _write_text(output, text)
    else:
        click.echo(text, nl=False)


def write_artifact(job: Job, output: Path | None) -> None:
    start = time.perf_counter()
    plan = Compiler(job, output, needs_device=False).plan()
    output = output or job.model.with_suffix(".fgx")
    artifact.write(plan, output)
    show_plan(plan)
    click.echo(f"wrote {output} in {console.duration(time.perf_counter() - start)}")


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def show_plan(plan: Plan) -> None:
    weights = describe_bytes(sum(weight.nbytes for weight in plan.weights))
    operations = console.count(sum(len(k.operations) for k in plan.kernels), "operation")
    if isinstance(plan.code, StableHloCode):
        click.echo(f"{plan.name}: {operations} in one module for {plan.platform}, which XLA fuses")
        click.echo(f"operations: {_operations(plan.kernels[0]) or 'none'}")
        click.echo(f"memory: {weights} of weights")
        return
    rows = (
        (k.id, k.name, k.pattern, describe_bytes(k.memory_savings), _operations(k))
        for k in plan.kernels
    )
    console.table(("id", "kernel", "pattern", "saves", "operations"), rows, numbers=("id", "saves"))
    if plan.dims:
        click.echo("(savings at typical sizes of the named dimensions)")
    fusions = console.count(sum(len(k.operations) > 1 for k in plan.kernels), "fusion")
    kernels = console.count(len(plan.kernels), "kernel")
    click.echo(f"\n{plan.name}: {operations} in {kernels} ({fusions}) for {plan.platform}")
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
