"""Operators that interpolate an image at places that tensors hold."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from fusec.compiler.builder import contractions, indexing, reductions, views, windows
from fusec.compiler.builder.core import Value, ensure, shape_text
from fusec.compiler.builder.elementwise import apply, arange, cast, widen
from fusec.compiler.onnx.errors import supported
from fusec.compiler.onnx.node import Ints, Node, Sizes, operator
from fusec.compiler.onnx.operators.arithmetic import (
    add,
    between,
    clamp,
    cubic,
    div,
    mul,
    ramp,
    sub,
    tent,
    trailed,
    where,
)
from fusec.compiler.onnx.operators.windows import padding, reached, with_bias
from fusec.dialects import index
from fusec.dialects.index import Index
from fusec.dtypes import DType

MAX_CORNERS = 64
"""The elements that one sample is made from."""

_FILTERS: dict[str, tuple[Sequence[int], Callable[[Value], Value]]] = {
    "linear": ((0, 1), tent),
    "cubic": ((-1, 0, 1, 2), partial(cubic, a=-0.75)),
}


class _Tap(NamedTuple):
    """A neighbour along one axis. Its place is a whole number, held in a float."""

    place: Value
    weight: Value | None


def _taps(place: Value, mode: str = "linear") -> list[_Tap]:
    if mode == "nearest":
        return [_Tap(apply("round", place), None)]
    (steps, weight), below = _FILTERS[mode], apply("floor", place)
    return [_Tap(add(below, step), weight(sub(sub(place, below), step))) for step in steps]


def _corners(x: Value, image: Value, taps: Sequence[Sequence[_Tap]]) -> list[Value]:
    """The weighted neighbours of each point, as [*points, channels]. Outside `x` they are zero.

    `image` picks from the batch. With the channels last, one look-up serves them all.
    """
    count = index.product(map(len, taps))
    supported(index.at_most(count, MAX_CORNERS), f"{x} has too many spatial dimensions")
    pixels = views.flatten(views.transpose(x, [0, *range(2, x.rank), 1]), 0, -2)
    corners: list[Value] = []
    for corner in product(*taps):
        flat, tests = image, list[Value]()
        for (place, _), extent in zip(corner, x.shape[2:], strict=True):
            flat = add(mul(flat, extent), clamp(cast(place, DType.I64), 0, extent - 1))
            tests.append(between(place, 0, extent - 1))
        value = indexing.take(pixels, flat, 0)
        if weights := [weight for _, weight in corner if weight]:
            value = mul(widen(value), trailed(reduce(mul, weights), 1))
        corners.append(where(trailed(reduce(partial(apply, "and"), tests), 1), value, 0))
    return corners


def _channels_first(y: Value) -> Value:
    return views.transpose(y, [0, y.rank - 1, *range(1, y.rank - 1)])


@operator("GridSample")
def grid_sample(
    x: Value,
    grid: Value,
    *,
    align_corners: bool = False,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Value:
    mode, rank = mode.removeprefix("bi"), x.rank - 2
    ensure(mode in (*_FILTERS, "nearest"), f"the mode '{mode}' is unknown")
    ensure(padding_mode in ("zeros", "border", "reflection"), f"'{padding_mode}' is unknown")
    supported(x.dtype.is_float or mode == "nearest", "interpolating integers is not supported")
    problem = f"the grid {grid} does not fit {x}"
    ensure(rank > 0 and grid.rank == x.rank, problem)
    grid = views.conform(widen(grid), (x.shape[0], *grid.shape[1:-1], rank), problem)
    grid = cast(grid, DType.F64) if x.dtype is DType.F64 else grid
    taps: list[list[_Tap]] = []
    for axis, extent in enumerate(x.shape[2:]):
        span = extent - align_corners
        place = mul(add(indexing.take(grid, rank - 1 - axis, -1), 1), span)
        place = mul(place if align_corners else sub(place, 1), 0.5)
        found = _taps(place, mode)
        if padding_mode == "reflection":
            found = [_Tap(_reflected(at, span, align_corners), weight) for at, weight in found]
        if padding_mode != "zeros":
            found = [_Tap(clamp(at, 0, extent - 1), weight) for at, weight in found]
        taps.append(found)
    source = cast(x, grid.dtype) if mode != "nearest" and grid.dtype is DType.F64 else x
    corners = _corners(source, trailed(arange(x.builder, x.shape[0]), rank), taps)
    return cast(_channels_first(add(*corners)), x.dtype)


def _reflected(place: Value, span: Index, align_corners: bool) -> Value:
    """The mirrors stand at the centres of the outer elements, or else at their edges."""
    margin = 0 if align_corners else 0.5
    phase = apply("mod", apply("abs", add(place, margin)), index.maximum(2 * span, 1))
    return sub(apply("minimum", phase, sub(2 * span, phase)), margin)


@operator("AffineGrid")
def affine_grid(theta: Value, size: Sizes, *, align_corners: bool = False) -> Value:
    """ONNX's body for this squeezes the batch, which would set a batch of one apart."""
    rank = len(size) - 2
    theta = views.conform(theta, (size[0], rank, rank + 1), f"{theta} does not fit the size")
    matrix = views.reshaped(widen(theta), (size[0], *[1] * rank, rank, rank + 1))
    grid = indexing.take(matrix, rank, -1)
    for axis, extent in enumerate(views.checked_shape(theta.builder, size[2:])):
        places = cast(ramp(theta.builder, extent, 2, 1 - extent), matrix.dtype)
        places = trailed(div(places, index.maximum(extent - align_corners, 1)), rank - axis)
        grid = add(grid, mul(indexing.take(matrix, rank - 1 - axis, -1), places))
    return cast(grid, theta.dtype)


@operator("RoiAlign")
def roi_align(
    node: Node,
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    supported(sampling_ratio > 0, "with no sampling_ratio, the number of samples depends on data")
    default = "half_pixel" if node.version >= 16 else "output_half_pixel"
    transform = coordinate_transformation_mode or default
    ensure(transform in ("half_pixel", "output_half_pixel"), f"the mode '{transform}' is unknown")
    ensure(mode in ("avg", "max"), f"the mode '{mode}' is unknown")
    problem = f"the regions {rois} and their images {batch_indices} do not fit {x}"
    ensure(x.rank == 4 and batch_indices.rank == 1, problem)
    rois = mul(views.conform(widen(rois), (*batch_indices.shape, 4), problem), spatial_scale)
    left, top, right, bottom = views.split(sub(rois, 0.5 * (transform == "half_pixel")), 4, 1)

    def taps(axis: int, start: Value, end: Value, bins: int) -> list[_Tap]:
        size = sub(end, start)
        size = size if transform == "half_pixel" else apply("maximum", size, 1)
        samples = add(arange(x.builder, bins * sampling_ratio, dtype=size.dtype), 0.5)
        place = add(start, mul(samples, div(size, bins * sampling_ratio)))
        # Up to one element outside, the edge is repeated.
        extent = x.shape[axis]
        place = where(between(place, -1, extent), clamp(place, 0, extent - 1), -2)
        return _taps(views.expand_dims(place, 4 - axis))

    images = trailed(indexing.take(arange(x.builder, x.shape[0]), batch_indices, 0), 2)
    across = [taps(2, top, bottom, output_height), taps(3, left, right, output_width)]
    # ONNX takes the largest of the weighted corners, not of their sums.
    samples = reduce(
        add if mode == "avg" else partial(apply, "maximum"), _corners(x, images, across)
    )
    bins = (output_height, sampling_ratio, output_width, sampling_ratio)
    samples = views.reshaped(samples, (samples.shape[0], *bins, x.shape[1]))
    pool = reductions.mean if mode == "avg" else partial(reductions.reduce, "max")
    return cast(_channels_first(pool(samples, (2, 4))), x.dtype)


@operator("DeformConv")
def deform_conv(
    x: Value,
    w: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """Samples what each tap reads, and multiplies that by the weights."""
    builder, batch, window, rank = x.builder, x.shape[0], w.shape[2:], x.rank - 2
    sides = padding(x, window, "NOTSET", pads, strides, dilations)
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    space = windows.conv(x, w, None, strides, sides, dilations, group).shape[2:]
    images, size, points = batch * offset_group, index.product(window), index.product(space)

    def per_tap(y: Value, count: int) -> Value:
        shape = (batch, offset_group * size * count, *space)
        y = views.conform(widen(y), shape, f"{y} should have the shape {shape_text(shape)}")
        return views.reshaped(y, (images, *window, count, *space))

    shifts, taps = per_tap(offset, rank), list[list[_Tap]]()
    for axis, (before, _) in enumerate(sides):
        usual = reached(builder, space[axis], window[axis], strides[axis], dilations[axis], before)
        shape = [n if at % rank == axis else 1 for at, n in enumerate((*window, *space))]
        usual = cast(views.reshaped(views.transpose(usual), shape), shifts.dtype)
        taps.append(_taps(add(usual, indexing.take(shifts, axis, 1 + rank))))
    share = views.exact_share(builder, x.shape[1], offset_group, f"offset_group does not fit {x}")
    planes = views.reshaped(x, (images, share, *x.shape[2:]))
    columns = add(*_corners(planes, trailed(arange(builder, images), 2 * rank), taps))
    if mask:
        columns = mul(columns, views.reshaped(per_tap(mask, 1), (*columns.shape[:-1], 1)))
    columns = views.reshaped(_channels_first(columns), (batch, group, w.shape[1] * size, points))
    weights = views.reshaped(widen(w), (group, w.shape[0] // group, w.shape[1] * size))
    y = views.reshaped(contractions.matmul(weights, columns), (batch, w.shape[0], *space))
    return cast(with_bias(y, bias and widen(bias)), x.dtype)
