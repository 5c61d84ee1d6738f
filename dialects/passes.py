"""What every pass shares: the context that it runs in, and the statistics that it reports."""

import time
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.passes import ModulePass

from fusec.dialects.graph import FusedOp, RequireOp, WeightOp, model_of
from fusec.dialects.journal import Journal
from fusec.dialects.target import Target
from fusec.dtypes import Array
from fusec.errors import FusecError

_AT_EVERY_LEVEL = WeightOp, RequireOp, FusedOp, ReturnOp


@dataclass
class Statistics:
    name: str
    nodes_fused: int = 0
    nodes_modified: int = 0
    nodes_removed: int = 0
    seconds: float = 0.0


class Compilation(Context):
    """The state that lives beside the IR."""

    def __init__(self, target: Target, weights: dict[str, Array] | None = None) -> None:
        super().__init__()
        self.target = target
        self.weights = {} if weights is None else weights
        """The data of each `graph.weight`. Arrays may be views, and are never written to."""
        self.statistics: list[Statistics] = []
        self.journal = Journal()
        self.is_repeatable = True
        """False once a user's code, or a budget that ran out, has had a say."""

    def add_weight(self, hint: str, array: Array) -> str:
        """Keep a constant that a pass has computed, and return its key."""
        key = hint if hint not in self.weights else f"{hint}#{len(self.weights)}"
        while key in self.weights:
            key += "'"
        self.weights[key] = array
        return key


@dataclass(frozen=True)
class Pass(ModulePass):
    takes: ClassVar[str] = "graph."
    """How the names of the model's operations start, at the level that this pass works on."""

    def is_for(self, target: Target) -> bool:
        """Otherwise the pass does nothing, and pipelines leave it out."""
        return True

    @abstractmethod
    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        assert isinstance(ctx, Compilation)
        for each in model_of(op).body.ops:
            if not (isinstance(each, _AT_EVERY_LEVEL) or each.name.startswith(self.takes)):
                raise FusecError(f"{self.name} cannot run on a model that has {each.name}")
        statistics, start = Statistics(self.name), time.perf_counter()
        if self.is_for(ctx.target):
            self.run(op, ctx, statistics)
        statistics.seconds = time.perf_counter() - start
        ctx.statistics.append(statistics)
