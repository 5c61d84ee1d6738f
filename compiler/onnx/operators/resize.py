"""Resize and Upsample, one axis at a time.

The place that an element comes from is an exact quotient of integers, so no rounding error picks
the wrong neighbour, and sizes can stay named.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from fusec.compiler.builder import elementwise, indexing, reductions, views
from fusec.compiler.builder.core import BuildError, Value, ensure
from fusec.compiler.builder.elementwise import apply, arange, cast, widen
from fusec.compiler.onnx.errors import supported
from fusec.compiler.onnx.node import Floats, Ints, Node, Sizes, operator
from fusec.compiler.onnx.operators.arithmetic import (
    add,
    between,
    clamp,
    cubic,
    div,
    mul,
    ramp,
    repeated,
    sub,
    tent,
    trailed,
    where,
)
from fusec.compiler.onnx.operators.scaling import Stretch, by_scales, by_sizes
from fusec.compiler.onnx.operators.shapes import positions
from fusec.dialects import index
from fusec.dialects.graph import replaced
from fusec.dialects.index import Index
from fusec.dtypes import DType

_CROP = "tf_crop_and_resize"
_FIXED_POINT = 2**32
_UNROLLED_TAPS = 4


class _Line(NamedTuple):
    """Element `i` comes from `(slope * i + offset) / unit`."""

    slope: Index
    offset: Index
    unit: Index


_LINES: dict[str, Callable[[Index, Index, Index, Index], _Line]] = {
    "asymmetric": lambda old, new, up, down: _Line(down, 0, up),
    "align_corners": lambda old, new, up, down: _Line(old - 1, 0, index.maximum(new - 1, 1)),
    "half_pixel": lambda old, new, up, down: _Line(2 * down, down - up, 2 * up),
    "half_pixel_symmetric": lambda old, new, up, down: _Line(
        2 * down, (old - 1) * up - (new - 1) * down, 2 * up
    ),
    "pytorch_half_pixel": lambda old, new, up, down: _Line(
        2 * down, (down - up) * index.minimum(new - 1, 1), 2 * up
    ),
    "tf_half_pixel_for_nn": lambda old, new, up, down: _Line(2 * down, down, 2 * up),
}
_CENTRES = {"asymmetric": 0.0, "half_pixel": 0.5, "pytorch_half_pixel": 0.5}
_ROUNDINGS: dict[str, Callable[[Index], Index]] = {
    "floor": lambda unit: 0,
    "ceil": lambda unit: unit - 1,
    "round_prefer_floor": lambda unit: (unit - 1) // 2,
    "round_prefer_ceil": lambda unit: unit // 2,
}
"""What to add before a division by `unit` that rounds down."""


@dataclass(frozen=True)
class _Filter:
    weight: Callable[[Value], Value]
    radius: int
    antialias: bool = False
    exclude_outside: bool = False


@operator("Upsample")
def upsample(x: Value, scales: Floats, *, mode: str = "nearest") -> Value:
    """Also Resize as opset 10 has it."""
    ensure(mode in ("nearest", "linear"), f"the mode '{mode}' is unknown")
    y = x if mode == "nearest" else _widened(x)
    for axis in _in_order(by_scales(x, range(x.rank), scales)):
        rounding = "ceil" if index.at_most(axis.up, axis.down) else "floor"
        y = _resized(y, axis, "asymmetric", rounding if mode == "nearest" else _Filter(tent, 1))
    return cast(y, x.dtype)


@operator("Resize")
def resize(
    node: Node,
    x: Value,
    roi: Value | None = None,
    scales: Floats = (),
    sizes: Sizes = (),
    *,
    antialias: bool = False,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    if node.version < 11 and roi:
        scales = tuple(node.context.demand(roi, "input 'scales'", numbers=True).ravel().tolist())
        return upsample(x, scales, mode=mode)
    transform = coordinate_transformation_mode
    methods: dict[str, _Filter | str] = {
        "nearest": nearest_mode,
        "linear": _Filter(tent, 1, antialias, exclude_outside),
        "cubic": _Filter(partial(cubic, a=cubic_coeff_a), 2, antialias, exclude_outside),
    }
    for name, known in (mode, methods), (nearest_mode, _ROUNDINGS), (transform, [*_LINES, _CROP]):
        ensure(name in known, f"the mode '{name}' is unknown")
    supported(mode == "nearest" or "for_nn" not in transform, f"{transform} is only for 'nearest'")
    ensure(bool(scales) != bool(sizes), "it needs either scales or sizes")
    chosen = positions(x, axes) or range(x.rank)
    plan = (
        by_sizes(x, chosen, sizes, keep_aspect_ratio_policy)
        if sizes
        else by_scales(x, chosen, scales)
    )
    y = x if mode == "nearest" else _widened(x)
    if transform == _CROP:
        supported(sizes, f"ONNX's text and its runtimes disagree on {_CROP} with scales")
        y = _cropped(node, y, plan, roi, methods[mode], extrapolation_value)
    else:
        for axis in _in_order(plan):
            y = _resized(y, axis, transform, methods[mode])
    return cast(y, x.dtype)


def _widened(x: Value) -> Value:
    supported(x.dtype.is_float, "ONNX does not say how interpolated integers are rounded")
    return widen(x)


def _in_order(plan: Sequence[Stretch]) -> list[Stretch]:
    """The last axis is read element by element, so its turn comes when the tensor is smallest."""
    changed = [axis for axis in plan if axis.up != axis.down]
    shrinking = [axis for axis in changed if index.estimate(axis.new - axis.old) < 0]
    return shrinking + [axis for axis in reversed(changed) if axis not in shrinking]


def _resized(x: Value, axis: Stretch, transform: str, method: _Filter | str) -> Value:
    slope, offset, unit = _LINES[transform](axis.old, axis.new, axis.up, axis.down)
    if isinstance(method, str) and axis.new != 0:
        if axis.inexact and transform in _CENTRES:
            # Where 0.6 would tie, the rounding of the division picks the neighbour, as in runtimes.
            centres = add(arange(x.builder, axis.new, dtype=DType.F32), _CENTRES[transform])
            places = sub(div(centres, axis.inexact), _CENTRES[transform])
            if transform == "pytorch_half_pixel":
                places = mul(places, index.minimum(axis.new - 1, 1))
            return _at_floats(x, axis, places, method)
        first = offset + _ROUNDINGS[method](unit)
        if view := _as_view(x, axis, _Line(slope, first, unit)):
            return view
    return _sampled(x, axis, ramp(x.builder, axis.new, slope, offset), unit, method)


def _as_view(x: Value, axis: Stretch, line: _Line) -> Value | None:
    """Rounding `line` down may just repeat each element, or skip some at a fixed step."""
    at, (slope, offset, unit) = axis.position, line
    if not (isinstance(slope, int) and isinstance(offset, int) and isinstance(unit, int)):
        return None
    if 0 <= offset < slope and unit % slope == 0 and axis.new == axis.old * (unit // slope):
        return repeated(x, at, unit // slope)
    start, step = offset // unit, slope // unit
    within = start >= 0 and x.builder.proves(axis.old - 1 - start - (axis.new - 1) * step)
    if step and slope % unit == 0 and within:
        steps = [step if each == at else 1 for each in range(x.rank)]
        origin = replaced((0,) * x.rank, at, start)
        return views.strided(x, origin, steps, replaced(x.shape, at, axis.new))
    return None


def _sampled(x: Value, axis: Stretch, places: Value, unit: Index, method: _Filter | str) -> Value:
    """`x` at `places / unit` along one axis."""
    if axis.new == 0:
        return views.section(x, axis.position, 0, 0)
    x.builder.require(axis.old - 1, f"axis {axis.position} of {x} is empty")
    if isinstance(method, _Filter):
        return _filtered(x, axis, places, unit, method)
    nearest = apply("floordiv", add(places, _ROUNDINGS[method](unit)), unit)
    return indexing.take(x, clamp(nearest, 0, axis.old - 1), axis.position)


def _at_floats(x: Value, axis: Stretch, places: Value, method: _Filter | str) -> Value:
    return _sampled(x, axis, cast(mul(places, _FIXED_POINT), DType.I64), _FIXED_POINT, method)


def _filtered(x: Value, axis: Stretch, places: Value, unit: Index, method: _Filter) -> Value:
    builder, at = x.builder, axis.position
    stretched = method.antialias and not builder.proves(axis.up - axis.down)
    width = builder.maximum(axis.up, axis.down) if stretched else axis.up
    radius = index.ceil_div(method.radius * width, axis.up)
    taps = trailed(ramp(builder, 2 * radius, start=1 - radius), 1)
    sources = add(taps, apply("floordiv", places, unit))
    distances = div(cast(sub(mul(sources, unit), places), x.dtype), unit)
    weights = method.weight(div(mul(distances, axis.up), width) if stretched else distances)
    if method.exclude_outside:
        weights = where(between(sources, 0, axis.old - 1), weights, 0)
    if stretched or method.exclude_outside:
        weights = div(weights, reductions.reduce("sum", weights, 0))
    sources, weights = clamp(sources, 0, axis.old - 1), trailed(weights, x.rank - at - 1)
    if isinstance(radius, int) and 2 * radius <= _UNROLLED_TAPS:
        rows = ([indexing.take(y, tap, 0) for y in (sources, weights)] for tap in range(2 * radius))
        return add(*(mul(indexing.take(x, source, at), weight) for source, weight in rows))
    return reductions.reduce("sum", mul(indexing.take(x, sources, at), weights), at)


def _cropped(
    node: Node,
    x: Value,
    plan: Sequence[Stretch],
    roi: Value | None,
    method: _Filter | str,
    outside: float,
) -> Value:
    """The region is given in floats, and may be data."""
    if roi is None or roi.shape != (2 * len(plan),):
        raise BuildError(f"{_CROP} needs a region of {2 * len(plan)} numbers")
    roi, masks = widen(roi), list[Value]()
    for number, axis in enumerate(plan):
        start, end = (indexing.take(roi, at, 0) for at in (number, number + len(plan)))
        if (node.number(start), node.number(end), axis.new) == (0, 1, axis.old):
            continue
        last, steps = axis.old - 1, arange(x.builder, axis.new, dtype=roi.dtype)
        spread = div(mul(mul(steps, sub(end, start)), last), index.maximum(axis.new - 1, 1))
        single = apply("eq", elementwise.literal(x.builder, axis.new), 1)
        places = where(single, mul(mul(add(start, end), 0.5), last), add(mul(start, last), spread))
        masks.append(trailed(between(places, 0, last), x.rank - axis.position - 1))
        x = _at_floats(x, axis, clamp(places, 0, last), method)
    for inside in masks:
        x = where(inside, x, cast(node.constant(outside, DType.F32), x.dtype))
    return x
