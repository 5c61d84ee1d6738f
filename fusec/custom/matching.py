"""Gives each part of a model that a registered pattern matches to that operation."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.compiler.matching.cut import Cut, Cutter, Excerpt
from fusec.compiler.matching.pattern import Pattern
from fusec.custom.segments import Choice, choices, segment_of
from fusec.dialects.graph import FullOp, FusedOp, WeightOp, model_of
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dtypes import Array
from fusec.runtime import registry
from fusec.runtime.operation import FusedOperation, Segment

Choose = Callable[[Sequence[Choice], Segment, Excerpt], Choice | None]
"""None leaves the segment to the compiler."""
Chooser = Callable[[ModuleOp, Compilation], AbstractContextManager[Choose]]
"""Serves one pass over a model."""


def _take_first(module: ModuleOp, compilation: Compilation) -> AbstractContextManager[Choose]:
    return nullcontext(lambda offers, segment, excerpt: offers[0])


class Decision(NamedTuple):
    choice: Choice
    excerpt: Excerpt


@dataclass
class Customs:
    """What the passes of one compilation share."""

    kinds: Sequence[type[FusedOperation]]
    platform: str
    chooser: Chooser = _take_first
    decisions: list[Decision] = field(default_factory=list[Decision])
    """By the `number` of a `graph.fused`."""
    declined: set[object] = field(default_factory=set[object])


@dataclass(frozen=True)
class MatchPatterns(Pass):
    """It runs on the graph as it was written, and again once it is simplified.

    Folding can hide a pattern, and simplifying can reveal one that was spelled another way.
    """

    name = "match-patterns"
    customs: Customs
    earlier: Sequence[Pass]
    """What the model has been through, and the patterns therefore go through."""

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        def normalise(pattern: ModuleOp, weights: dict[str, Array]) -> None:
            for step in self.earlier:
                step.apply(Compilation(compilation.target, weights), pattern)

        cutter = Cutter(model_of(module).body.block)
        with self.customs.chooser(module, compilation) as choose:
            for kind in self.customs.kinds:
                assert kind.pattern is not None
                with registry.blaming(kind.name, "has a bad pattern"):
                    pattern = Pattern(kind.pattern, kind.example, normalise)
                for cut in cutter.cuts(pattern, compilation.weights):
                    if fused := self._offer(kind, cut, choose, compilation):
                        cutter.replace(cut, fused)
                        statistics.nodes_fused += len(cut.ops)

    def _offer(
        self, kind: type[FusedOperation], cut: Cut, choose: Choose, compilation: Compilation
    ) -> FusedOp | None:
        compilation.is_repeatable = False
        customs, excerpt = self.customs, cut.excerpt(compilation.weights)
        segment = segment_of(cut.match, excerpt, compilation.weights, customs.platform)
        identity = kind, excerpt.location, repr(segment)
        if identity in customs.declined or not (
            offers := choices(kind, segment, compilation.target)
        ):
            return None
        if (choice := choose(offers, segment, excerpt)) is None:
            customs.declined.add(identity)
            return None
        customs.decisions.append(Decision(choice, excerpt))
        types = [result.type for result in cut.match.results]
        fused = FusedOp.of(cut.match.arguments, types, kind.name, len(customs.decisions) - 1)
        fused.location = excerpt.location
        return fused


@dataclass(frozen=True)
class StoreNumbers(Pass):
    """A number that is an argument of a user's operation would otherwise take a launch to write."""

    name = "store-numbers"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for op in list(model_of(module).body.ops):
            is_number = isinstance(op, FullOp) and op.tensor.size == 1
            if is_number and any(isinstance(use.operation, FusedOp) for use in op.results[0].uses):
                assert isinstance(op, FullOp)
                array = np.full((1,) * op.tensor.rank, op.value.data, op.tensor.dtype.numpy)
                weight = WeightOp.of(
                    (), op.tensor, key=compilation.add_weight(op.value.text(), array)
                )
                Rewriter.insert_op(weight, InsertPoint.before(op))
                op.result.replace_uses_with_if(
                    weight.result, lambda use: isinstance(use.operation, FusedOp)
                )
                statistics.nodes_modified += 1
