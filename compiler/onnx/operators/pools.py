"""Pools."""

from collections.abc import Sequence

from fusec.compiler.builder import elementwise, indexing, reductions, views, windows
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, arange, cast, power, widen
from fusec.compiler.onnx.errors import supported
from fusec.compiler.onnx.node import Ints, Node, Sizes, operator
from fusec.compiler.onnx.operators.arithmetic import add, between, div, mul, ramp, trailed, where
from fusec.compiler.onnx.operators.windows import padding, reached
from fusec.dialects import graph, index
from fusec.dtypes import DType


@operator("MaxPool")
def max_pool(
    node: Node,
    x: Value,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = (),
    kernel_shape: Ints,
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
) -> list[Value]:
    sides = padding(x, kernel_shape, auto_pad, pads, strides, dilations)
    y = windows.max_pool(x, kernel_shape, strides or 1, sides, dilations or 1, ceil_mode)
    if node.output_count == 1:
        return [y]
    ones, befores = (1,) * len(sides), [before for before, _ in sides]
    axes = zip(y.shape[2:], kernel_shape, strides or ones, dilations or ones, befores, strict=True)
    found = _first_match(x, y, [reached(x.builder, *axis) for axis in axes])
    space = x.shape[2:]
    if storage_order:
        order = views.reshaped(arange(x.builder, index.product(space)), space[::-1])
        found = indexing.take(views.transpose(order), found)
    planes = ramp(x.builder, index.product(x.shape[:2]), index.product(space))
    return [y, add(found, views.reshaped(planes, (*x.shape[:2], *ones)))]


def _first_match(x: Value, peaks: Value, places: Sequence[Value]) -> Value:
    """Where in its plane of `x` each window's peak first occurs."""
    space, last = x.shape[2:], index.product(x.shape[2:]) - 1
    flat = elementwise.full(x.builder, (), 0, DType.I64)
    inside = elementwise.full(x.builder, (), True, DType.BOOL)
    for extent, place in zip(space, places, strict=True):
        flat = add(mul(trailed(flat, 2), extent), place)
        inside = apply("and", trailed(inside, 2), between(place, 0, extent - 1))
    seen = indexing.take(views.flatten(x, 2), where(inside, flat, 0), 2)
    spaced = [extent for count in peaks.shape[2:] for extent in (count, 1)]
    match = apply("eq", seen, views.reshaped(peaks, (*x.shape[:2], *spaced)))
    if x.dtype.is_float:
        match = apply("or", match, apply("isnan", seen))
    candidates = where(apply("and", match, inside), flat, last)
    return reductions.reduce("min", candidates, range(3, seen.rank, 2))


@operator("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Sizes = (),
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    rank = len(kernel_shape)
    strides, pads = strides or (1,) * rank, pads or (0,) * (2 * rank)
    geometry = zip(x.shape[2:], kernel_shape, strides, pads[:rank], pads[rank:], strict=True)
    space = [(n - 1) * stride + size - low - high for n, size, stride, low, high in geometry]
    zeros = elementwise.full(x.builder, output_shape or (*x.shape[:2], *space), 0, x.dtype)
    indices = views.conform(indices, x.shape, f"the indices {indices} do not fit {x}")
    flat = indexing.scatter(views.flatten(zeros), views.flatten(indices), views.flatten(x))
    return views.reshaped(flat, zeros.shape)


@operator("AveragePool")
def average_pool(
    x: Value,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    dilations: Ints = (),
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    # Without dilations, PyTorch settles it: what hangs over the padding is not counted.
    supported(
        not (ceil_mode and count_include_pad and max(dilations, default=1) > 1),
        "ONNX and ONNX Runtime disagree on ceil_mode with count_include_pad and dilations",
    )
    sides = padding(x, kernel_shape, auto_pad, pads, strides, dilations)
    return windows.avg_pool(
        x, kernel_shape, strides or 1, sides, ceil_mode, count_include_pad, dilations or 1
    )


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return reductions.mean(x, range(2, x.rank), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return reductions.reduce("max", x, range(2, x.rank), keepdims=True)


@operator("LpPool")
def lp_pool(
    x: Value,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = (),
    kernel_shape: Ints,
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    sides = padding(x, kernel_shape, auto_pad, pads, strides, dilations)
    ones, befores = (1,) * len(sides), tuple(before for before, _ in sides)
    shape = windows.max_pool(x, kernel_shape, strides or 1, sides, dilations or 1, ceil_mode).shape
    steps = {"stride": strides or ones, "dilation": dilations or ones, "padding": befores}
    sums = _powers(x, p).then(graph.PoolOp, shape, kind="sum", window=kernel_shape, **steps)
    return cast(power(sums, 1 / p), x.dtype)


@operator("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    sums = reductions.reduce("sum", _powers(x, p), range(2, x.rank), keepdims=True)
    return cast(power(sums, 1 / p), x.dtype)


def _powers(x: Value, p: int) -> Value:
    ensure(p > 0, f"p cannot be {p}")
    return power(apply("abs", widen(x)), p)


@operator("LRN")
def local_response_norm(
    x: Value, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, size: int
) -> Value:
    """A pool over the channels."""
    planes = (x.shape[0], 1, x.shape[1], index.product(x.shape[2:]))
    squares = views.reshaped(power(widen(x), 2), planes)
    means = windows.avg_pool(squares, (size, 1), 1, [((size - 1) // 2, size // 2), (0, 0)])
    divisor = power(add(mul(views.reshaped(means, x.shape), alpha), bias), beta)
    return cast(div(widen(x), divisor), x.dtype)
