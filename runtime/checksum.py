"""Copies bytes and takes their CRC-32 in one pass, which several threads share."""

import zlib
from collections.abc import Callable
from functools import cache

from fusec.dtypes import Array
from fusec.parallel import mapped

CopyAt = Callable[[int, Array], None]
"""Fills an array of bytes from a position in the source. Threads may call it at once."""

_PIECE = 2 << 20
"""One huge page, so that no two threads fault in the same one."""
_POLYNOMIAL, _X_TO_THE_0 = 0xEDB88320, 1 << 31


def copy_and_sum(copy_at: CopyAt, target: Array) -> int:
    """Gives what `zlib.crc32` would of the filled target, and reads it while it is in cache."""

    def filled(start: int) -> tuple[int, int]:
        copy_at(start, piece := target[start : start + _PIECE])
        return zlib.crc32(piece.data), len(piece)

    total = 0
    for crc, length in mapped(filled, range(0, len(target), _PIECE)):
        total = _multiply(total, _shift(length)) ^ crc
    return total


# A CRC is a polynomial over GF(2), and crc(a + b) = crc(a) * x ** (8 * len(b)) + crc(b).


def _multiply(a: int, b: int) -> int:
    product = 0
    while a:
        if a & _X_TO_THE_0:
            product ^= b
        a = a << 1 & 0xFFFFFFFF
        b = b >> 1 ^ (_POLYNOMIAL if b & 1 else 0)
    return product


def _shift(length: int) -> int:
    """x ** (8 * length)"""
    result = _X_TO_THE_0
    for bit in range(length.bit_length()):
        if length >> bit & 1:
            result = _multiply(result, _shift_by_power_of_two(bit))
    return result


@cache
def _shift_by_power_of_two(exponent: int) -> int:
    if exponent == 0:
        return _X_TO_THE_0 >> 8
    half = _shift_by_power_of_two(exponent - 1)
    return _multiply(half, half)
