"""Rids a model of f64 for a target that has none."""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from fusec.compiler.graph_passes.rewriter import Rewriter
from fusec.compiler.reference import evaluate_op
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import CastOp, TensorOp, WeightOp, inputs_of, model_of, outputs_of
from fusec.dialects.locations import origins
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.walks import upstream_of
from fusec.dtypes import Array, DType
from fusec.errors import FusecError


@dataclass(frozen=True)
class RemoveDoubles(Pass):
    """Constants that pass through f64 are folded whatever their size, and other uses are refused.

    No pair of narrower numbers has the range and the rounding of an f64.
    """

    name = "remove-doubles"

    def is_for(self, target: Target) -> bool:
        return not target.has_f64

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model = model_of(module)
        Rewriter(module, compilation).sweep(partial(_fold, model), statistics)
        _refuse(model)


def _is_double(value: SSAValue) -> bool:
    return tensor_of(value).dtype is DType.F64


def _fold(model: FuncOp, last: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    """An operation that leaves f64 behind, if it depends on no input and no named size."""
    if _is_double(last.result) or not any(map(_is_double, last.operands)):
        return None
    upstream = upstream_of([last.result])
    ops = [op for op in model.body.ops if op in upstream and isinstance(op, TensorOp)]
    known = {op.result for op in ops if all(isinstance(size, int) for size in op.sizes)}
    if not all(known.issuperset((op.result, *op.operands)) for op in ops):
        return None
    arrays: dict[SSAValue, Array] = {}
    for op in ops:
        operands = [arrays[value] for value in op.operands]
        is_weight = isinstance(op, WeightOp)
        array = rewriter.data(op.result) if is_weight else evaluate_op(op, operands, {})
        if array is None:
            return None
        arrays[op.result] = array
    return rewriter.weight(arrays[last.result], last)


def _refuse(model: FuncOp) -> None:
    """Names the first operation that meets an f64."""
    inputs = {value: f"the input '{name}'" for name, value in inputs_of(model).items()}
    for op in model.body.ops:
        places = origins(op.location)
        if not places or isinstance(op, WeightOp):
            continue
        for value in filter(_is_double, op.operands):
            source = inputs.get(value, "a weight or a constant")
            raise _refusal(f"{places[0]}: it reads f64 from {source}", "give that the type f32")
        if not any(map(_is_double, op.results)):
            continue
        if isinstance(op, CastOp) and op.tensors[0].dtype.is_integer:
            problem = f"{places[0]}: it takes {op.tensors[0].dtype} through f64"
            raise _refusal(problem, "cast the integers to f32 if they can lose digits")
        raise _refusal(f"{places[0]}: it computes in f64", "compute in f32")
    for name, value in outputs_of(model).items():
        if _is_double(value):
            raise _refusal(f"the output '{name}' is f64", "give it the type f32")


def _refusal(problem: str, remedy: str) -> FusecError:
    return FusecError(
        f"{problem}, which this target lacks; {remedy}, or compile for a target with f64, "
        "such as cpu"
    )
