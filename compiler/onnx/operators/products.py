"""Matrix products."""

from fusec.compiler.builder import contractions, views
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, cast, widen
from fusec.compiler.onnx.node import operator
from fusec.dtypes import DType


@operator("MatMul")
def matmul(a: Value, b: Value) -> Value:
    return contractions.matmul(a, b)


@operator("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    return contractions.einsum(equation, *operands)


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Value:
    ensure(b.rank == 2, f"{b} is not a matrix")
    a = views.swapaxes(a, -1, -2) if transA and a.rank > 1 else a
    y = contractions.matmul(widen(a), widen(views.transpose(b) if transB else b))
    if a.dtype.is_integer and not (alpha.is_integer() and beta.is_integer()):
        y = cast(y, DType.F64)
    y = y if alpha == 1 else apply("mul", y, alpha)
    if c and beta != 0:
        c = cast(c, y.dtype)
        y = apply("add", y, views.broadcast_to(c if beta == 1 else apply("mul", c, beta), y.shape))
    return cast(y, a.dtype)
