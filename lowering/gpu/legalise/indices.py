"""Moves the index arithmetic that 32 bits cannot hold into i64, for `pair-integers` to spell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import index, kernel
from fusec.dialects.attributes import Size, tensor_of
from fusec.dialects.graph import model_of
from fusec.dialects.kernel import GPU_INDEX, Lanes, LaunchOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dtypes import DType
from fusec.lowering.gpu.legalise.checks import LARGEST_INDEX, operation_of

_LONG = Lanes(DType.I64).type
_ARITHMETIC = kernel.ConstantOp, kernel.ApplyOp, kernel.CastOp, scf.IfOp, scf.YieldOp


@dataclass(frozen=True)
class WidenIndices(Pass):
    """A tensor that is never stored, such as all pairs of two vectors, can have any size.

    Offsets, tasks and loop counters stay narrow. Pairs are slow, so a kernel gets them only if it
    needs them with each named dimension at 1, and `check-limits` guards the others.
    """

    name = "widen-indices"
    takes = "kernel."

    def is_for(self, target: Target) -> bool:
        return not target.has_i64

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
        launches = [op for op in model_of(module).walk() if isinstance(op, LaunchOp)]
        wide = {op.kernel.data: op for op in launches if _is_wide(op)}
        for symbol, launch in wide.items():
            widen(functions[symbol], operation_of(launch))
        for op in launches:
            if op.kernel.data in wide:
                sizes = (tensor_of(x).bytes // tensor_of(x).dtype.bytes for x in op.buffers)
                op.reach = Size(reduce(index.maximum, sizes, op.tasks.data))
        statistics.nodes_modified += len(wide)


def _is_wide(launch: LaunchOp) -> bool:
    """A user's source takes its numbers as they are."""
    reach = launch.reach.data if launch.reach and not launch.operation else 0
    return index.evaluate(reach, {each.name: 1 for each in index.symbols(reach)}) > LARGEST_INDEX


def widen(function: FuncOp, operation: str) -> None:
    ops = list(function.body.walk())
    loops = [op for op in ops if isinstance(op, scf.ForOp)]
    narrow = [(op, n) for op in ops for n, x in enumerate(_addresses(op)) if x.type == GPU_INDEX]
    values = [x for op in ops for x in op.results] + [x for op in loops for x in op.body.block.args]
    for value in values:
        if value.type == GPU_INDEX:
            _lengthen(value)
    for loop in loops:
        _guard(loop, f"{operation}: one of its threads would loop over {LARGEST_INDEX:,} times")
    for op, position in narrow:
        op.operands[position] = _cast(op.operands[position], GPU_INDEX, InsertPoint.before(op))


def _addresses(op: Operation) -> Sequence[SSAValue]:
    """Those of its first operands that keep their types."""
    if isinstance(op, scf.ForOp):
        return op.lb, op.ub, op.step
    return () if isinstance(op, _ARITHMETIC) else op.operands


def _lengthen(value: SSAValue) -> None:
    """What the hardware counts is converted, and all else changes its type."""
    if isinstance(value, BlockArgument) and value.index == 0:
        place = InsertPoint.at_start(value.block)
    elif isinstance(value.owner, kernel.TaskOp | kernel.ThreadOp | kernel.DimOp):
        place = InsertPoint.after(value.owner)
    else:
        Rewriter.replace_value_with_new_type(value, _LONG)
        return
    long = _cast(value, _LONG, place)
    value.replace_uses_with_if(long, lambda use: use.operation is not long.owner)


def _guard(loop: scf.ForOp, message: str) -> None:
    bound = loop.ub.owner
    if isinstance(bound, kernel.ConstantOp) and bound.value.data <= LARGEST_INDEX:
        return
    most = kernel.ConstantOp.make((), _LONG, value=LARGEST_INDEX)
    is_long = kernel.ApplyOp.make((loop.ub, most.result), Lanes(DType.BOOL).type, op="gt")
    failure = kernel.FailOp.make((is_long.result,), message=message)
    Rewriter.insert_op([most, is_long, failure], InsertPoint.before(loop))


def _cast(value: SSAValue, type: Attribute, place: InsertPoint) -> SSAValue:
    Rewriter.insert_op(op := kernel.CastOp.make((value,), type), place)
    return op.result
