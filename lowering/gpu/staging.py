"""Brings a tile of a term into local memory, with neighbouring threads loading neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from fusec.dialects import term
from fusec.dialects.index import Index
from fusec.dialects.term import Axes, Term
from fusec.lowering.gpu.frame import Ahead, Frame
from fusec.lowering.gpu.runs import Run
from fusec.lowering.points import Place


class Side(NamedTuple):
    """Piece `number` of a count over `axes`, which is cut into pieces of `size`."""

    axes: Axes
    size: int
    number: Index


@dataclass
class Staging:
    """The load and the store are apart, so that other work can hide the wait between them."""

    frame: Frame
    root: Term
    start: Run
    slow: Side
    fast: Side
    """Neighbouring lanes and threads go along this side."""
    lanes: int

    def __post_init__(self) -> None:
        self.builder = self.frame.builder
        self.runs = self.slow.size * self.fast.size // self.lanes
        self.trips = -(-self.runs // self.builder.threads)
        builder, self.pieces = self.builder, self.fast.size // self.lanes
        across = min(self.pieces, builder.threads)
        self.row = builder.name(builder.thread // across, builder.threads // across, "fetch_row")
        self.piece = builder.name(builder.thread % across, across, "fetch_piece")
        self.ahead = Ahead(self.frame, self.root, self._run, self.trips, {}, everything=True)

    def _corner(self, trip: Index) -> tuple[Index, Index]:
        """The row of the tile, and the run within that row."""
        passed = trip * self.builder.threads
        return passed // self.pieces + self.row, passed % self.pieces + self.piece

    def _run(self, trip: Index) -> Run:
        (row, piece), slow, fast = self._corner(trip), self.slow, self.fast
        run = self.start.at(slow.axes, slow.number * slow.size + row)
        return run.at(fast.axes, fast.number * self.pieces + piece, self.lanes)

    def _busy(self) -> Index:
        return self.runs - 1 - self.builder.thread

    def load(self) -> None:
        for _ in self.builder.when(self._busy()):
            self.ahead.load()

    def store(self, place_of: Callable[[Index, Index], Place]) -> None:
        """`place_of` takes positions along the slow side and the fast one. Padding is zero."""
        builder, bare = self.builder, _without_padding(self.root)
        for _ in builder.when(self._busy()):
            for trip in builder.unrolled(self.trips, "trip"):
                run, held = self._run(trip), self.ahead.held(trip)
                whole = Run(width=self.lanes)
                if bare in self.ahead.arrays:
                    values = Place(held[bare].buffer, trip * self.lanes)
                else:
                    values = Place(
                        builder.array("private", self.root.dtype, self.lanes, "values"), 0
                    )
                    if run.conditions:
                        builder.fill(values, self.lanes, 0)
                    self.frame.evaluate(self.root, run, held, values.after(run.lane))
                row, piece = self._corner(trip)
                whole.store(builder, values, place_of(row, piece * self.lanes + whole.lane))


def _without_padding(root: Term) -> Term:
    """A read gives zero where its guards fail, so those that give zero have nothing to add."""
    while isinstance(root, term.Guard) and root.otherwise is term.constant(0, root.dtype):
        root = root.body
    return root
