"""Convolutions and pools, with PyTorch's layouts and defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from fusec.compiler.builder import views
from fusec.compiler.builder.contractions import in_one_type
from fusec.compiler.builder.core import Builder, Value, checked_size, ensure, shape_text
from fusec.compiler.builder.elementwise import apply, cast, full, pad, widen
from fusec.dialects import graph, index
from fusec.dialects.attributes import Tensor
from fusec.dialects.index import Index, Shape

T = TypeVar("T")
Steps: TypeAlias = int | Sequence[int]
Extents: TypeAlias = Index | Sequence[Index]
Padding: TypeAlias = Index | str | Sequence[Index | Sequence[Index]]
"""For all dimensions, or for each a number or a [before, after] pair; or "same" or "valid"."""


def _each(name: str, value: T | Sequence[T], count: int) -> tuple[T, ...]:
    given: tuple[Any, ...] = tuple(value) if isinstance(value, Sequence) else (value,)  # pyright: ignore[reportUnknownArgumentType]
    ensure(len(given) in (1, count), f"{name} needs 1 or {count} entries, not {len(given)}")
    return given * (count // len(given))


def sides(
    padding: Index | Sequence[Index | Sequence[Index]], rank: int
) -> list[tuple[Index, Index]]:
    """The [before, after] pair of each dimension."""
    entries: Sequence[Extents] = _each("the padding", padding, rank)
    pairs: list[Shape] = [_each("the padding of one axis", entry, 2) for entry in entries]
    return [(before, after) for before, after in pairs]


@dataclass(frozen=True)
class _Window:
    """How a window moves along one dimension."""

    size: Index
    stride: int
    dilation: int
    before: Index = 0
    after: Index = 0

    @property
    def reach(self) -> Index:
        return (self.size - 1) * self.dilation + 1


def _spatial_rank(x: Tensor) -> int:
    ensure(3 <= x.rank <= 5, f"{x} is not [batch, channels] and 1 to 3 spatial dimensions")
    return x.rank - 2


def _windows(
    builder: Builder, x: Tensor, size: Extents, stride: Steps, padding: Padding, dilation: Steps
) -> list[_Window]:
    rank = _spatial_rank(x)
    sizes: Shape = _each("the window", size, rank)
    strides: tuple[int, ...] = _each("stride", stride, rank)
    dilations: tuple[int, ...] = _each("dilation", dilation, rank)
    for name, steps in (("the window", sizes), ("stride", strides), ("dilation", dilations)):
        for step in steps:
            builder.require(checked_size(step) - 1, f"{name} {shape_text(steps)} is not positive")
    windows = list(map(_Window, sizes, strides, dilations))
    if padding == "same":
        ensure(set(strides) == {1}, 'padding="same" needs a stride of 1')
        padding = [((each.reach - 1) // 2, each.reach // 2) for each in windows]
    elif isinstance(padding, str):
        ensure(padding == "valid", f'padding is "same", "valid" or numbers, not "{padding}"')
        padding = 0
    pairs = sides(padding, rank)
    for width in (width for pair in pairs for width in pair):
        builder.require(checked_size(width), f"the padding {width} is negative")
    return [
        replace(window, before=before, after=after)
        for window, (before, after) in zip(windows, pairs, strict=True)
    ]


def _positions(
    builder: Builder, x: Tensor, windows: Sequence[_Window], ceil_mode: bool = False
) -> Shape:
    """How many places each window takes in `x`."""
    counts: list[Index] = []
    for axis, (extent, window) in enumerate(zip(x.shape[2:], windows, strict=True), 2):
        room = extent + window.before + window.after - window.reach
        room += window.stride - 1 if ceil_mode else 0
        builder.require(room, f"a window of {window.reach} does not fit axis {axis} of {x}")
        count = room // window.stride + 1
        if ceil_mode:  # No window starts beyond the input.
            count = builder.minimum(count, index.ceil_div(extent + window.before, window.stride))
        counts.append(count)
    return tuple(counts)


def _properties(windows: Sequence[_Window]) -> dict[str, Any]:
    return {
        "stride": tuple(each.stride for each in windows),
        "padding": tuple(each.before for each in windows),
        "dilation": tuple(each.dilation for each in windows),
    }


# Convolutions


def _check_weights(x: Tensor, w: Tensor, groups: int) -> None:
    _spatial_rank(x)
    ensure(x.rank == w.rank, f"the input {x} and the weights {w} differ in rank")
    ensure(
        groups > 0 and w.shape[0] % groups == 0,
        f"{groups} groups do not divide axis 0 of the weights {w}",
    )


def _forward(
    builder: Builder,
    x: Tensor,
    w: Tensor,
    stride: Steps,
    padding: Padding,
    dilation: Steps,
    groups: int,
) -> tuple[Shape, Shape, dict[str, Any]]:
    """The input's and the output's shape, and the properties that the gradients share."""
    _check_weights(x, w, groups)
    channels = w.shape[1] * groups
    grouping = f" in {groups} groups" if groups > 1 else ""
    problem = f"the weights {w} take {channels} channels{grouping}, but {x} has {x.shape[1]}"
    builder.unify(x.shape[1], channels, problem)
    windows = _windows(builder, x, w.shape[2:], stride, padding, dilation)
    output = (x.shape[0], w.shape[0], *_positions(builder, x, windows))
    return graph.replaced(x.shape, 1, channels), output, {**_properties(windows), "groups": groups}


def _with_bias(y: Value, bias: Value | None) -> Value:
    if bias is None:
        return y
    channels = y.shape[1]
    y, bias = in_one_type((y, bias))
    bias = views.conform(bias, (channels,), f"the bias {bias} does not fit {channels} channels")
    return apply("add", y, views.reshaped(bias, (channels, *[1] * (y.rank - 2))))


def _as_output(dy: Value, shape: Shape) -> Value:
    return views.conform(dy, shape, f"the convolution gives {shape_text(shape)}, but dy is {dy}")


def conv(
    x: Value,
    w: Value,
    bias: Value | None = None,
    stride: Steps = 1,
    padding: Padding = 0,
    dilation: Steps = 1,
    groups: int = 1,
) -> Value:
    x, w = in_one_type((x, w))
    x_shape, y_shape, properties = _forward(
        x.builder, x.tensor, w.tensor, stride, padding, dilation, groups
    )
    return _with_bias(views.leading(x, x_shape).then(graph.ConvOp, y_shape, w, **properties), bias)


def conv_grad_input(
    dy: Value,
    w: Value,
    input_shape: Sequence[Index],
    stride: Steps = 1,
    padding: Padding = 0,
    dilation: Steps = 1,
    groups: int = 1,
) -> Value:
    dy, w = in_one_type((dy, w))
    x = Tensor(dy.dtype, views.checked_shape(dy.builder, input_shape))
    x_shape, y_shape, properties = _forward(
        dy.builder, x, w.tensor, stride, padding, dilation, groups
    )
    return _as_output(dy, y_shape).then(graph.ConvGradInputOp, x_shape, w, **properties)


def conv_grad_weight(
    x: Value,
    dy: Value,
    weight_shape: Sequence[Index],
    stride: Steps = 1,
    padding: Padding = 0,
    dilation: Steps = 1,
    groups: int = 1,
) -> Value:
    x, dy = in_one_type((x, dy))
    w = Tensor(x.dtype, views.checked_shape(x.builder, weight_shape))
    x_shape, y_shape, properties = _forward(
        x.builder, x.tensor, w, stride, padding, dilation, groups
    )
    x, dy = views.leading(x, x_shape), _as_output(dy, y_shape)
    return x.then(graph.ConvGradWeightOp, w.shape, dy, **properties)


def conv_transpose(
    x: Value,
    w: Value,
    bias: Value | None = None,
    stride: Steps = 1,
    padding: Padding = 0,
    output_padding: Steps = 0,
    groups: int = 1,
    dilation: Steps = 1,
) -> Value:
    """The weights are [in, out / groups, *window]."""
    x, w = in_one_type((x, w))
    _check_weights(x.tensor, w.tensor, groups)
    problem = f"the weights {w} take {w.shape[0]} channels, but {x} has {x.shape[1]}"
    x = views.conform(x, graph.replaced(x.shape, 1, w.shape[0]), problem)
    windows = _windows(x.builder, x.tensor, w.shape[2:], stride, padding, dilation)
    extras: tuple[int, ...] = _each("output_padding", output_padding, len(windows))
    shape = [x.shape[0], w.shape[1] * groups]
    for extent, each, extra in zip(x.shape[2:], windows, extras, strict=True):
        ensure(
            0 <= extra < max(each.stride, each.dilation),
            f"output_padding {extra} must be from 0 to less than the stride or the dilation",
        )
        shape.append((extent - 1) * each.stride + each.reach + extra - each.before - each.after)
        x.builder.require(shape[-1], f"the padding is wider than the result for {x}")
    y = x.then(graph.ConvGradInputOp, shape, w, **_properties(windows), groups=groups)
    return _with_bias(y, bias)


# Pools


def _pool(kind: str, x: Value, windows: Sequence[_Window], positions: Shape) -> Value:
    sizes = tuple(each.size for each in windows)
    shape = x.shape[:2] + positions
    return x.then(graph.PoolOp, shape, kind=kind, window=sizes, **_properties(windows))


def _pool_windows(
    x: Value, size: Extents, stride: Steps | None, padding: Padding, dilation: Steps
) -> list[_Window]:
    if stride is None:
        sizes: Shape = _each("the window", size, _spatial_rank(x.tensor))
        stride = [each for each in sizes if isinstance(each, int)]
        ensure(len(stride) == len(sizes), f"the window {shape_text(sizes)} needs a fixed stride")
    return _windows(x.builder, x.tensor, size, stride, padding, dilation)


def max_pool(
    x: Value,
    size: Extents,
    stride: Steps | None = None,
    padding: Padding = 0,
    dilation: Steps = 1,
    ceil_mode: bool = False,
) -> Value:
    windows = _pool_windows(x, size, stride, padding, dilation)
    return _pool("max", x, windows, _positions(x.builder, x.tensor, windows, ceil_mode))


def avg_pool(
    x: Value,
    size: Extents,
    stride: Steps | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    dilation: Steps = 1,
) -> Value:
    ensure(x.dtype.is_float, f"not defined for {x}; cast to a float type")
    windows = _pool_windows(x, size, stride, padding, dilation)
    positions = _positions(x.builder, x.tensor, windows, ceil_mode)
    sums = _pool("sum", widen(x), windows, positions)
    widths = [(each.before, each.after) for each in windows]
    if not ceil_mode and (count_include_pad or set(widths) == {(0, 0)}):
        return cast(apply("div", sums, index.product(each.size for each in windows)), x.dtype)
    # Windows at the edge hold fewer elements. Pooling ones counts them.
    ones = full(x.builder, (1, 1, *x.shape[2:]), 1, sums.dtype)
    if count_include_pad:
        ones = pad(ones, [(0, 0), (0, 0), *widths], 1)
        windows = [replace(each, before=0, after=0) for each in windows]
    return cast(apply("div", sums, _pool("sum", ones, windows, positions)), x.dtype)
