"""Passes from the `graph` dialect to itself."""

from fusec.compiler.graph_passes.batch_norm import FoldBatchNorm
from fusec.compiler.graph_passes.cleanup import CommonSubexpressions, DeadCode
from fusec.compiler.graph_passes.constants import FoldConstants
from fusec.compiler.graph_passes.simplify import Simplify
from fusec.dialects.passes import Pass

GRAPH_PASSES: tuple[type[Pass], ...] = (
    DeadCode,  # Only once: every rewrite erases what it leaves unused.
    CommonSubexpressions,  # Before folding, so that a weight is folded once.
    FoldConstants,
    Simplify,
    FoldBatchNorm,
    CommonSubexpressions,
)
