"""The way from source text to a plan."""

import gc
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from fusec.compiler import fg
from fusec.compiler.graph_passes import GRAPH_PASSES
from fusec.compiler.nest_passes.from_graph import GraphToNest
from fusec.compiler.nest_passes.inline import Inline
from fusec.compiler.nest_passes.layout import AssignLayouts
from fusec.compiler.nest_passes.merge import MergeAxes
from fusec.compiler.nest_passes.order import OrderKernels
from fusec.compiler.nest_passes.split import SplitAxes, SplitReductions
from fusec.compiler.nest_passes.stage import FormKernels
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dtypes import Array
from fusec.lowering import llvm
from fusec.lowering.cpu.lower import LowerToCpu
from fusec.lowering.cpu.pack import PackWeights
from fusec.lowering.cpu.tile import Tile
from fusec.lowering.cpu.vectorize import Vectorize
from fusec.lowering.memory import PlanMemory
from fusec.planning import emit_kernels, make_plan
from fusec.runtime.host import default_threads
from fusec.runtime.plan import Plan

Level = Literal["graph", "fused", "kernel"]
Observer = Callable[[Statistics, ModuleOp], None]


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    arch: str | None = None
    dims: Mapping[str, int] | None = None
    weights: Path | Mapping[str, Array] | None = None
    opt_level: int = 2
    threads: int | None = None

    @property
    def chip(self) -> llvm.Chip:
        threads = self.threads or default_threads()
        return llvm.find_chip(self.arch, scalar=self.target == "scalar", threads=threads)


def passes(opt_level: int) -> dict[Level, list[Pass]]:
    """The passes that lead to each level of the IR."""

    def from_level(lowest: int, step: Pass) -> list[Pass]:
        return [step] if opt_level >= lowest else []

    return {
        "graph": [each() for each in GRAPH_PASSES],
        "fused": [
            GraphToNest(),
            *from_level(1, Inline()),
            SplitAxes(),
            *from_level(2, AssignLayouts()),
            *from_level(2, SplitReductions()),
            FormKernels(fuse=opt_level >= 1),
            MergeAxes(),
            *from_level(1, OrderKernels()),
            Vectorize(),
            *from_level(2, PackWeights()),
            Tile(),
        ],
        "kernel": [LowerToCpu(), PlanMemory()],
    }


PASSES = tuple(dict.fromkeys(type(step) for steps in passes(2).values() for step in steps))
"""Every pass, in order. `fusec-opt` runs any of them alone."""


def compile_plan(source: fg.Source, options: Options, observe: Observer | None = None) -> Plan:
    module, compilation = lower(source, options, "kernel", observe)
    return make_plan(module, compilation.weights, options.target, options.chip)


def emit(
    source: fg.Source,
    options: Options,
    level: Level | Literal["source", "asm"],
    observe: Observer | None = None,
) -> str:
    if level != "source" and level != "asm":
        return module_text(lower(source, options, level, observe)[0], locations=False)
    text = emit_kernels(lower(source, options, "kernel", observe)[0], options.chip).text
    return text if level == "source" else llvm.assembly(text, options.chip)


def lower(
    source: fg.Source, options: Options, goal: Level, observe: Observer | None = None
) -> tuple[ModuleOp, Compilation]:
    with _collector_paused():
        module, weights = fg.build(source, options.dims, options.weights)
        compilation = Compilation(options.chip.target, weights)
        for level, steps in passes(options.opt_level).items():
            for step in steps:
                step.apply(compilation, module)
                if observe:
                    observe(compilation.statistics[-1], module)
            module.verify()
            if level == goal:
                break
    return module, compilation


def module_text(module: ModuleOp, locations: bool) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"


@contextmanager
def _collector_paused() -> Generator[None]:
    """IR is full of cycles that stay alive, and scanning them would double the time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()
