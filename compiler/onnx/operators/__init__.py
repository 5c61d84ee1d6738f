"""One file for each family of operators. Importing it fills the table."""

from fusec.compiler.onnx.node import OPERATORS
from fusec.compiler.onnx.operators import (
    elementwise,
    indexing,
    norms,
    products,
    quantised,
    reductions,
    shapes,
    sources,
    windows,
)

__all__ = [
    "OPERATORS",
    "elementwise",
    "indexing",
    "norms",
    "products",
    "quantised",
    "reductions",
    "shapes",
    "sources",
    "windows",
]
