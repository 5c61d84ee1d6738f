"""A kernel's text at every level, from the graph down to assembly."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp

from fusec.backends import stablehlo
from fusec.dialects.graph import model_of
from fusec.dialects.kernel import LaunchOp, PythonOp
from fusec.errors import FusecError
from fusec.options import Options
from fusec.report.assembly import functions_in, with_callees
from fusec.report.recording import Recording
from fusec.runtime.plan import Plan

Levels = dict[str, str]


def steps_of(recording: Recording) -> list[LaunchOp | PythonOp]:
    return [op for op in model_of(recording.module).body.ops if isinstance(op, LaunchOp | PythonOp)]


def operations_of(plan: Plan, recording: Recording) -> list[Sequence[int]]:
    """For each kernel, the numbers of the graph's operations in it."""
    if plan.workloads is None:
        return [list(recording.graph)]
    return [[n for n in step.operations if n in recording.graph] for step in plan.workloads.steps]


def levels_of(plan: Plan, recording: Recording, options: Options) -> Iterator[Levels]:
    graphs = (
        "\n".join(recording.graph[number].text for number in numbers)
        for numbers in operations_of(plan, recording)
    )
    if options.is_stablehlo:
        yield {"graph": next(graphs), "source": plan.kernels[0].code, "asm": _hlo(plan, options)}
        return
    pieces, backend = recording.pieces, options.backend()
    functions = {
        x.sym_name.data: pieces.get(x, "") for x in recording.module.ops if isinstance(x, FuncOp)
    }
    try:
        assembly, lack = functions_in(backend.assembly(backend.source(recording.module))), ""
    except FusecError as error:
        assembly, lack = {}, f"There is no assembly: {error}"
    linked: dict[str, str] = {}
    for kernel, step, graph in zip(plan.kernels, steps_of(recording), graphs, strict=True):
        symbols = dict.fromkeys(op.kernel.data for op in step.walk() if isinstance(op, LaunchOp))
        linked |= {each: with_callees(each, assembly) for each in symbols if each not in linked}
        nests = dict.fromkeys(recording.nests[x] for x in step.written if x in recording.nests)
        yield {
            "graph": graph,
            "fused": "\n".join(nests),
            "kernel": "\n".join(functions[each] for each in symbols),
            "source": kernel.code,
            "asm": lack or "\n\n".join(linked[each] for each in symbols),
        }


def _hlo(plan: Plan, options: Options) -> str:
    try:
        return stablehlo.optimised_hlo(plan, options)
    except FusecError as error:
        return f"There is no assembly: {error}"
