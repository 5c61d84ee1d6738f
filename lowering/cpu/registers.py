"""The register tile of a contraction."""

from typing import NamedTuple

from fusec.dialects.analysis import typical
from fusec.dialects.index import Axis, Index
from fusec.dialects.preferences import Preferences
from fusec.dialects.target import Target
from fusec.dtypes import DType

SAMPLED_EXTENTS = (1, 11, 127)
"""A schedule has to serve every value of a named dimension, so it is costed at several."""
FMA_PORTS, LOAD_PORTS, FMA_LATENCY = 2, 2, 4
SLACK = 1.1
"""A tile with just enough independent sums stalls at every hiccup."""
LOAD_INTERFERENCE, STEP_CYCLES = 0.04, 1
LANES_PER_CYCLE = 6
"""What L2 delivers of a panel."""
MOST_ROWS = 8
"""Each row may need an address register."""


def samples_for(*axes: Axis) -> tuple[int, ...]:
    return SAMPLED_EXTENTS[-1:] if all(isinstance(a.extent, int) for a in axes) else SAMPLED_EXTENTS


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
        products, loads = rows * self.vectors, rows + 2 * self.vectors
        bounds = products / FMA_PORTS, loads / LOAD_PORTS, self.lanes / LANES_PER_CYCLE
        return max(*bounds, FMA_LATENCY * SLACK) + loads * LOAD_INTERFERENCE + STEP_CYCLES

    def cycles(self, rows: int, known: bool = True) -> float:
        """To take `rows` rows through one step of one panel. If `known`, the last tile fits."""
        full, rest = divmod(rows, self.rows)
        last = rest if known else self.short_rows if rest <= self.short_rows else self.rows
        return full * self._step(self.rows) + (self._step(last) if rest else 0)


def best_register_tile(
    rows: Index, columns: Index, dtype: DType, target: Target, prefer: Preferences
) -> RegisterTile:
    lanes, options = target.lanes(dtype.bytes), list[RegisterTile]()
    for vectors in (1, 2, 3, 4, 6, 8) if lanes > 1 else (1,):
        # Beside the sums: one step of the panel, and two broadcasts in flight.
        tallest = min(MOST_ROWS, (target.registers - vectors - 2) // vectors)
        options += [RegisterTile(n, vectors, vectors * lanes) for n in range(1, tallest + 1)]

    def cycles(tile: RegisterTile) -> float:
        # Tiny sizes are quick whatever the tile, so the largest sample counts most.
        return sum(
            tile.cycles(typical(rows, extent), isinstance(rows, int))
            * -(-typical(columns, extent) // tile.lanes)
            for extent in SAMPLED_EXTENTS
        )

    return prefer.pick(options, cycles, registers=lambda x: x.vectors, height=lambda x: x.rows)
