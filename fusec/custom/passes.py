"""Where the passes for users' operations go in the pipeline."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from fusec.compiler.graph_passes.cleanup import CommonSubexpressions
from fusec.custom.lower import LowerCustom
from fusec.custom.matching import Customs, MatchPatterns, StoreNumbers
from fusec.dialects.passes import Pass

Level = TypeVar("Level", bound=str)


def with_custom(
    levels: Mapping[Level, Sequence[Pass]], customs: Customs, unfused: Sequence[Pass]
) -> dict[Level, list[Pass]]:
    graph, fused, (*lowering, plan_memory) = levels.values()
    tidy = 1 + next(n for n, each in enumerate(graph) if isinstance(each, CommonSubexpressions))
    graph = [
        *graph[:tidy],
        MatchPatterns(customs, graph[:tidy]),
        *graph[tidy:],
        MatchPatterns(customs, graph),
        StoreNumbers(),
    ]
    kernel = [*lowering, LowerCustom(customs, unfused), plan_memory]
    return dict(zip(levels, (graph, list(fused), kernel), strict=True))
