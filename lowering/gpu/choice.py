"""What the choosers of tiles share: the sizes that they cost, and the form of their answer."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from fusec.dialects.analysis import typical, volume
from fusec.dialects.index import Index
from fusec.dialects.preferences import Preferences
from fusec.dialects.products import Product
from fusec.dialects.schedule import LocalTiles, MatrixSoftmax, MatrixTiles, OnlineSoftmax

NAMED_EXTENTS = 24, 1024
"""A schedule for named dimensions should do well at both."""
NAMED_DEPTHS = 24, 16384
"""The same where only the depth is named, as in a sum over a batch."""

AnyTiled = LocalTiles | OnlineSoftmax | MatrixTiles | MatrixSoftmax


class Choice(NamedTuple):
    schedule: AnyTiled | None
    declined: tuple[str, ...]
    runners_up: Iterable[AnyTiled] = ()
    """The others that fit, best first. They are made only if somebody asks."""

    def preferred(self, prefer: Preferences) -> AnyTiled | None:
        return self.schedule and prefer.pick(
            chain([self.schedule], self.runners_up),
            algorithm=lambda each: lead(each).feed,
            tile=lambda each: (lead(each).rows, lead(each).columns),
            registers=lambda each: lead(each).block,
            depth=lambda each: lead(each).depth,
            split=lambda each: lead(each).chunk.bit_length(),
        )


def lead(schedule: AnyTiled) -> LocalTiles | MatrixTiles:
    return schedule if isinstance(schedule, LocalTiles | MatrixTiles) else schedule.scores


class Problem(NamedTuple):
    batch: Index
    rows: Index
    columns: Index
    depth: Index
    element_bytes: int

    @staticmethod
    def of(product: Product) -> "Problem":
        batch, rows, columns, depth = map(
            volume, (product.batch, product.rows, product.columns, product.depth)
        )
        return Problem(batch, rows, columns, depth, product.reduction.dtype.bytes)

    @property
    def samples(self) -> set[tuple[int, ...]]:
        """Its sizes, at each extent that named dimensions are costed at."""
        extents = NAMED_DEPTHS if all(isinstance(size, int) for size in self[:3]) else NAMED_EXTENTS
        return {tuple(typical(size, extent) for size in self) for extent in extents}
