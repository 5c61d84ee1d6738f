"""Switches to Winograd's method where that is quicker, and transforms the weights for it."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from fusec.dialects.alike import rewrite_alike
from fusec.dialects.analysis import computes_of, kernels_of, typical, volume
from fusec.dialects.attributes import Tensor
from fusec.dialects.graph import WeightOp
from fusec.dialects.index import Axis, ceil_div, flatten, product
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import Direct, RegisterTiles, Winograd
from fusec.dialects.target import Target
from fusec.dialects.term import Change, Read
from fusec.dtypes import Array, DType
from fusec.lowering.cpu import blocking
from fusec.lowering.cpu.blocking import Supply
from fusec.lowering.cpu.choose_contraction import ContractionChooser, orientations_of
from fusec.lowering.cpu.contraction import scheduled_contraction
from fusec.lowering.cpu.registers import RegisterTile, best_register_tile, samples_for
from fusec.lowering.cpu.tiles import whole
from fusec.lowering.cpu.windows import windows
from fusec.lowering.cpu.winograd.problem import Convolution
from fusec.lowering.weights import erase_unused_weights, gather, insert_weight

LEAST_GAIN = 1.15
"""It costs memory and some accuracy, so it has to win clearly."""
USUAL_BLOCKS = 32
"""In one task. They share each trip of the weights through the cache."""


@dataclass(frozen=True)
class UseWinograd(Pass):
    name = "winograd"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        def choose(kernel: KernelOp) -> None:
            for stage in kernel.stages:
                if isinstance(stage.schedule, RegisterTiles) and len(stage.nest.reduced) > 1:
                    _choose(stage, kernel, compilation.target)

        rewrite_alike(kernels_of(module), choose)
        for stage in computes_of(module):
            match stage.schedule:
                case RegisterTiles(row_operand=Winograd(outputs=outputs)) as schedule:
                    problem = scheduled_contraction(stage, schedule)
                    _pack(stage, Convolution.of(problem, outputs), schedule.lanes, compilation)
                    statistics.nodes_modified += 1
                case _:
                    pass
        statistics.nodes_removed += erase_unused_weights(module)


def _choose(stage: ComputeOp, kernel: KernelOp, target: Target) -> None:
    problems, nest = orientations_of(stage.nest), stage.nest
    options = [option for problem in problems for option in Convolution.options(problem)]
    if not options:
        return
    chooser = ContractionChooser(stage, whole(kernel.axes.data), target, kernel.prefer)
    directly = min(chooser.contraction(each)[0] for each in problems) / typical(nest.size)
    problem, channel = options[0].contraction, options[0].channel
    packing, loops = chooser.patch(problem, channel)
    around = packing * typical(volume(problem.depth)) / typical(problem.across.extent)
    around += chooser.epilogue(problem, problem.down)[0]

    def registers(option: Convolution) -> RegisterTile:
        blocks = product(ceil_div(axis.extent, size) for axis, size in option.block.items())
        return best_register_tile(blocks, problem.across.extent, DType.F32, target, kernel.prefer)

    def cycles(option: Convolution | None, extent: int) -> float:
        size, matrices = typical(nest.size, extent), typical(volume(problem.batch), extent)
        if option is None:
            weights = typical(volume(problem.column.axes)) * DType.F32.bytes
            fetching = Supply(weights, packing=0, lasts=True).fetching(size * directly)
            return (size * directly + fetching) / LEAST_GAIN + blocking.NEGLIGIBLE_CYCLES
        blocks = option.blocks({axis: typical(axis.extent, extent) for axis in problem.down})
        tasks, columns = -(-blocks // USUAL_BLOCKS), typical(problem.across.extent)
        tile = registers(option)
        task = option.panel_cycles(-(-blocks // tasks), tile) * -(-columns // tile.lanes)
        fetching = Supply(option.weight_bytes, packing=0, lasts=True).fetching(task)
        total = tasks * (task + fetching) + option.spread_cycles(blocks, target)
        return matrices * total + size * around + blocking.NEGLIGIBLE_CYCLES

    candidates = [None, *(each for each in options if each.contraction is problem)]
    # A batch may well be one, but hardly the side of a picture.
    sides = samples_for(*(each.position for each in options[0].filters))
    samples = sides[1:] or samples_for(*nest.axes)
    costs = [{x: cycles(x, extent) for x in candidates} for extent in samples]

    def regret(option: Convolution | None) -> float:
        return sum(each[option] / min(each.values()) for each in costs)

    if best := kernel.prefer.pick(candidates, regret, winograd=lambda x: x and x.points):
        _, stage.nest, schedule = chooser.contraction(problem, registers(best))
        # The loops have a new order, and the windows with them.
        ordered = windows(scheduled_contraction(stage, schedule))
        outputs = tuple(best.block[window.kept] for window in ordered)
        method = Winograd(loops, outputs, target.lanes(DType.F32.bytes))
        stage.schedule = replace(schedule, row_operand=method, column_operand=Direct())


def _pack(stage: ComputeOp, convolution: Convolution, lanes: int, compilation: Compilation) -> None:
    """One weight holds a panel for each point, and after all of those, one for each tap.

    The nest reads the latter, and so still says what is computed.
    """
    problem, channel = convolution.contraction, convolution.channel
    across, read, taps = problem.across, problem.column, [each.tap for each in convolution.filters]
    assert isinstance(read, Read) and isinstance(read.value.owner, WeightOp)
    weight = read.value.owner
    batch = tuple(axis for axis in problem.batch if axis in read.axes)
    panel, lane = Axis("panel", ceil_div(across.extent, lanes)), Axis("lane", lanes)
    planes = panel.extent * (convolution.points + volume(taps))
    shape = (*(axis.extent for axis in batch), planes, channel.extent, lanes)
    key = f"{weight.key.data}.winograd"
    if (data := compilation.weights.get(weight.key.data)) is not None:
        dims = (*batch, panel, *taps, channel, lane)
        panels = gather(
            data, Change({across: panel * lanes + lane}, {}).of_indices(read.indices), dims
        )
        key = compilation.add_weight(key, _with_points(panels, convolution, len(batch)))
    source = insert_weight(weight, Tensor(DType.F32, shape), key)
    tap = flatten([across // lanes, *taps], [panel.extent, *(each.extent for each in taps)])
    packed = Read(
        source, (*batch, panel.extent * convolution.points + tap, channel, across % lanes)
    )
    stage.nest = stage.nest.replaced(lambda node: packed if node is read else None)


def _with_points(panels: Array, convolution: Convolution, batch_rank: int) -> Array:
    matrix = reduce(np.kron, (each.transform.filter_matrix() for each in convolution.filters))
    (points, taps), (*batch, count) = matrix.shape, panels.shape[: batch_rank + 1]
    by_tap = panels.reshape(*batch, count, taps, -1)
    result = np.empty((*batch, count * (points + taps), by_tap.shape[-1]), np.float32)
    result[..., count * points :, :] = by_tap.reshape(*batch, count * taps, -1)
    with np.errstate(all="ignore"):  # What is not finite sends the kernel the direct way.
        for *group, panel in np.ndindex(*batch, count):
            rows = slice(panel * points, (panel + 1) * points)
            result[*group, rows] = matrix @ by_tap[*group, panel]
    return result.reshape(*batch, -1, *panels.shape[-2:])
