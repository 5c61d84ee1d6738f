"""Lays weights out, at compile time, in the order that their kernels read them."""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects import index, term
from fusec.dialects.analysis import Contraction, computes_of, typical, volume
from fusec.dialects.index import Axis, at_most
from fusec.dialects.nest import ComputeOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import Direct, Loops, RegisterTiles, Winograd
from fusec.dialects.term import Read, Term
from fusec.lowering.cpu.contraction import scheduled_contraction
from fusec.lowering.cpu.streams import for_few_rows, waits_for_memory
from fusec.lowering.weights import Packer, can_pack, erase_unused_weights

TILES_PER_COPY = 4
"""The register tiles that repay a widened copy of a panel."""


@dataclass(frozen=True)
class PackWeights(Pass):
    """A contraction's weights become panels, padded to the register tile's width."""

    name = "pack-weights"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        packer = _Packer(compilation)
        for stage in computes_of(module):
            before = stage.definition
            if isinstance(schedule := stage.schedule, RegisterTiles):
                if not isinstance(schedule.row_operand, Winograd):  # Its own pass has packed it.
                    packer.pack_panels(stage, schedule)
            elif isinstance(schedule, Loops):
                packer.pack_vectors(stage, schedule)
            statistics.nodes_modified += stage.definition != before
        statistics.nodes_removed += erase_unused_weights(module)


class _Packer(Packer):
    def pack_panels(self, stage: ComputeOp, schedule: RegisterTiles) -> None:
        problem, lanes = scheduled_contraction(stage, schedule), schedule.lanes
        across, column = problem.across, problem.column
        waits = waits_for_memory(problem, self.compilation.target)
        packed: dict[Term, Term] = {}
        for read in term.reads(column):
            if across in read.axes and can_pack(read, (*problem.batch, across, *problem.depth)):
                panel, lane = (
                    Axis("panel", index.ceil_div(across.extent, lanes)),
                    Axis("lane", lanes),
                )
                dims = {
                    **{axis: axis for axis in problem.batch if axis in read.axes},
                    panel: across // lanes,
                    **{axis: axis for axis in problem.depth if axis in read.axes},
                    lane: across % lanes,
                }
                stored = self.narrowest(read) if waits and read is column else read.dtype
                source = self.copy(read, tuple(dims), {across: panel * lanes + lane}, stored)
                packed[read] = term.cast(Read(source, tuple(dims.values())), read.dtype)
        stage.nest = stage.nest.replaced(packed.get)
        if (column.operand if isinstance(column, term.Cast | term.Widen) else column) in packed:
            problem = scheduled_contraction(stage, schedule)
            widens = _shares_widening(problem, schedule.rows, waits)
            schedule = replace(schedule, column_operand=Direct(), widens=widens)
            stage.schedule = for_few_rows(problem, schedule) if waits else schedule

    def pack_vectors(self, stage: ComputeOp, schedule: Loops) -> None:
        axes = schedule.order(stage.nest.axes + stage.nest.reduced)
        if axes and axes[-1].name == schedule.vector:
            stage.nest = stage.nest.replaced(self.along(stage.nest.reads, axes).get)


def _shares_widening(problem: Contraction, height: int, waits: bool) -> bool:
    """Whether register tiles should read one widened copy of a narrow weight's panel."""
    rows = volume(problem.down)
    if waits:
        return isinstance(problem.column, term.Cast | term.Widen) and not at_most(rows, height)
    # Widening takes the ports that dot products need.
    return isinstance(problem.column, term.Widen) and typical(rows) >= TILES_PER_COPY * height
