"""Mends the reads in which neighbouring threads would be far apart."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects import term
from fusec.dialects.analysis import kernels_of, typical
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import Teams, Transposing
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Term
from fusec.lowering.gpu.accesses import largest, reads_of
from fusec.lowering.gpu.limits import power_above
from fusec.lowering.gpu.map_threads import choose_fetches, products_of
from fusec.lowering.gpu.stages import divided_axes, own_axes, spare_bindings
from fusec.lowering.gpu.transposing import tile_elements, turned_reads
from fusec.lowering.weights import Packer, erase_unused_weights

SHORTEST_TURN = 8
"""With a shorter side, the cache does as well as a tile."""


@dataclass(frozen=True)
class Coalesce(Pass):
    """A weight is copied into the order of its reads. A map transposes through local memory."""

    name = "coalesce"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        packer = Packer(compilation)
        for kernel in kernels_of(module):
            before = kernel.structure()
            for stage, root, axes in _walks(kernel):
                _pack(packer, kernel, stage, root, axes)
            choose_fetches(kernel)
            if isinstance(schedule := kernel.schedule, Teams):
                kernel.schedule = _transposing(kernel, schedule, compilation.target) or schedule
            statistics.nodes_modified += kernel.structure() != before
        statistics.nodes_removed += erase_unused_weights(module)


def _walks(kernel: KernelOp) -> Iterator[tuple[ComputeOp, Term, Axes]]:
    """The terms that threads evaluate side by side, with their axes from slowest to fastest."""
    for number, (stage, product) in enumerate(products_of(kernel)):
        if number == 0:  # Attention's weights are never fetched.
            yield stage, product.left, product.batch + product.depth + product.rows
        yield stage, product.right, product.batch + product.depth + product.columns
    if isinstance(schedule := kernel.schedule, Teams):
        for stage in kernel.stages:
            rows, within = kernel.axes.data, stage.nest.reduced + own_axes(stage)
            yield stage, stage.nest.body, rows + within if schedule.along_rows else within + rows


def _pack(packer: Packer, kernel: KernelOp, stage: ComputeOp, root: Term, axes: Axes) -> None:
    """A weight that is read in two orders becomes two, for which there may be no room."""
    packed = packer.along(() if isinstance(root, term.Sweep) else term.reads(root), axes)
    target, nest = packer.compilation.target, stage.nest
    if packed:
        stage.nest = nest.replaced(packed.get)
        if spare_bindings(kernel, target) < 0:
            stage.nest = nest


def _transposing(kernel: KernelOp, teams: Teams, target: Target) -> Transposing | None:
    stages, axes = kernel.stages, kernel.axes.data
    if (
        len(axes) < 2
        or any(map(divided_axes, stages))
        or isinstance(stages[0].nest.body, term.Sweep)
    ):
        return None
    stored = axes[-1]
    reads = (each for stage in stages for each in reads_of(stage.nest.body, stages))
    lead = largest((each for each in reads if each.fastest(axes) is not stored), (stored,))
    turned = lead and lead.fastest(axes)
    if not turned or not (found := turned_reads(stages, turned, stored)):
        return None
    shorter = min(typical(turned.extent), typical(stored.extent))
    size = min(kernel.prefer.scaled("tile", min(64, power_above(shorter))), teams.threads)
    while sum(tile_elements(size) * read.dtype.bytes for read in found) > target.local_bytes // 2:
        size //= 2
    if min(size, shorter) < SHORTEST_TURN:
        return None
    lanes = 4 if all(axis.extent % 4 == 0 for axis in (turned, stored)) else 1
    return Transposing(min(teams.threads, size * size // lanes), turned.name, size, lanes)
