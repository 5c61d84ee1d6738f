"""A kernel's vector of any width, held as pieces of about one register.

LLVM would split wide vectors itself, but it breaks those whose width is no power of two into
scalars wherever they pass from one block to another.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from fusec.dtypes import DType
from fusec.lowering.llvm.primitives import from_lanes, joined, lane, reinterpreted, shuffle
from fusec.lowering.llvm.writer import Value

Vector: TypeAlias = tuple[Value, ...]


@cache
def split(width: int, piece: int) -> tuple[range, ...]:
    """The lanes of each piece: whole pieces, and then falling powers of two."""
    spans: list[range] = []
    start = 0
    while start < width:
        count = min(piece, 1 << (width - start).bit_length() - 1)
        spans.append(range(start, start + count))
        start += count
    return tuple(spans)


def fold(vector: Vector, combine: Callable[..., Value], width: int, piece: int) -> Vector:
    """Combines the two halves until `width` lanes are left."""
    count = sum(each.width for each in vector)
    while count > width:
        count //= 2
        vector = tuple(
            combine(*(_extract(vector, half + span.start, len(span)) for half in (0, count)))
            for span in split(count, piece)
        )
    return vector


def bitcast(vector: Vector, dtype: DType, spans: Sequence[range]) -> Vector:
    """The same bytes, as pieces of another type."""
    old, new = vector[0].dtype.bytes, dtype.bytes
    parts = (_extract(vector, span.start * new // old, len(span) * new // old) for span in spans)
    return tuple(reinterpreted(part, dtype) for part in parts)


def _extract(vector: Vector, start: int, count: int) -> Value:
    lanes = [(piece, position) for piece in vector for position in range(piece.width)]
    lanes = lanes[start : start + count]
    if lanes[0][0] is lanes[-1][0] and lanes[-1][1] - lanes[0][1] == count - 1:
        return shuffle(lanes[0][0], [position for _, position in lanes])
    pieces = [piece for piece, position in lanes if position == 0]
    if all(piece.width * len(pieces) == count for piece in pieces) and lanes[0][1] == 0:
        return joined(pieces)
    return from_lanes([lane(piece, position) for piece, position in lanes])
