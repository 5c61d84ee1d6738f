"""Lowers each scheduled `nest.kernel` to a function and a launch. Equal kernels share code."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.analysis import kernels_of, work
from fusec.dialects.attributes import tensor_of
from fusec.dialects.base import check, merge_locations
from fusec.dialects.graph import model_of
from fusec.dialects.index import Index, at_most, ceil_div, product, total, unflatten
from fusec.dialects.kernel import AllocOp, BufferType, LaunchOp
from fusec.dialects.nest import KernelOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.schedule import Loops, RegisterTiles
from fusec.dialects.term import Sweep
from fusec.lowering.builder import Builder
from fusec.lowering.cpu.contraction import lower_contraction
from fusec.lowering.cpu.frame import Frame, is_staged
from fusec.lowering.cpu.loops import lower_loops
from fusec.lowering.cpu.sweeps import lower_sweep
from fusec.lowering.cpu.tiles import piece, whole
from fusec.lowering.patterns import pattern_of


class _Lowered(NamedTuple):
    function: FuncOp
    tasks: Index
    scratch: Index


@dataclass(frozen=True)
class LowerToCpu(Pass):
    name = "lower-to-cpu"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model = model_of(module)
        lowered: dict[Hashable, _Lowered] = {}
        for kernel in kernels_of(module):
            key, pattern = kernel.structure(), pattern_of(kernel)
            if key in lowered:
                statistics.nodes_removed += 1
            else:
                symbol = f"{pattern.replace(' ', '_')}_{len(lowered)}"
                lowered[key] = _lower(kernel, symbol + "_" * (symbol == model.sym_name.data))
                Rewriter.insert_op(lowered[key].function, InsertPoint.before(model))
            _launch(kernel, lowered[key], pattern)
            statistics.nodes_modified += 1


def _lower(kernel: KernelOp, symbol: str) -> _Lowered:
    scheduled = kernel.tile and all(stage.schedule for stage in kernel.stages)
    check(scheduled, "a kernel is vectorized and tiled before it is lowered")
    assert kernel.tile is not None
    tensors = [*kernel.inputs, *kernel.yielded]
    entry = Block(arg_types=[BufferType(tensor_of(value).dtype) for value in tensors])
    for argument, value in zip(entry.args, tensors, strict=True):
        argument.name_hint = value.name_hint
    builder, tile = Builder(entry), whole(kernel.axes.data)

    sizes = dict(zip(tile, kernel.tile.data, strict=True))
    counts = [ceil_div(axis.extent, size) for axis, size in sizes.items()]
    task = builder.bind(builder.task(), product(counts), "task")
    for axis, count, number in zip(sizes, counts, unflatten(task, counts), strict=True):
        if not (at_most(axis.extent, sizes[axis]) and isinstance(axis.extent, int)):
            number = builder.bind(builder.index(number), count, "tile")
            tile[axis] = piece(builder, tile[axis], sizes[axis], number, even_empty=False)

    frame = Frame(builder, kernel, tile, dict(zip(tensors, entry.args, strict=True)))
    for stage in kernel.stages:
        if isinstance(schedule := stage.schedule, RegisterTiles):
            lower_contraction(frame, stage, schedule)
        else:
            assert isinstance(schedule, Loops)
            skeleton = lower_sweep if isinstance(stage.nest.body, Sweep) else lower_loops
            skeleton(frame, stage, schedule)
    entry.add_op(ReturnOp())
    function = FuncOp(symbol, (entry.arg_types, ()), Region(entry))
    return _Lowered(function, product(counts), frame.scratch_bytes)


def _launch(kernel: KernelOp, lowered: _Lowered, pattern: str) -> None:
    stages = kernel.stages
    allocations = [AllocOp.of((), tensor_of(result)) for result in kernel.results]
    outputs = [allocation.result for allocation in allocations]
    staged = (stage.tensor.bytes for stage in stages if is_staged(stage.result))
    launch = LaunchOp.make(
        [*kernel.inputs, *outputs],
        kernel=lowered.function.sym_name.data,
        writes=len(outputs),
        tasks=lowered.tasks,
        scratch=lowered.scratch,
        pattern=pattern,
        work=total(work(stage.nest) for stage in stages),
        saved=total([*staged, *(stage.saved.data for stage in stages)]),
    )
    launch.location = merge_locations(stage.location for stage in stages)
    Rewriter.replace_op(kernel, [*allocations, launch], outputs)
