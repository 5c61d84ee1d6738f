"""The way from a graph to kernels."""

from fusec.compiler.graph_passes import GRAPH_PASSES
from fusec.dialects.passes import Pass

PASSES: tuple[type[Pass], ...] = GRAPH_PASSES
"""Every pass, in order. `fusec-opt` runs any of them alone."""
