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
from typing import Any

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.host import physical_memory

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_GROWTH = 16
_RECYCLED_BYTES = 64 << 10
"""From about this size on, `malloc` returns freed memory to the system, and then faults it in."""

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
    _skipped: int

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
        self._skipped = self.start - mapped_at
        return self

    @classmethod
    def growing_from(cls, size: int) -> "Block":
        """With room for a tensor that grows from call to call, as a decoder's caches do.

        A new block faults in every page again, and small pages cost nothing until they are touched.
        """
        return cls(max(with_headroom(size), min(_GROWTH * size, _HUGE_PAGE - mmap.PAGESIZE)))

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int = 0) -> Array:
        return np.ndarray(shape, dtype, self, self._skipped + offset)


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
        size = prod(shape) * dtype.itemsize
        if size < _RECYCLED_BYTES:
            return partial(np.empty, shape, dtype)
        return lambda: np.ndarray(shape, dtype, np.asarray(_Lease(self._take(size), self._free)))

    def _take(self, size: int) -> Block:
        for block in reversed(self._free.copy()):  # the latest is the likeliest to be in cache
            if size <= block.capacity and block.used <= 2 * size:
                try:
                    self._free.remove(block)
                    break
                except ValueError:  # another thread took it
                    continue
        else:
            block = Block.growing_from(size)
        block.used = max(block.used, size)
        return block


class _Lease:
    """The ultimate base of an output and of every view of it, so it outlives them all."""

    def __init__(self, block: Block, free: deque[Block]) -> None:
        self._block, self._free = block, weakref.ref(free)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (block.capacity,),
            "data": (block.start, False),
        }

    def __del__(self) -> None:
        if (free := self._free()) is not None:
            free.append(self._block)
