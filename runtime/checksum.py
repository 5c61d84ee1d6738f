"""Copies bytes and takes their CRC-32 in one pass, which several threads share."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import Thread

from fusec.dtypes import Array
from fusec.runtime.host import default_threads

CopyAt = Callable[[int, Array], None]
"""Fills an array of bytes from a position in the source. Threads may call it at once."""

_PIECE = 2 << 20
"""One huge page, so that no two threads fault in the same one."""
_MOST_THREADS = 8
_POLYNOMIAL, _X_TO_THE_0 = 0xEDB88320, 1 << 31


def copy_and_sum(copy_at: CopyAt, target: Array) -> int:
    """Gives what `zlib.crc32` would of the filled target."""
    starts = range(0, len(target), _PIECE)
    sums: dict[int, int] = {}
    errors: list[Exception] = []
    waiting = iter(starts)

    def work() -> None:
        try:
            for start in waiting:
                copy_at(start, piece := target[start : start + _PIECE])
                sums[start] = zlib.crc32(piece.data)
        except Exception as error:
            errors.append(error)

    _on_threads(work, min(len(starts), default_threads(), _MOST_THREADS) if len(starts) > 1 else 1)
    if errors:
        raise errors[0]
    total = 0
    for start in starts:
        total = _multiply(total, _shift(min(_PIECE, len(target) - start))) ^ sums[start]
    return total


def _on_threads(work: Callable[[], None], count: int) -> None:
    helpers: list[Thread] = []
    with suppress(RuntimeError):  # the system has no more, and the others do its share
        for _ in range(count - 1):
            (helper := Thread(target=work)).start()
            helpers.append(helper)
    try:
        work()
    finally:
        for helper in helpers:
            helper.join()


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
