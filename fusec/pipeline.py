"""The way from a model to a plan."""

from collections.abc import Callable, Sequence
from functools import partial
from io import StringIO
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from fusec.backends import stablehlo
from fusec.collector import collector_paused
from fusec.compiler import fg
from fusec.compiler.graph_passes import GRAPH_PASSES
from fusec.compiler.graph_passes.doubles import RemoveDoubles
from fusec.compiler.graph_passes.precision import HALVES, LowerPrecision
from fusec.compiler.nest_passes.from_graph import GraphToNest
from fusec.compiler.nest_passes.inline import Inline
from fusec.compiler.nest_passes.layout import AssignLayouts
from fusec.compiler.nest_passes.long_reductions import SplitReductions
from fusec.compiler.nest_passes.merge import MergeAxes
from fusec.compiler.nest_passes.order import OrderKernels
from fusec.compiler.nest_passes.softmax import FactorSoftmax
from fusec.compiler.nest_passes.split import SplitAxes
from fusec.compiler.nest_passes.stage import FormKernels
from fusec.dialects.graph import model_of
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.verifying import verify
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.formulas import dims_of
from fusec.lowering.memory import PlanMemory
from fusec.options import Options as Options
from fusec.planning import make_plan
from fusec.runtime import registry
from fusec.runtime.plan import Plan

if TYPE_CHECKING:
    from fusec.compiler.onnx import Model
    from fusec.tuning.machine import Machine

    Source: TypeAlias = fg.Source | Model

Level = Literal["graph", "fused", "kernel"]
Levels = dict[Level, list[Pass]]
_Steps = list[tuple[int, Pass]]
"""Passes, each with the lowest optimisation level that runs it."""


class Stage(NamedTuple):
    """A compilation before its first pass, or after one."""

    module: ModuleOp
    compilation: Compilation
    remaining: Sequence[Pass]

    @property
    def last(self) -> Statistics | None:
        return next(reversed(self.compilation.statistics), None)


Observer = Callable[[Stage], None]


class Compiled(NamedTuple):
    plan: Plan
    is_repeatable: bool
    """Whether the source and the options alone decided it, so that it may be cached."""


def passes(opt_level: int, *, gpu: bool = False) -> Levels:
    """The passes that lead to each level of the IR."""
    fused, kernel = (_gpu_passes if gpu else _cpu_passes)(fuse=opt_level >= 1)
    return {
        "graph": [each() for each in GRAPH_PASSES],
        "fused": [step for lowest, step in fused if opt_level >= lowest],
        "kernel": [step for lowest, step in kernel if opt_level >= lowest],
    }


def _cpu_passes(fuse: bool) -> tuple[_Steps, _Steps]:
    from fusec.lowering.cpu.bypass import BypassCaches
    from fusec.lowering.cpu.dots import GroupDepth
    from fusec.lowering.cpu.lower import LowerToCpu
    from fusec.lowering.cpu.pack import PackWeights
    from fusec.lowering.cpu.tile import Tile
    from fusec.lowering.cpu.vectorize import Vectorize
    from fusec.lowering.cpu.winograd.choose import UseWinograd
    from fusec.lowering.cpu.zero_points import ExpandZeroPoints

    fused: _Steps = [
        (0, GraphToNest()),
        (1, Inline()),
        (0, SplitAxes()),
        (2, FactorSoftmax()),
        (2, ExpandZeroPoints()),
        (2, AssignLayouts()),
        (2, SplitReductions()),
        (0, FormKernels(fuse=fuse)),
        (0, MergeAxes()),
        (1, OrderKernels()),
        (2, GroupDepth()),
        (0, Vectorize()),
        (2, UseWinograd()),
        (2, PackWeights()),
        (0, Tile()),
        (2, BypassCaches()),
    ]
    return fused, [(0, LowerToCpu()), (0, PlanMemory())]


def _gpu_passes(fuse: bool) -> tuple[_Steps, _Steps]:
    from fusec.lowering.gpu.coalesce import Coalesce
    from fusec.lowering.gpu.concats import SplitConcats
    from fusec.lowering.gpu.legalise.buffers import SplitBuffers
    from fusec.lowering.gpu.legalise.checks import CheckLimits
    from fusec.lowering.gpu.legalise.crowded import SplitKernels
    from fusec.lowering.gpu.legalise.indices import WidenIndices
    from fusec.lowering.gpu.legalise.pairs import PairIntegers
    from fusec.lowering.gpu.legalise.widths import LevelAccesses
    from fusec.lowering.gpu.legalise.words import PackWords
    from fusec.lowering.gpu.long_lines import SplitSweeps
    from fusec.lowering.gpu.lower import LowerToGpu
    from fusec.lowering.gpu.map_threads import MapThreads
    from fusec.lowering.gpu.merge import MergeLaunches
    from fusec.lowering.gpu.mma.correct import CorrectLayouts
    from fusec.lowering.gpu.split import SplitDepth

    fused: _Steps = [
        (0, RemoveDoubles()),
        (0, SplitConcats()),
        (0, GraphToNest()),
        (2, SplitSweeps()),
        (1, Inline()),
        (0, SplitAxes()),
        # A product is only seen to be one once its axes are split, and then takes its prologue.
        (1, Inline()),
        (1, SplitAxes()),
        (1, FactorSoftmax()),
        (2, AssignLayouts()),
        (0, FormKernels(fuse=fuse)),
        (0, MergeAxes()),
        (1, OrderKernels()),
        (2, CorrectLayouts()),
        (0, MapThreads()),
        (1, SplitKernels()),
        (2, Coalesce()),
        (2, SplitDepth()),
    ]
    return fused, [
        (0, LowerToGpu()),
        (1, MergeLaunches()),
        (0, SplitBuffers()),
        (0, WidenIndices()),
        (0, PairIntegers()),
        (0, PackWords()),
        (0, LevelAccesses()),
        (0, CheckLimits()),
        (0, PlanMemory()),
    ]


def pass_types(*, gpu: bool) -> list[type[Pass]]:
    """Every pass of one family, in order. `fusec-opt` runs any of them alone."""
    levels = passes(2, gpu=gpu)
    levels["graph"].append(LowerPrecision())
    return list(dict.fromkeys(type(step) for steps in levels.values() for step in steps))


@collector_paused()
def compile_model(source: "Source", options: Options, observe: Observer | None = None) -> Compiled:
    if options.is_stablehlo:
        module, compilation = lower(source, options, "graph", observe)
        plan = stablehlo.make_plan(module, compilation.weights, options)
    else:
        module, compilation = lower(source, options, "kernel", observe)
        plan = make_plan(module, compilation.weights, options.backend(), compilation.journal)
    return Compiled(plan, compilation.is_repeatable)


def compile_plan(source: "Source", options: Options, observe: Observer | None = None) -> Plan:
    return compile_model(source, options, observe).plan


def emit(
    source: "Source",
    options: Options,
    level: Level | Literal["source", "asm"],
    observe: Observer | None = None,
) -> str:
    if options.is_stablehlo and level in ("fused", "kernel"):
        raise FusecError(
            f"target '{options.target}' has no level '{level}', as XLA does the fusing; "
            "its levels are graph, source and asm"
        )
    if level != "source" and level != "asm":
        return module_text(lower(source, options, level, observe)[0], locations=False)
    if options.is_stablehlo:
        plan = compile_plan(source, options, observe)
        return plan.kernels[0].code if level == "source" else stablehlo.optimised_hlo(plan, options)
    backend = options.backend()
    text = backend.source(lower(source, options, "kernel", observe)[0])
    return text if level == "source" else backend.assembly(text)


def build(source: "Source", options: Options) -> tuple[ModuleOp, dict[str, Array]]:
    """The model and its weights, before any pass."""
    if isinstance(source, fg.Source):
        return fg.build(source, options.dims, options.weights)

    from fusec.compiler import onnx

    return onnx.build(source, options.dims, options.weights)


def lower(
    source: "Source", options: Options, goal: Level, observe: Observer | None = None
) -> tuple[ModuleOp, Compilation]:
    with collector_paused():
        module, weights = build(source, options)
        compilation = Compilation(options.capabilities, weights)
        machine = _machine_to_tune(source, module, options) if options.tune else None
        steps, ends = list[Pass](), set[int]()
        for level, listed in _passes_for(options, machine).items():
            steps += (each for each in listed if each.is_for(compilation.target))
            ends.add(len(steps))
            if level == goal:
                break
        for done, step in enumerate(steps):
            if observe:
                observe(Stage(module, compilation, steps[done:]))
            step.apply(compilation, module)
            if done + 1 in ends:
                verify(module)
        if observe:
            observe(Stage(module, compilation, ()))
    return module, compilation


def _passes_for(options: Options, machine: "Machine | None") -> Levels:
    """With those that tune, match users' operations and lower precision, where they are wanted."""
    levels = passes(options.opt_level, gpu=options.is_gpu)
    if machine:
        from fusec.tuning.search import with_tuning

        levels["fused"] = with_tuning(levels["fused"], levels["kernel"], machine)
    if options.opt_level >= 1 and (kinds := registry.with_patterns()):
        from fusec.custom.passes import CustomPipeline

        custom = CustomPipeline(partial(passes, gpu=options.is_gpu), options)
        levels = custom.extended(levels, kinds, machine)
    if options.precision in HALVES:  # Last, so that weights are folded and patterns matched in f32.
        levels["graph"].append(LowerPrecision())
    return levels


def _machine_to_tune(source: "Source", module: ModuleOp, options: Options) -> "Machine":
    from fusec.tuning.machine import Machine
    from fusec.tuning.sizes import check_names

    names = dict.fromkeys(dims_of(model_of(module)))
    if not isinstance(source, fg.Source):
        # The importer may have tied a name to others, or a call may have fixed it.
        extents = (extent for each in source.inputs.values() for extent in each.shape or ())
        names |= dict.fromkeys(extent for extent in extents if isinstance(extent, str))
    check_names(options, names)
    return Machine.of(options)


def module_text(module: ModuleOp, locations: bool) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
