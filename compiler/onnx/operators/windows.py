"""Convolutions and pools."""

from collections.abc import Sequence

from fusec.compiler.builder import reductions, windows
from fusec.compiler.builder.core import Value, ensure, shape_text
from fusec.compiler.onnx.errors import supported
from fusec.compiler.onnx.node import Ints, Node, operator
from fusec.dialects import index
from fusec.dialects.index import Index


def padding(
    x: Value, window: Sequence[Index], auto_pad: str, pads: Ints, strides: Ints, dilations: Ints
) -> list[tuple[Index, Index]]:
    """The [before, after] pair of each spatial axis."""
    rank = len(window)
    ensure(rank == x.rank - 2, f"a window of {shape_text(window)} does not fit {x}")
    supported(rank <= 3, "more than three spatial dimensions are not supported")
    if auto_pad in ("NOTSET", "VALID", ""):
        pads = pads if pads and auto_pad != "VALID" else (0,) * (2 * rank)
        ensure(len(pads) == 2 * rank, f"{x} needs {2 * rank} pads, not {len(pads)}")
        return list(zip(pads[:rank], pads[rank:], strict=True))
    ensure(auto_pad in ("SAME_UPPER", "SAME_LOWER"), f"auto_pad cannot be '{auto_pad}'")
    pairs: list[tuple[Index, Index]] = []
    geometry = zip(x.shape[2:], window, strides or [1] * rank, dilations or [1] * rank, strict=True)
    for extent, size, stride, dilation in geometry:
        reached = (index.ceil_div(extent, stride) - 1) * stride + (size - 1) * dilation + 1
        total = x.builder.maximum(reached - extent, 0)
        less, more = total // 2, total - total // 2
        pairs.append((less, more) if auto_pad == "SAME_UPPER" else (more, less))
    return pairs


@operator("Conv")
def conv(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """`kernel_shape` only repeats the shape of the weights."""
    sides = padding(x, w.shape[2:], auto_pad, pads, strides, dilations)
    return windows.conv(x, w, bias, strides or 1, sides, dilations or 1, group)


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
) -> Value:
    supported(node.output_count == 1, "its indices are not supported")
    sides = padding(x, kernel_shape, auto_pad, pads, strides, dilations)
    return windows.max_pool(x, kernel_shape, strides or 1, sides, dilations or 1, ceil_mode)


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
