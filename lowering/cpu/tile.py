"""Chooses the tile that each task covers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects.alike import rewrite_alike
from fusec.dialects.analysis import kernels_of, offset, typical, volume, work
from fusec.dialects.attributes import Sizes
from fusec.dialects.index import (
    Axis,
    Index,
    at_most,
    ceil_div,
    maximum,
    minimum,
    product,
    stride,
    total,
)
from fusec.dialects.nest import AxesAttr, ComputeOp, KernelOp, is_shared
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import Loops, RegisterTiles, Winograd
from fusec.dialects.target import Target
from fusec.dialects.term import Axes
from fusec.lowering.cpu.bands import band_width
from fusec.lowering.cpu.blocking import Blocking, Company, Sizing, fill
from fusec.lowering.cpu.frame import is_staged
from fusec.lowering.cpu.prefetch import start_prefetching
from fusec.lowering.cpu.winograd.blocking import WinogradBlocking

TASK_WORK = 30_000
"""Scalar instructions below which a task is not worth handing out."""
TASK_BYTES = 64 << 10
"""Moving this much is worth a task, however little is computed."""
TRANSPOSED_SIDE = 64
SLIGHT = 64


@dataclass(frozen=True)
class Tile(Pass):
    name = "tile"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        kernels = kernels_of(module)
        rewrite_alike(kernels, lambda kernel: _tile_kernel(kernel, compilation.target))
        statistics.nodes_modified += len(kernels)


def _tile_kernel(kernel: KernelOp, target: Target) -> None:
    stages = kernel.stages
    contractions = {
        stage: _blocking(schedule)(stage, schedule, target, kernel.prefer)
        for stage in stages
        if isinstance(schedule := stage.schedule, RegisterTiles)
    }
    lead = max(contractions or stages, key=lambda stage: typical(work(stage.nest)))
    shared = tuple(axis for axis in lead.nest.axes if is_shared(axis))
    # Masks finish a slight stage's vectors, so it need not make every task longer.
    least = typical(work(lead.nest)) // SLIGHT
    weighty = [x for x in stages if x in contractions or typical(work(x.nest)) >= least]
    granules = {axis: math.lcm(*(_granule(stage, axis) for stage in weighty)) for axis in shared}
    for blocking in contractions.values():
        granules |= {a: math.lcm(granules[a], n) for a, n in blocking.block.items() if a in shared}

    def blocks_of(stage: ComputeOp, tile: Sizing) -> Sizing:
        others = total(each.column_bytes for op, each in contractions.items() if op is not stage)
        company = Company(len(stages) == 1, _bytes_per_point(kernel, True), others, tile)
        return contractions[stage].best(granules, company)

    if contractions:
        sizes = blocks_of(lead, {})
        shared = tuple(filter(is_shared, sizes))
        batch = tuple(axis for axis in contractions[lead].problem.batch if is_shared(axis))
        tile_work = typical(_work_per_point(kernel) * product(sizes[a] for a in shared))
        sizes |= fill(batch, TASK_WORK // tile_work, granules)
    else:
        sizes = _map_tile(kernel, lead, shared, granules, target)
        if isinstance(lead.schedule, Loops) and (len(stages) > 1 or not lead.nest.reduction):
            far = not at_most(volume(shared) * _bytes_per_point(kernel, False), target.l2_bytes)
            if kernel.prefer.nth("prefetch", far, not far):
                start_prefetching(kernel, lead)
    kernel.axes, kernel.tile = AxesAttr(shared), Sizes(tuple(sizes[axis] for axis in shared))
    for stage, blocking in contractions.items():
        own = sizes if stage is lead else blocks_of(stage, {axis: sizes[axis] for axis in shared})
        blocks = blocking.within_task(own) | blocking.depth
        tile = tuple(blocks[axis] for axis in stage.nest.axes + stage.nest.reduced)
        stage.schedule = replace(blocking.fitted(blocks), tile=tile)


def _blocking(schedule: RegisterTiles) -> type[Blocking]:
    return WinogradBlocking if isinstance(schedule.row_operand, Winograd) else Blocking


def _granule(stage: ComputeOp, axis: Axis) -> int:
    """Tiles start on whole vectors, panels and blocks of windows."""
    match stage.schedule:
        case Loops(vector=axis.name) | Loops(turned=axis.name) | RegisterTiles(vector=axis.name):
            return stage.schedule.lanes
        case Loops(slides=axis.name):
            return stage.schedule.together
        case _:
            return 1


def _per_point(amount: Index, kernel: KernelOp) -> Index:
    points = volume(kernel.axes.data)
    return maximum(amount // points, 1) if points != 0 else 1


def _work_per_point(kernel: KernelOp) -> Index:
    return _per_point(total(work(stage.nest) for stage in kernel.stages), kernel)


def _bytes_per_point(kernel: KernelOp, staged_only: bool) -> Index:
    sizes: dict[SSAValue, Index] = {
        stage.result: stage.tensor.bytes
        for stage in kernel.stages
        if is_staged(stage.result) or not staged_only
    }
    for read in (read for stage in kernel.stages for read in stage.nest.reads):
        if not staged_only and read.axes.issuperset(kernel.axes.data):
            sizes[read.value] = volume(read.axes) * read.dtype.bytes
    return _per_point(total(sizes.values()), kernel) if sizes else 0


def _map_tile(
    kernel: KernelOp, lead: ComputeOp, shared: Axes, granules: Mapping[Axis, int], target: Target
) -> Sizing:
    """Stages meet in L1, beside the next tile. A single stage only streams."""
    cache = (target.l1_bytes if len(kernel.stages) > 1 else target.l2_bytes) // 2
    budget = cache // _bytes_per_point(kernel, staged_only=False)
    points = volume(shared)
    if isinstance(points, int):
        budget = minimum(budget, ceil_div(points, 4 * target.threads))
    else:
        budget = minimum(budget, 8 * TASK_WORK // _work_per_point(kernel))
        budget = minimum(budget, TASK_BYTES // _bytes_per_point(kernel, staged_only=False))
    budget = kernel.prefer.scaled("tile", maximum(budget, TASK_WORK // _work_per_point(kernel)))
    budget = maximum(budget, band_width(lead, shared, target))

    # Where a read runs along another axis than the store, a square tile uses whole cache lines.
    crossing = [
        axis
        for read in lead.nest.reads
        for axis in shared[:-1]
        if stride(offset(read), axis) == 1 and stride(offset(read), shared[-1]) != 0
    ]
    if not crossing:
        return fill(shared, budget, granules)
    square = fill(shared[-1:], kernel.prefer.scaled("columns", TRANSPOSED_SIDE), granules)
    others = (*(axis for axis in shared[:-1] if axis is not crossing[0]), crossing[0])
    return square | fill(others, maximum(budget // square[shared[-1]], 16), granules)
