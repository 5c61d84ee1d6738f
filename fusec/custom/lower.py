"""Turns each `graph.fused` into a launch of the user's kernel, or into a step in Python."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.compiler.matching.cut import Excerpt
from fusec.custom.fallbacks import Fallbacks
from fusec.custom.matching import Customs
from fusec.custom.segments import Choice
from fusec.dialects.attributes import Size, tensor_of
from fusec.dialects.graph import FusedOp, model_of
from fusec.dialects.index import total
from fusec.dialects.kernel import AllocOp, LaunchOp, PythonOp, ResultsOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.lowering.foreign import Foreign, lower_foreign
from fusec.lowering.launches import Lowered
from fusec.runtime.operation import Kernel


@dataclass(frozen=True)
class LowerCustom(Pass):
    name = "lower-custom"
    takes = "kernel."
    customs: Customs
    unfused: Sequence[Pass]
    """From a graph to launches, for the fallbacks."""

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        ops = [op for op in model_of(module).body.ops if isinstance(op, FusedOp)]
        decisions = {op: self.customs.decisions[op.number.data] for op in ops}
        excerpts = [excerpt for choice, excerpt in decisions.values() if choice.has_fallbacks]
        fallbacks = Fallbacks(excerpts, self.unfused, compilation)
        fallbacks.move_kernels(module)
        kernels = _Kernels(module, compilation.target.is_gpu)
        for op, (choice, excerpt) in decisions.items():
            outputs = [AllocOp.of((), tensor_of(result)) for result in op.results]
            Rewriter.insert_op(outputs, InsertPoint.before(op))
            results: list[SSAValue] = [each.result for each in outputs]
            step = choice.kernel and kernels.launch(op, results, choice.kernel, excerpt)
            if choice.runs_python:
                step = _python_step(op, results, choice, step, excerpt, fallbacks)
            assert step is not None
            Rewriter.replace_op(op, step, results)
            statistics.nodes_modified += 1


def _summary(op: FusedOp, excerpt: Excerpt) -> dict[str, Any]:
    tensors = [each.results[0] for step in excerpt.steps for each in step.ops]
    return {
        "operation": op.operation.data,
        "writes": len(op.results),
        "work": total(tensor_of(value).size for value in tensors),
        "saved": total(tensor_of(x).bytes for x in tensors if x not in excerpt.results),
    }


class _Kernels:
    """Equal ones share a function."""

    def __init__(self, module: ModuleOp, is_gpu: bool) -> None:
        self._model, self._is_gpu = model_of(module), is_gpu
        self._lowered: dict[Hashable, Lowered] = {}

    def launch(
        self, op: FusedOp, results: list[SSAValue], kernel: Kernel, excerpt: Excerpt
    ) -> LaunchOp:
        buffers = [*op.operands, *results]
        foreign = Foreign(
            op.operation.data,
            kernel.source,
            len(results),
            kernel.tasks,
            tuple(kernel.sizes),
            kernel.scratch_bytes,
            kernel.threads if self._is_gpu else None,
        )
        key = foreign, tuple(tensor_of(each).dtype for each in buffers)
        if key not in self._lowered:
            symbol = f"custom{len(self._lowered)}"
            symbol += "_" * (symbol == self._model.sym_name.data)
            self._lowered[key] = lower_foreign(foreign, buffers, symbol)
            Rewriter.insert_op(self._lowered[key].function, InsertPoint.before(self._model))
        lowered = self._lowered[key]
        launch = LaunchOp.make(
            buffers,
            kernel=lowered.function.sym_name.data,
            tasks=lowered.tasks,
            scratch=lowered.scratch,
            pattern="custom",
            **_summary(op, excerpt),
        )
        launch.reach = None if lowered.reach is None else Size(lowered.reach)
        launch.location = op.location
        return launch


def _python_step(
    op: FusedOp,
    results: list[SSAValue],
    choice: Choice,
    own: LaunchOp | None,
    excerpt: Excerpt,
    fallbacks: Fallbacks,
) -> PythonOp:
    edges = [*op.operands, *results]
    tensors = dict(zip([*excerpt.body.args, *excerpt.results], edges, strict=True))
    blocks = [Block([*([own] if own else []), ResultsOp.make(())])]
    if choice.has_fallbacks:
        blocks += [fallbacks.block(step, tensors, op) for step in excerpt.steps]
    used = (value for block in blocks for each in block.ops for value in each.operands)
    inner = [value for value in dict.fromkeys(used) if value not in edges]
    step = PythonOp.make(
        [*edges, *inner], reads=len(op.operands), state=choice.state.hex(), **_summary(op, excerpt)
    )
    for block in blocks:
        step.add_region(Region(block))
    step.location = op.location
    return step
