"""Chooses the tile of a convolution that runs by Winograd's method."""

import math
from collections.abc import Mapping
from dataclasses import replace

from fusec.dialects.analysis import typical
from fusec.dialects.index import Axis, ceil_div, minimum, product
from fusec.dialects.memo import cached_property
from fusec.dialects.schedule import RegisterTiles, Winograd
from fusec.lowering.cpu.blocking import Blocking, Sizing, Supply, TileCosts, fill
from fusec.lowering.cpu.registers import RegisterTile
from fusec.lowering.cpu.winograd.problem import Convolution


class WinogradBlocking(Blocking):
    @cached_property
    def convolution(self) -> Convolution:
        assert isinstance(self.schedule.row_operand, Winograd)
        return Convolution.of(self.problem, self.schedule.row_operand.outputs)

    @cached_property
    def depth(self) -> Sizing:
        return {axis: axis.extent for axis in self.problem.depth}

    @property
    def block(self) -> dict[Axis, int]:
        return self.convolution.block

    def fitted(self, sizes: Sizing) -> RegisterTiles:
        """A tile has few blocks, so the register tiles divide them as evenly as they can."""
        blocks = product(ceil_div(minimum(sizes[a], a.extent), n) for a, n in self.block.items())
        if not isinstance(blocks, int) or blocks == 0:
            return self.schedule
        rows = self._registers_for(blocks).rows
        return replace(self.schedule, rows=rows, short_rows=blocks % rows)

    def _registers_for(self, blocks: int) -> RegisterTile:
        return self.registers._replace(rows=-(-blocks // -(-blocks // self.registers.rows)))

    def _row_options(self, granules: Mapping[Axis, int]) -> list[Sizing]:
        granules = {axis: math.lcm(n, granules.get(axis, 1)) for axis, n in self.block.items()}
        positions = math.prod(self.block.values())
        counts = (128, 96, 64, 48, 32, 24, 16, 12, 8, 4)
        return [fill(self.problem.down, count * positions, granules) for count in counts]

    def _tile_costs(self, lengths: Mapping[Axis, int], extent: int) -> TileCosts:
        problem, convolution, lanes = self.problem, self.convolution, self.schedule.lanes
        blocks, panels = convolution.blocks(lengths), -(-lengths[problem.across] // lanes)
        channels, patch = typical(convolution.channel.extent), self._patch_size(lengths, extent)
        rows = self._supply(problem.row, self.schedule.row_operand, patch, lasts=True)
        plane = channels * lanes * self.element
        return TileCosts(
            panels * convolution.panel_cycles(blocks, self._registers_for(blocks)),
            rows._replace(packing=rows.packing + convolution.spread_cycles(blocks, self.target)),
            Supply(panels * convolution.points * plane, packing=0, lasts=True),
            convolution.points * (self.element * blocks * (channels + lanes) + plane / 4),
        )
