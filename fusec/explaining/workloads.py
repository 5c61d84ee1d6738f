"""Counts what each step computes and moves, as formulas of the named dimensions."""

from xdsl.dialects.func import FuncOp

from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import Dim, estimate, total
from fusec.dialects.journal import Journal
from fusec.dialects.kernel import LaunchOp, PythonOp
from fusec.dialects.locations import numbers_in
from fusec.dialects.target import Target
from fusec.dialects.workload import Load
from fusec.explaining.estimates import roofline_of
from fusec.formulas import Formulas, dims_of
from fusec.runtime.plan import Effort, Workload, Workloads


def workloads_of(model: FuncOp, target: Target, journal: Journal) -> Workloads:
    formulas = Formulas(dims_of(model))
    steps = [op for op in model.body.ops if isinstance(op, LaunchOp | PythonOp)]
    extents = (extent for argument in model.args for extent in tensor_of(argument).shape)
    typical = {each.name: estimate(each) for each in extents if isinstance(each, Dim)}
    counted = tuple(_workload(op, formulas) for op in steps)
    loads = [*journal.unfused] if journal.fuses else []
    for op in steps:
        if op.operation or not journal.fuses:
            # Of a user's operation it is only known what it keeps out of memory.
            load = _load(op)
            load = load._replace(bytes=load.bytes + 2 * op.saved.data)
            loads += [(number, load) for number in numbers_in(op.location)[:1]]
    unfused = tuple((number, _effort(load, formulas)) for number, load in loads)
    return Workloads(
        tuple(formulas.steps), counted, unfused, (*typical.values(),), roofline_of(target)
    )


def _effort(load: Load, formulas: Formulas) -> Effort:
    return formulas.of(load.instructions), formulas.of(load.bytes), formulas.of(load.tasks)


def _load(op: LaunchOp | PythonOp) -> Load:
    """A user's operation is taken to read and write the whole of each tensor."""
    size = total(tensor_of(value).bytes for value in (*op.read, *op.written))
    if isinstance(op, PythonOp):
        return Load(op.work.data, size, 1)
    instructions = op.instructions or op.work
    return Load(instructions.data, op.traffic.data if op.traffic else size, op.tasks.data)


def _workload(op: LaunchOp | PythonOp, formulas: Formulas) -> Workload:
    flops, load = op.flops if isinstance(op, LaunchOp) else None, _load(op)
    largest = max(map(tensor_of, op.written), key=lambda tensor: estimate(tensor.bytes))
    return Workload(
        flops=formulas.of(flops.data) if flops else None,
        bytes=formulas.of(load.bytes),
        dtype=largest.dtype,
        shape=tuple(map(formulas.of, largest.shape)),
        effort=_effort(load, formulas),
        operations=tuple(sorted(numbers_in(op.location))),
        saved=formulas.of(op.saved.data),
    )
