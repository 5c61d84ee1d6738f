"""Tells from the IR which of the GPU's skeletons and passes a compilation goes through."""

from xdsl.dialects.func import FuncOp

from fusec import pipeline
from fusec.compiler import fg
from fusec.dialects.analysis import kernels_of
from fusec.dialects.kernel import ArrayOp, BarrierOp, CopyOp, LaunchOp, space_of
from fusec.dialects.products import Attention
from fusec.dialects.schedule import LocalTiles, OnlineSoftmax, Teams, Transposing
from fusec.dialects.term import Sweep

PATHS = {
    "map",
    "teams along rows",
    "teams down columns",
    "rows in registers",
    "rows read again",
    "rows through global memory",
    "transposing",
    "product",
    "convolution",
    "attention with a maximum",
    "attention without a maximum",
    "scan",
    "scatter",
    "merge",
    "collect",
    "sort in local memory",
    "sort in global memory",
    "wide load",
    "wide store",
    "packed weight",
    "split teams",
    "split product",
    "merged by ranges",
    "merged in turn",
}


def paths_of(case, arch):
    found, scheduled = set(), []

    def observe(stage):
        statistics, module = stage.last, stage.module
        if statistics is None:
            return
        if statistics.name == "coalesce":
            found.update(_splits(module), ["packed weight"] * bool(statistics.nodes_removed))
        elif statistics.name == "split-depth":
            scheduled.extend(_algorithm(kernel) for kernel in kernels_of(module))
        elif statistics.name == "lower-to-gpu":
            for algorithm, function in zip(scheduled, _launched(module), strict=True):
                found.update(_variants(algorithm, function))
        elif statistics.name == "merge-launches":
            merged = (f for f in _launched(module) if f.sym_name.data.startswith("merged"))
            found.update("merged in turn" if _fences(f) else "merged by ranges" for f in merged)

    options = pipeline.Options("opencl", arch, weights=case.weight_data())
    pipeline.lower(fg.parse(case.source), options, "kernel", observe)
    return found


def _splits(module):
    for schedule in (kernel.schedule for kernel in kernels_of(module)):
        if isinstance(schedule, Teams | LocalTiles) and schedule.chunk:
            yield "split teams" if isinstance(schedule, Teams) else "split product"


def _algorithm(kernel):
    nests = [stage.nest for stage in kernel.stages]
    match kernel.schedule:
        case Transposing():
            return "transposing"
        case LocalTiles():
            return "convolution" if any(len(nest.reduced) > 2 for nest in nests) else "product"
        case OnlineSoftmax():
            return f"attention {'with' if Attention.of(kernel).top else 'without'} a maximum"
        case Teams() if isinstance(nests[0].body, Sweep):
            return nests[0].body.kind
        case Teams() if not any(nest.reduction for nest in nests):
            return "map"
        case Teams(team=1):
            return "a thread for each row"
        case Teams(along_rows=True):
            return "staged rows" if len(nests) > 2 else "teams along rows"
        case Teams():
            return "teams down columns"


def _variants(algorithm, function):
    yield algorithm
    is_global = "global" in _fences(function)
    if algorithm == "argsort":
        yield f"sort in {'global' if is_global else 'local'} memory"
    if algorithm == "staged rows":
        # Each stage that does not find its input in registers loads it into an array of its own.
        loaded = [op.result.name_hint for op in function.walk() if isinstance(op, ArrayOp)]
        if is_global:
            yield "rows through global memory"
        elif loads := loaded.count(f"{function.args[0].name_hint}_lanes"):
            yield "rows in registers" if loads == 1 else "rows read again"
    for op in function.walk():
        if isinstance(op, CopyOp) and space_of(op.source) == "global":
            yield "wide load"
        if isinstance(op, CopyOp) and space_of(op.target) == "global":
            yield "wide store"


def _launched(module):
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    return [functions[op.kernel.data] for op in module.walk() if isinstance(op, LaunchOp)]


def _fences(function):
    return {op.fence.data for op in function.walk() if isinstance(op, BarrierOp)}
