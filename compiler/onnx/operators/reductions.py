"""Reductions, scans and sorting."""

from collections.abc import Callable
from functools import partial

from fusec.compiler.builder import elementwise, reductions, views
from fusec.compiler.builder.core import Value
from fusec.compiler.builder.elementwise import apply, cast, widen
from fusec.compiler.builder.reductions import reduce
from fusec.compiler.onnx.node import Ints, Node, operator
from fusec.compiler.onnx.operators.elementwise import divide
from fusec.compiler.onnx.operators.shapes import positions, reversed_along
from fusec.dialects import index, scalar
from fusec.dialects.graph import replaced
from fusec.dialects.index import Index
from fusec.dtypes import DType


def _mean(x: Value, axes: Ints, keepdims: bool) -> Value:
    count = index.product(x.shape[axis] for axis in axes)
    x = cast(x, DType.I64) if x.dtype.is_integer and x.dtype.bytes < 8 else x  # Room for the sum.
    return divide(
        reduce("sum", x, axes, keepdims), elementwise.as_tensor(x.builder, count, x.dtype)
    )


def _sum_of_squares(x: Value, axes: Ints, keepdims: bool) -> Value:
    return reduce("sum", apply("mul", x, x), axes, keepdims)


def _real(x: Value) -> Value:
    return x if x.dtype.is_float else cast(x, DType.F64)


_REDUCTIONS: dict[str, Callable[[Value, Ints, bool], Value]] = {
    "ReduceSum": partial(reduce, "sum"),
    "ReduceProd": partial(reduce, "prod"),
    "ReduceMax": partial(reduce, "max"),
    "ReduceMin": partial(reduce, "min"),
    "ReduceMean": _mean,
    "ReduceSumSquare": _sum_of_squares,
    "ReduceL1": lambda x, axes, keep: reduce("sum", apply("abs", x), axes, keep),
    "ReduceL2": lambda x, axes, keep: apply("sqrt", _sum_of_squares(_real(x), axes, keep)),
    "ReduceLogSum": lambda x, axes, keep: apply("log", reduce("sum", _real(x), axes, keep)),
}


@operator(*_REDUCTIONS, "ReduceLogSumExp")
def reduction(
    node: Node,
    x: Value,
    axes: Ints = (),
    *,
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Value:
    axes = tuple(positions(x, axes) if axes or noop_with_empty_axes else range(x.rank))
    if node.op_type not in _REDUCTIONS:
        return cast(node.call("logsumexp", _real(x), axes, keepdims), x.dtype)
    return cast(_REDUCTIONS[node.op_type](widen(x), axes, keepdims), x.dtype)


@operator("ArgMax", "ArgMin")
def arg_extreme(
    node: Node, x: Value, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Value:
    kind, axis = node.op_type.removeprefix("Arg").lower(), x.axis(axis)
    if 0 in replaced(x.shape, axis):  # With no line to search, the axis may be empty too.
        shape = replaced(x.shape, axis, *[1] * keepdims)
        return elementwise.full(x.builder, shape, 0, DType.I64)
    if not select_last_index:
        return reductions.arg_extreme(kind, x, axis, keepdims)
    from_the_end = reductions.arg_extreme(kind, reversed_along(x, axis), axis, keepdims)
    return apply("sub", x.shape[axis] - 1, from_the_end)


@operator("CumSum", "CumProd")
def running(
    node: Node, x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    kind, axis, shape = node.op_type.removeprefix("Cum").lower(), x.axis(axis), x.shape
    x = reversed_along(x, axis) if reverse else x
    if exclusive:
        widths = [(int(dim == axis), 0) for dim in range(x.rank)]
        x = views.leading(elementwise.pad(x, widths, scalar.identity(kind, x.dtype)), shape)
    y = reductions.scan(kind, x, axis)
    return reversed_along(y, axis) if reverse else y


@operator("TopK")
def top_k(
    x: Value, k: Index, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    """The values are sorted whether or not that is asked for."""
    return reductions.top_k(x, k, axis, largest)
