"""Convolutions, and the geometry of windows."""

from collections.abc import Sequence

from fusec.compiler.builder import elementwise, views, windows
from fusec.compiler.builder.core import Builder, Value, ensure, shape_text
from fusec.compiler.onnx.errors import supported
from fusec.compiler.onnx.node import Ints, operator
from fusec.compiler.onnx.operators.arithmetic import add, ramp, trailed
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


@operator("ConvTranspose")
def conv_transpose(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    rank, builder = x.rank - 2, x.builder
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    sides = padding(x, w.shape[2:], auto_pad, pads, strides, dilations)
    extras = output_padding or (0,) * rank
    ensure(min(extras) >= 0, "output_padding is negative")
    if output_shape or auto_pad.startswith("SAME"):
        sides.clear()
        goals = output_shape[-rank:] or [n * s for n, s in zip(x.shape[2:], strides, strict=True)]
        geometry = zip(x.shape[2:], w.shape[2:], strides, dilations, extras, goals, strict=True)
        for extent, size, stride, dilation, extra, goal in geometry:
            total = (extent - 1) * stride + (size - 1) * dilation + 1 + extra - goal
            # A given shape may ask for an output_padding. Past that, runtimes disagree.
            room = total + (max(stride - 1 - extra, 0) if output_shape else 0)
            problem = "a result that is larger than its windows reach is not supported"
            supported(not builder.proves(-1 - room), problem)
            builder.require(room, problem)
            before = builder.maximum(total + (auto_pad != "SAME_UPPER"), 0) // 2
            sides.append((before, total - before))
    # Padding cuts the result short. Where it has to grow instead, no window reaches.
    ends = [after - extra for (_, after), extra in zip(sides, extras, strict=True)]
    cuts = [(before, builder.maximum(end, 0)) for (before, _), end in zip(sides, ends, strict=True)]
    y = windows.conv_transpose(x, w, None, strides, cuts, 0, group, dilations)
    y = elementwise.pad(y, [(0, builder.maximum(-end, 0)) for end in (0, 0, *ends)])
    return with_bias(y, bias)


def with_bias(y: Value, bias: Value | None) -> Value:
    if bias is None:
        return y
    bias = views.conform(bias, y.shape[1:2], f"the bias {bias} does not fit {y}")
    return add(y, trailed(bias, y.rank - 2))


def reached(
    builder: Builder, count: Index, size: Index, stride: int, dilation: int, before: Index
) -> Value:
    """The place that each tap of each window reads along one axis, as [count, size]."""
    starts = ramp(builder, count, stride, -before)
    return add(trailed(starts, 1), ramp(builder, size, dilation))
