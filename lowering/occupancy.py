"""Which bytes of the arena are taken at which times."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

_Edges = list[int]
"""A set of bytes, as the rising starts and stops of its runs. Runs that touch are one."""


class Occupancy:
    """A segment tree over time, so that a long life costs little more than a short one.

    Node 1 spans all of time, and the halves of node `n` are `2 * n` and `2 * n + 1`.
    """

    def __init__(self, duration: int) -> None:
        self._leaves = 1 << duration.bit_length()
        self._throughout: dict[int, _Edges] = defaultdict(list)
        """Bytes that are taken for the whole of a node's span."""
        self._sometime: dict[int, _Edges] = defaultdict(list)
        """Bytes that are taken at a node or at one beneath it."""

    def take_lowest(self, life: range, size: int) -> range:
        """The lowest `size` bytes that are free for all of `life`."""
        spans = list(self._spans(life))
        around: set[int] = set()
        for node in spans:
            while (node := node // 2) and node not in around:
                around.add(node)
        taken = [self._sometime[node] for node in spans]
        taken += [self._throughout[node] for node in around if node in self._throughout]

        start, tried = 0, -1
        while start != tried:
            tried = start
            for edges in taken:
                start = _next_gap(edges, start, size)

        for node in spans:
            _add(self._throughout[node], start, start + size)
        for node in (*spans, *around):
            _add(self._sometime[node], start, start + size)
        return range(start, start + size)

    def _spans(self, life: range) -> Iterator[int]:
        """The fewest nodes that make up `life`."""
        low, high = life.start + self._leaves, life.stop + self._leaves
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low, high = (low + 1) // 2, high // 2


def _next_gap(edges: _Edges, start: int, size: int) -> int:
    run = bisect_right(edges, start) // 2 * 2
    while run < len(edges) and edges[run] < start + size:
        start, run = edges[run + 1], run + 2
    return start


def _add(edges: _Edges, start: int, stop: int) -> None:
    first, last = bisect_left(edges, start), bisect_right(edges, stop)
    # An even position lies outside every run, so there the new run has an edge of its own.
    edges[first:last] = [start] * (1 - first % 2) + [stop] * (1 - last % 2)
