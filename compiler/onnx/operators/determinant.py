"""Det, by Gaussian elimination with partial pivoting, unrolled."""

from fusec.compiler.builder import elementwise, indexing, reductions, views
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, arange, cast, widen
from fusec.compiler.onnx.errors import fixed, supported
from fusec.compiler.onnx.node import operator
from fusec.compiler.onnx.operators.arithmetic import div, mul, sub, trailed, where

MAX_ROWS = 16


@operator("Det")
def determinant(x: Value) -> Value:
    ensure(x.rank >= 2 and fixed(x.shape[-1]) == fixed(x.shape[-2]), f"{x} is not square")
    size, rest = fixed(x.shape[-1]), widen(x)
    supported(size <= MAX_ROWS, f"{size} rows are past the limit of {MAX_ROWS}")
    product = elementwise.full(x.builder, (*x.shape[:-2], 1, 1), 1, rest.dtype)
    for rows in range(size, 0, -1):
        best = reductions.arg_extreme("max", apply("abs", _halves(rest)[0]), -2, keepdims=True)
        pivot, row = _halves(indexing.take_along_axis(rest, best, -2))
        product = mul(product, where(apply("eq", best, 0), pivot, apply("neg", pivot)))
        # The first row takes the place of the pivot's.
        first, others = views.split(rest, [1], -2)
        is_best = apply("eq", trailed(arange(x.builder, 1, rows), 1), best)
        column, rest = _halves(where(is_best, first, others))
        rest = sub(rest, mul(div(column, where(apply("eq", pivot, 0), 1, pivot)), row))
    return cast(views.reshaped(product, x.shape[:-2]), x.dtype)


def _halves(x: Value) -> tuple[Value, ...]:
    """The first column, and the others."""
    return views.split(x, [1], -1)
