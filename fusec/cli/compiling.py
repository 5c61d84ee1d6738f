"""`fusec compile`, and the compilation that other commands start with."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fusec import caching, request
from fusec.cli import console, listing, tensors
from fusec.cli.options import Job, Level
from fusec.cli.progress import Progress
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.lowering.gpu.families import FAMILIES
from fusec.runtime import artifact
from fusec.runtime.files import replacing
from fusec.runtime.gpu.device import Unavailable
from fusec.runtime.plan import Plan
from fusec.runtime.sizes import SizeError, sizes_for
from fusec.variants import Fixed, Need, Variants, decided

if TYPE_CHECKING:  # A plan from the cache needs no xDSL.
    from xdsl.dialects.builtin import ModuleOp

    from fusec.dialects.passes import Statistics
    from fusec.pipeline import Observer, Source, Stage
    from fusec.runtime.executable import AnyDevice


class Compiler:
    """Compiles a job's model, and serves `--stats` and `--dump` on the way."""

    def __init__(
        self,
        job: Job,
        output: Path | None,
        *,
        needs_device: bool,
        needs_passes: bool = False,
        observe: "Observer | None" = None,
    ) -> None:
        if job.is_compiled:
            raise FusecError(f"{job.model} is already compiled; use `fusec run` or `fusec bench`")
        self.options = request.options(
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
        with Progress(job.model.name):
            self._subject = caching.Subject.of(job.model, cached=cached)
        job.check_output(output, self._subject.files.paths)
        self._job, self._observer, self._dump = job, observe, None
        if job.dump:
            from fusec.dumping import Dump

            self._dump = Dump(job.dump)
        self._fixed: Fixed | None = None
        self._was_cached = False
        self.passes: list[Statistics] = []
        is_sized_for_device = self.options.is_gpu and job.arch is None
        if is_sized_for_device or (needs_device and self.options.has_devices):
            self._choose_device(needs_device)

    def _choose_device(self, is_needed: bool) -> None:
        try:
            self.options = self.options.on_device()
        except Unavailable as error:
            if is_needed:
                raise
            arch = FAMILIES[self.options.target].any_chip
            console.note(f"compiling for --arch {arch}, because {error}")
            self.options = replace(self.options, arch=arch)
        else:
            console.note(f"using {self.device}")

    @property
    def device(self) -> "AnyDevice | None":
        return self.options.device

    @property
    def source(self) -> "Source":
        return self._subject.parsed(self._fixed)

    def graph(self) -> "tuple[ModuleOp, dict[str, Array]]":
        """The model and its weights, before any pass."""
        from fusec import pipeline

        return pipeline.build(self.source, self.options)

    def plan(self) -> Plan:
        return self._announced(decided(self._compile(self._fixed)))

    def plan_for(self, given: Mapping[str, Array], seed: int) -> tuple[Plan, dict[str, Array]]:
        """A plan, and inputs that it takes: those given, and random ones for the rest."""
        if not isinstance(self._subject, caching.OnnxSubject):
            plan = self.plan()
            return plan, tensors.complete_inputs(plan, given, {}, seed)

        variants = Variants(self._subject.signature, self.options)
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
        with self._progress() as progress:
            observe = partial(self._observe, progress)
            result, self._was_cached = caching.compiled(self._subject, self.options, fixed, observe)
        return result

    def _announced(self, plan: Plan) -> Plan:
        if self._was_cached:
            console.note("the plan came from the cache")
        self._show_statistics(err=False)
        return plan

    def unfused_plan(self) -> Plan | None:
        """The last plan's model at `-O0`, unless that is what it is."""
        if self.options.opt_level == 0:
            return None
        options = replace(self.options, opt_level=0, tune=None)
        with Progress(f"{self._job.model.name} at -O0") as progress:
            follow = partial(_follow, progress)
            return decided(caching.compiled(self._subject, options, self._fixed, follow).result)

    def text(self, level: Level) -> str:
        from fusec import pipeline

        with self._progress() as progress:
            observe = partial(self._observe, progress)
            text = pipeline.emit(self._subject.parsed(), self.options, level, observe)
        self._show_statistics(err=True)  # standard output is for the text alone
        return text if text.endswith("\n") else text + "\n"

    def _progress(self) -> Progress:
        """The tuner shows its own, with no thread that would disturb its timings."""
        return Progress(self._job.model.name, is_shown=not self.options.tune)

    def _observe(self, progress: Progress, stage: "Stage") -> None:
        _follow(progress, stage)
        self.passes = stage.compilation.statistics
        if self._dump and stage.last:
            self._dump.write(*stage)
        if self._observer:
            self._observer(stage)

    def _show_statistics(self, *, err: bool) -> None:
        if self._job.stats:
            listing.show_passes(self.passes, err=err)


def _follow(progress: Progress, stage: "Stage") -> None:
    done, left = len(stage.compilation.statistics), stage.remaining
    progress.activity = (
        f"pass {done + 1} of {done + len(left)}, {left[0].name}" if left else "generating code"
    )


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
    listing.show_table(plan)
    click.echo(f"wrote {output} in {console.duration(time.perf_counter() - start)}")


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
