"""A contraction seen as filters that slide, and what it costs to compute that way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

from fusec.dialects.analysis import Contraction, typical
from fusec.dialects.index import Axis, Shape
from fusec.dialects.target import Target
from fusec.dialects.term import Read
from fusec.dtypes import DType
from fusec.lowering.cpu.registers import RegisterTile
from fusec.lowering.cpu.windows import windows
from fusec.lowering.cpu.winograd.transforms import PAIRS, Transform
from fusec.lowering.weights import can_pack

MOST_POINTS = 36
"""The rounding error grows with each further point, unless all are 0, 1, -1 and infinity."""
SPREAD_CYCLES, GATHER_CYCLES = 7, 6
"""For one vector at one point."""
PRODUCT_CYCLES = 30
"""To enter a register tile, and to store it."""


class Filter(NamedTuple):
    position: Axis
    tap: Axis
    transform: Transform


@dataclass(frozen=True)
class Convolution:
    """Its positions are taken in blocks, each with as many as the transforms give."""

    contraction: Contraction
    filters: tuple[Filter, ...]
    channel: Axis

    @staticmethod
    def of(contraction: Contraction, outputs: Shape) -> Convolution:
        filters = tuple(
            Filter(position, tap, Transform(typical(count), typical(tap.extent)))
            for (position, tap, _), count in zip(windows(contraction), outputs, strict=True)
        )
        (channel,) = set(contraction.depth) - {each.tap for each in filters}
        return Convolution(contraction, filters, channel)

    @staticmethod
    def options(contraction: Contraction) -> Iterator[Convolution]:
        """There are some for constant f32 filters that move one step at a time."""
        found, column = windows(contraction), contraction.column
        axes = (*contraction.batch, contraction.across, *contraction.depth)
        if not (
            found
            and all(kept in contraction.down and ratio == 1 for kept, _, ratio in found)
            and len(contraction.depth) == len(found) + 1
            and isinstance(column, Read)
            and column.dtype is DType.F32
            and column.axes.issuperset(contraction.depth)
            and can_pack(column, axes)
        ):
            return
        for points in product(PAIRS, repeat=len(found)):
            outputs = [
                n + 1 - typical(tap.extent) for n, (_, tap, _) in zip(points, found, strict=True)
            ]
            if min(outputs) > 1 and (prod(points) <= MOST_POINTS or set(points) == {4}):
                yield Convolution.of(contraction, tuple(outputs))

    @property
    def points(self) -> int:
        return prod(each.transform.points for each in self.filters)

    @property
    def block(self) -> dict[Axis, int]:
        """Its size along each axis of the rows."""
        sizes = {each.position: each.transform.outputs for each in self.filters}
        return dict.fromkeys(self.contraction.down, 1) | sizes

    @property
    def weight_bytes(self) -> int:
        columns = typical(self.contraction.across.extent)
        return self.points * typical(self.channel.extent) * columns * DType.F32.bytes

    def blocks(self, sizes: Mapping[Axis, int]) -> int:
        return prod(-(-sizes[axis] // size) for axis, size in self.block.items())

    def spread_cycles(self, blocks: int, target: Target) -> float:
        vectors = -(-typical(self.channel.extent) // target.lanes(DType.F32.bytes))
        return self.points * blocks * vectors * SPREAD_CYCLES

    def panel_cycles(self, blocks: int, tile: RegisterTile) -> float:
        """To multiply by one panel, and to gather the products."""
        multiplying = typical(self.channel.extent) * tile.cycles(blocks)
        entering = PRODUCT_CYCLES * -(-blocks // tile.rows)
        return self.points * (multiplying + entering + blocks * tile.vectors * GATHER_CYCLES)
