"""Where the passes for users' operations go in the pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from fusec.compiler.graph_passes.cleanup import CommonSubexpressions
from fusec.custom.lower import LowerCustom
from fusec.custom.matching import Customs, Decision, MatchPatterns, StoreNumbers
from fusec.dialects.passes import Compilation, Pass
from fusec.dtypes import Array
from fusec.lowering.gpu.legalise.indices import WidenIndices
from fusec.lowering.memory import PlanMemory
from fusec.options import Options
from fusec.planning import make_plan
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import Plan

if TYPE_CHECKING:
    from fusec.pipeline import Levels
    from fusec.tuning.machine import Machine


@dataclass(frozen=True)
class CustomPipeline:
    passes_at: Callable[[int], "Levels"]
    """The usual passes, for a level of optimisation."""
    options: Options

    def extended(
        self, levels: "Levels", kinds: Sequence[type[FusedOperation]], machine: "Machine | None"
    ) -> "Levels":
        """With a machine, an operation gets a segment only if it is the fastest there."""
        customs = Customs(kinds, self.options.target)
        if machine:
            from fusec.custom.tuning import Timing

            customs = replace(customs, chooser=Timing(machine, self._plan).chooser)
        graph = levels["graph"]
        tidy = 1 + next(n for n, x in enumerate(graph) if isinstance(x, CommonSubexpressions))
        graph = [
            *graph[:tidy],
            MatchPatterns(customs, graph[:tidy]),
            *graph[tidy:],
            MatchPatterns(customs, graph),
        ]
        return self._lowering({**levels, "graph": graph}, customs)

    def _lowering(self, levels: "Levels", customs: Customs) -> "Levels":
        # Launches of different source operations must not be merged.
        alone = self.passes_at(1)
        unfused: list[Pass] = [*alone["fused"], alone["kernel"][0]]
        # Fallbacks are legalised with the model's own kernels.
        kernel = levels["kernel"]
        late = next(n for n, x in enumerate(kernel) if isinstance(x, WidenIndices | PlanMemory))
        return {
            "graph": [*levels["graph"], StoreNumbers()],
            "fused": levels["fused"],
            "kernel": [*kernel[:late], LowerCustom(customs, unfused), *kernel[late:]],
        }

    def _plan(
        self, module: ModuleOp, weights: dict[str, Array], opt_level: int, own: Decision | None
    ) -> Plan:
        customs = Customs((), self.options.target, decisions=[own] if own else [])
        backend = self.options.backend()
        compilation = Compilation(backend.target, weights)
        for steps in self._lowering(self.passes_at(opt_level), customs).values():
            for step in steps:
                step.apply(compilation, module)
        return make_plan(module, compilation.weights, backend)
