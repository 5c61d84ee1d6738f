"""Puts narrow integers side by side in words, which is how dot products take them."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from xdsl.ir import SSAValue

from fusec.dialects.index import Axis, substitute
from fusec.dialects.term import Word
from fusec.dtypes import DType
from fusec.lowering.points import Point

_Part = Callable[[Point], SSAValue]
"""Evaluates a word's body."""


def word_at(point: Point, word: Word, part: _Part) -> SSAValue:
    moving = [axis for axis in word.axes if point.builder.varying(point.axes[axis])]
    if len(moving) == 1 and word.continues_along(moving[0]):
        return _from_one_vector(point, word, moving[0], part)
    return _by_shifting(point, word, part)


def _from_one_vector(point: Point, word: Word, axis: Axis, part: _Part) -> SSAValue:
    """The words follow one another, so their parts are one longer vector."""
    builder, width, narrow = point.builder, point.width * word.length, word.body.dtype
    lane, mask = builder.lane(width), point.mask
    if mask is not None:
        bits = builder.apply("where", mask, *(builder.constant(x, word.dtype) for x in (-1, 0)))
        bits = builder.bitcast(builder.splat(bits, point.width), narrow)
        mask = builder.apply("ne", bits, builder.constant(0, narrow))
    number = substitute(point.axes[axis], {builder.lane(point.width): lane // word.length})
    parts = replace(point, width=width, mask=mask).at({axis: number, word.axis: lane % word.length})
    return builder.bitcast(builder.splat(part(parts), width), word.dtype)


def _by_shifting(point: Point, word: Word, part: _Part) -> SSAValue:
    builder, size = point.builder, word.body.dtype.bytes

    def shifted(position: int) -> SSAValue:
        bits = builder.cast(part(point.at({word.axis: position})), DType(f"u{8 * size}"))
        scale = builder.constant(256 ** (size * position), word.dtype)
        return builder.apply("mul", builder.cast(bits, word.dtype), scale)

    return reduce(
        lambda low, high: builder.apply("or", low, high), map(shifted, range(word.length))
    )
