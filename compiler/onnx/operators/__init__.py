"""One file for each family of operators. Importing it fills the table."""

from fusec.compiler.onnx.node import OPERATORS
from fusec.compiler.onnx.operators import (
    blocks,
    determinant,
    elementwise,
    indexing,
    norms,
    pools,
    products,
    quantised,
    recurrent,
    reductions,
    resize,
    sampling,
    shapes,
    signal,
    sources,
    windows,
)

__all__ = [
    "OPERATORS",
    "blocks",
    "determinant",
    "elementwise",
    "indexing",
    "norms",
    "pools",
    "products",
    "quantised",
    "recurrent",
    "reductions",
    "resize",
    "sampling",
    "shapes",
    "signal",
    "sources",
    "windows",
]
