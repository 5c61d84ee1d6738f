"""Boxes of a nest's domain, and the loops that cut them up and walk through them."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fusec.dialects.index import (
    Axis,
    Index,
    at_most,
    ceil_div,
    flatten,
    maximum,
    minimum,
    product,
    terms,
    unflatten,
)
from fusec.dialects.schedule import Loops
from fusec.dialects.term import Axes
from fusec.lowering.builder import Builder
from fusec.lowering.points import Point


class Span(NamedTuple):
    start: Index
    length: Index
    capacity: Index
    """The most that the length can be. It depends on no loop."""


Box = Mapping[Axis, Span]


def whole(axes: Axes) -> dict[Axis, Span]:
    return {axis: Span(0, axis.extent, axis.extent) for axis in axes}


def length_of(box: Box, axes: Axes) -> Index:
    return product(box[axis].length for axis in axes)


def capacity_of(box: Box, axes: Axes) -> Index:
    return product(box[axis].capacity for axis in axes)


def place_in(box: Box, axes: Axes) -> Index:
    """A point's row-major position among the box's points."""
    return flatten([a - box[a].start for a in axes], [box[a].length for a in axes])


def point_of(box: Box, axes: Axes, place: Index) -> dict[Axis, Index]:
    steps = unflatten(place, [box[axis].length for axis in axes])
    return {axis: box[axis].start + step for axis, step in zip(axes, steps, strict=True)}


def piece(builder: Builder, span: Span, size: Index, number: Index, even_empty: bool) -> Span:
    """One of the pieces of `size` that a span is cut into."""
    start = number * size
    if span.length % size == 0 and (not even_empty or at_most(1, span.length)):
        return Span(span.start + start, size, size)
    # A factor that all lengths share stays visible, so that loops can do without tails.
    factor = math.gcd(*(scale for each in (span.length, size) for _, scale in terms(each)))
    length = minimum(size // factor, (span.length - start) // factor)
    if not isinstance(length, int):
        length = builder.bind(builder.index(length), size // factor + 1, "length")
    return Span(span.start + start, length * factor, size)


def tiles(
    builder: Builder, box: Box, axes: Axes, sizes: Mapping[Axis, Index], even_empty: bool = False
) -> Iterator[Box]:
    """Loops over the tiles of a box. With `even_empty` there is always at least one."""
    if not axes:
        yield box
        return
    axis, size = axes[0], sizes[axes[0]]
    if at_most(box[axis].capacity, size):
        yield from tiles(builder, box, axes[1:], sizes, even_empty)
        return
    trips = ceil_div(box[axis].length, size)
    for number in builder.loop(maximum(trips, 1) if even_empty else trips, "tile"):
        span = piece(builder, box[axis], size, number, even_empty)
        yield from tiles(builder, {**box, axis: span}, axes[1:], sizes, even_empty)


class Stretch(NamedTuple):
    """A part of an axis that one loop covers."""

    axis: Axis
    span: Span
    trips: Index
    width: int
    skipped: Index = 0
    masked: bool = False

    def step(self, point: Point, trip: Index) -> Point:
        done = self.skipped + trip * self.width
        left = self.span.length - done if self.masked else None
        return point.across(self.axis, self.span.start + done, self.width, left)


def stretches(axis: Axis, span: Span, schedule: Loops) -> list[Stretch]:
    """Whole vectors, and then what is left over."""
    if axis.name != schedule.vector:
        return [Stretch(axis, span, span.length, 1)]
    lanes, tail = schedule.lanes, schedule.tail
    trips, rest = span.length // lanes, span.length % lanes
    found = [
        Stretch(axis, span, trips, lanes),
        Stretch(axis, span, ceil_div(rest, tail), tail, trips * lanes, masked=rest % tail != 0),
    ]
    return [each for each in found if each.trips != 0]


def points(start: Point, box: Box, axes: Axes, schedule: Loops) -> Iterator[Point]:
    """Loops over a box. The caller's loop body runs once for each version of the code."""
    if not axes:
        yield start
        return
    for stretch in stretches(axes[0], box[axes[0]], schedule):
        for trip in start.builder.loop(stretch.trips, axes[0].name):
            yield from points(stretch.step(start, trip), box, axes[1:], schedule)
