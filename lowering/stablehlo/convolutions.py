"""Convolutions. Each gradient is a convolution too, of rearranged operands."""

from collections.abc import Sequence
from string import ascii_uppercase

from fusec.dialects import graph
from fusec.lowering.stablehlo.einsums import Factor, accumulator, einsum, factors
from fusec.lowering.stablehlo.indexing import take
from fusec.lowering.stablehlo.views import pad, reshape, reverse, swap_axes
from fusec.lowering.stablehlo.windows import Window, padding, windows_of
from fusec.lowering.stablehlo.writer import Value


def convolution(op: graph.ConvolutionOp, left: Value, right: Value, precision: str) -> Value:
    """The sums are in the accumulator's type."""
    x, w, y = (each.shape for each in op.roles)
    windows, groups = windows_of(op, w[2:], y[2:]), op.groups.data
    if isinstance(op, graph.ConvGradInputOp):
        windows = [
            Window(v.size, extent, 1, v.dilation, v.reach - 1 - v.before, spacing=v.stride)
            for v, extent in zip(windows, x[2:], strict=True)
        ]
        by_group = reshape(right, [groups, w[0] // groups, *w[1:]])
        mirrored = reshape(swap_axes(by_group, 1, 2), [x[1], w[0] // groups, *w[2:]])
        return _convolve(left, reverse(mirrored, range(2, len(w))), windows, groups, precision)
    if isinstance(op, graph.ConvGradWeightOp):  # The batch is summed over, as channels usually are.
        windows = [Window(v.count, v.size, v.dilation, v.stride, v.before) for v in windows]
        by_group = reshape(left, [x[0], groups, w[1], *x[2:]])
        images = reshape(swap_axes(by_group, 0, 2), [w[1], groups * x[0], *x[2:]])
        return swap_axes(
            _convolve(images, swap_axes(right, 0, 1), windows, groups, precision), 0, 1
        )
    return _convolve(left, right, windows, groups, precision)


def _convolve(x: Value, w: Value, windows: Sequence[Window], groups: int, precision: str) -> Value:
    shape = (x.shape[0], w.shape[0], *(each.count for each in windows))
    if x.dtype.is_integer:
        return reshape(_as_product(x, w, windows, groups, precision), shape)
    x, w = factors(x, w)
    space = ", ".join(map(str, range(len(windows))))
    head = (
        f"stablehlo.convolution({x.name}, {w.name}) "
        f"dim_numbers = [b, f, {space}]x[o, i, {space}]->[b, f, {space}], "
        f"window = {{stride = {[each.stride for each in windows]}, pad = {padding(x, windows)}, "
        f"lhs_dilate = {[each.spacing for each in windows]}, "
        f"rhs_dilate = {[each.dilation for each in windows]}}} "
        f"{{batch_group_count = 1 : i64, feature_group_count = {groups} : i64, precision_config = "
        f"[#stablehlo<precision {precision}>, #stablehlo<precision {precision}>]}}"
    )
    return x.writer.op(head, [x, w], accumulator(x.dtype), shape)


def _as_product(
    x: Value, w: Value, windows: Sequence[Window], groups: int, precision: str
) -> Value:
    """XLA convolves on a GPU only through cuDNN, which has no sums of `i32`."""
    before = (0, 0, *(each.before for each in windows))
    after = (0, 0, *(each.after(n) for each, n in zip(windows, x.shape[2:], strict=True)))
    x = pad(x, before, after, 0, between=(0, 0, *(each.spacing - 1 for each in windows)))
    for axis, window in reversed(list(enumerate(windows, 2))):
        position, tap = (x.writer.iota((window.count, window.size), n) for n in (0, 1))
        x = take(x, position * window.stride + tap * window.dilation, axis)
    space = ascii_uppercase[: 2 * len(windows)]
    patches = Factor(reshape(x, [x.shape[0], groups, w.shape[1], *x.shape[2:]]), f"ngi{space}")
    filters = Factor(reshape(w, [groups, w.shape[0] // groups, *w.shape[1:]]), f"goi{space[1::2]}")
    return einsum(patches, filters, f"ngo{space[::2]}", precision)
