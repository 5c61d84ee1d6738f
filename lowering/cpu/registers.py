"""The register tile of a contraction."""

from typing import NamedTuple

from fusec.dialects.index import Index, evaluate, symbols
from fusec.dialects.target import Target
from fusec.dtypes import DType

SAMPLED_EXTENTS = (1, 11, 127)
"""A schedule has to serve every value of a named dimension, so it is costed at several."""
FMA_PORTS, LOAD_PORTS, FMA_LATENCY = 2, 2, 4
MOST_ROWS = 8
"""Each row may need an address register."""


def sampled(index: Index, extent: int) -> int:
    return max(1, evaluate(index, {symbol.name: extent for symbol in symbols(index)}))


class RegisterTile(NamedTuple):
    rows: int
    vectors: int
    lanes: int

    @property
    def short_rows(self) -> int:
        """Below this height the latency of the FMA decides, and fewer rows are no quicker."""
        rows = FMA_PORTS * FMA_LATENCY // self.vectors
        return rows if rows < self.rows else 0

    def _step(self, rows: int) -> float:
        products, loads = rows * self.vectors, rows + self.vectors
        # The small last term breaks ties in favour of less traffic.
        busy = max(products / FMA_PORTS, loads / LOAD_PORTS, FMA_LATENCY * 1.1)
        return busy + (loads + self.vectors) / 64

    def cycles(self, rows: int) -> float:
        """To take `rows` rows through one step of one panel."""
        full, rest = divmod(rows, self.rows)
        last = self.short_rows if rest <= self.short_rows else self.rows
        return full * self._step(self.rows) + (self._step(last) if rest else 0)


def best_register_tile(rows: Index, columns: Index, dtype: DType, target: Target) -> RegisterTile:
    lanes, options = target.lanes(dtype.bytes), list[RegisterTile]()
    for vectors in (1, 2, 3, 4, 6, 8) if lanes > 1 else (1,):
        # Beside the sums: one step of the panel, and two broadcasts in flight.
        tallest = min(MOST_ROWS, (target.registers - vectors - 2) // vectors)
        options += [RegisterTile(n, vectors, vectors * lanes) for n in range(1, tallest + 1)]

    def cycles(tile: RegisterTile) -> float:
        # Tiny sizes are quick whatever the tile, so the largest sample counts most.
        return sum(
            tile.cycles(sampled(rows, extent)) * -(-sampled(columns, extent) // tile.lanes)
            for extent in SAMPLED_EXTENTS
        )

    return min(options, key=cycles)
