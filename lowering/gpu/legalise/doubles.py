"""Refuses f64 on a target that has none: no pair of narrower numbers keeps its promises."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects.attributes import tensor_of
from fusec.dialects.base import origins
from fusec.dialects.graph import WeightOp, inputs_of, model_of, outputs_of
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dtypes import DType
from fusec.errors import FusecError


@dataclass(frozen=True)
class RefuseDoubles(Pass):
    """It runs after the graph passes, so what was folded at compile time may have been f64."""

    name = "refuse-doubles"

    def is_for(self, target: Target) -> bool:
        return not target.has_f64

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model = model_of(module)
        inputs = {value: f"the input '{name}'" for name, value in inputs_of(model).items()}
        for op in model.body.ops:
            places = origins(op.location)
            if not places or isinstance(op, WeightOp):
                continue
            for value in filter(_is_double, op.operands):
                source = inputs.get(value, "a weight or a constant")
                raise _refusal(f"{places[0]}: it reads f64 from {source}", "give that the type f32")
            if any(map(_is_double, op.results)):
                raise _refusal(f"{places[0]}: it computes in f64", "compute in f32")
        for name, value in outputs_of(model).items():
            if _is_double(value):
                raise _refusal(f"the output '{name}' is f64", "give it the type f32")


def _is_double(value: SSAValue) -> bool:
    return tensor_of(value).dtype is DType.F64


def _refusal(problem: str, remedy: str) -> FusecError:
    return FusecError(
        f"{problem}, which this target lacks; {remedy}, or compile for a target with f64, "
        "such as cpu"
    )
