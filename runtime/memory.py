"""Aligned host memory for weights, arenas and outputs."""

import ctypes
import mmap
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any, cast

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.host import physical_memory

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_GROWTH = 16
_RECYCLED_BYTES = 64 << 10
"""From about this size on, `malloc` returns freed memory to the system, and then faults it in."""

_BYTE = np.dtype(np.uint8)
_pointer_at = ctypes.c_size_t.from_address
_DATA_FIELD = object.__basicsize__


def address(array: Array) -> int:
    """`PyArray_DATA`, whose place is part of NumPy's ABI. `array.ctypes.data` takes over 1 µs."""
    return _pointer_at(id(array) + _DATA_FIELD).value


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def with_headroom(size: int) -> int:
    """At most a quarter more, so that sizes which creep upwards seldom need a new block."""
    return round_up(size, 1 << max(0, size.bit_length() - 3))


def describe_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"


def require(size: int, purpose: str) -> None:
    """Refuse early what the system would grant on paper, and later kill the process for."""
    if size > physical_memory():
        raise FusecError(
            f"{purpose} needs {describe_bytes(size)} of memory, "
            f"and this machine has {describe_bytes(physical_memory())}"
        )


class Block(mmap.mmap):
    """Private pages, huge ones where the block is large and the system offers them."""

    capacity: int
    start: int
    used = 0
    """The most bytes that a `Recycler` has lent of it."""
    skipped: int
    """The bytes of the mapping that come before `start`."""

    def __new__(cls, size: int) -> "Block":
        huge = size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE")
        page = _HUGE_PAGE if huge else mmap.PAGESIZE
        try:
            self = super().__new__(cls, -1, round_up(size, page) + page, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            raise FusecError(f"out of memory: cannot allocate {describe_bytes(size)}") from None
        # Where huge pages are the default, a small block's spare room would be filled at once.
        with suppress(AttributeError, OSError):  # a system without huge pages
            self.madvise(mmap.MADV_HUGEPAGE if huge else mmap.MADV_NOHUGEPAGE)
        mapped_at = address(np.frombuffer(self, np.uint8))
        self.capacity, self.start = size, round_up(mapped_at, page)
        self.skipped = self.start - mapped_at
        return self

    @classmethod
    def growing_from(cls, size: int) -> "Block":
        """With room for a tensor that grows from call to call, as a decoder's caches do.

        A new block faults in every page again, and small pages cost nothing until they are touched.
        """
        return cls(max(with_headroom(size), min(_GROWTH * size, _HUGE_PAGE - mmap.PAGESIZE)))

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0) -> Array:
        return np.ndarray(shape, dtype, self, self.skipped + offset)


def resident(weights: Sequence[Array]) -> tuple[Array, ...]:
    """The weights in aligned memory that nobody else changes: copied, unless they are there."""
    if all(isinstance(weight.base, Block) for weight in weights):
        return tuple(weights)
    *offsets, total = accumulate((round_up(w.nbytes, ALIGNMENT) for w in weights), initial=0)
    block = Block(total)
    copies = tuple(
        block.array(w.shape, w.dtype, at) for w, at in zip(weights, offsets, strict=True)
    )
    for copy, weight in zip(copies, weights, strict=True):
        copy[...] = weight
    return copies


class Recycler:
    """Makes large arrays from the blocks of earlier ones, whose pages are already mapped."""

    def __init__(self, most_blocks: int) -> None:
        # Blocks come back at any moment, also from the garbage collector, so there is no lock.
        self._free: deque[Block] = deque(maxlen=most_blocks)

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
        size, home = prod(shape) * dtype.itemsize, weakref.ref(self._free)
        if size < _RECYCLED_BYTES:
            return partial(np.empty, shape, dtype)

        def allocate() -> Array:
            block = self._take(size)
            lease = _Lease(size, _BYTE, block, block.skipped)
            lease.home = home
            return np.ndarray(shape, dtype, lease)

        return allocate

    def _take(self, size: int) -> Block:
        """The latest that suits, which is the likeliest to be in cache."""
        free, others = self._free, list[Block]()
        try:
            while not size <= (block := free.pop()).capacity or block.used > 2 * size:
                others.append(block)
        except IndexError:
            block = Block.growing_from(size)
        if others:
            free.extend(reversed(others))
        if block.used < size:
            block.used = size
        return block


class _Lease(np.ndarray[Any, Any]):
    """The base of an output, which every view of it keeps alive."""

    home: "weakref.ref[deque[Block]] | None" = None
    """Views and copies of a lease have none."""

    def __del__(self) -> None:
        if self.home and (free := self.home()) is not None:
            free.append(cast(Block, self.base))
