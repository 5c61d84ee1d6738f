"""Runs small kernels that do not depend on one another in one launch."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.analysis import typical
from fusec.dialects.attributes import Int, Size
from fusec.dialects.base import merge_locations, operation_names
from fusec.dialects.graph import WeightOp, model_of
from fusec.dialects.index import Index, total
from fusec.dialects.kernel import (
    AllocOp,
    BarrierOp,
    LaunchOp,
    TaskOp,
    ThreadOp,
    local_bytes_of,
    threads_of,
)
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.launches import entry_for

SMALL_WORK = 2_000_000
"""In scalar instructions. On any GPU this takes less time than its launch."""
MOST_KERNELS = 8
MOST_BUFFERS = 24


@dataclass
class _Bundle:
    time: int
    threads: int
    in_turn: Index | None
    """The number of tasks, if each is to run all of the bodies."""
    local_bytes: int = 0
    launches: list[LaunchOp] = field(default_factory=list[LaunchOp])


@dataclass(frozen=True)
class MergeLaunches(Pass):
    """A task's number tells which kernel's body it runs.

    Drivers miscompile barriers inside branches. So kernels with barriers merge only if they have
    as many tasks as each other, and then every task runs their bodies in turn.
    """

    name = "merge-launches"
    takes = "kernel."

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model = model_of(module)
        functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
        launches = [op for op in model.body.ops if isinstance(op, LaunchOp)]
        merged: dict[Hashable, str] = {}
        for bundle in _bundles(launches, functions, compilation.target):
            if len(bundle) > 1:
                _merge(bundle, functions, merged, model)
                statistics.nodes_fused += len(bundle)
                statistics.nodes_removed += len(bundle) - 1
        used = {op.kernel.data for op in model.body.ops if isinstance(op, LaunchOp)}
        for symbol, function in functions.items():
            if symbol not in used and function is not model:
                Rewriter.erase_op(function)


def _read(launch: LaunchOp) -> Sequence[SSAValue]:
    return launch.buffers[: -launch.writes.data]


def _written(launch: LaunchOp) -> Sequence[SSAValue]:
    return launch.buffers[-launch.writes.data :]


def _has_barrier(function: FuncOp) -> bool:
    return any(isinstance(op, BarrierOp) for op in function.walk())


def _bundles(
    launches: list[LaunchOp], functions: dict[str, FuncOp], target: Target
) -> list[list[LaunchOp]]:
    """Each small launch joins the earliest bundle that runs after all that it reads is ready."""
    bundles: list[_Bundle] = []
    ready: dict[SSAValue, int] = {}
    for time, launch in enumerate(launches):
        if typical(launch.tasks.data) <= target.threads or typical(launch.work.data) <= SMALL_WORK:
            function = functions[launch.kernel.data]
            threads, local = threads_of(function), local_bytes_of(function)
            in_turn = launch.tasks.data if _has_barrier(function) else None
            after = max((ready.get(value, -1) for value in _read(launch)), default=-1)
            fitting = (
                each
                for each in bundles
                if each.time > after
                and (each.threads, each.in_turn) == (threads, in_turn)
                and each.local_bytes + local <= target.local_bytes
                and len(each.launches) < MOST_KERNELS
                and len({x for op in (*each.launches, launch) for x in op.buffers}) <= MOST_BUFFERS
            )
            if (bundle := next(fitting, None)) is None:
                bundles.append(bundle := _Bundle(time, threads, in_turn))
            bundle.launches.append(launch)
            bundle.local_bytes += local
            time = bundle.time
        ready.update(dict.fromkeys(_written(launch), time))
    return [bundle.launches for bundle in bundles]


def _merge(
    launches: list[LaunchOp],
    functions: dict[str, FuncOp],
    merged: dict[Hashable, str],
    model: FuncOp,
) -> None:
    first, in_turn = launches[0], _has_barrier(functions[launches[0].kernel.data])
    written = [value for each in launches for value in _written(each)]
    buffers = [*dict.fromkeys(value for each in launches for value in _read(each)), *written]
    key = tuple((each.kernel.data, *map(buffers.index, each.buffers)) for each in launches)
    if key not in merged:
        symbol = merged[key] = f"merged_{len(merged)}"
        symbol = merged[key] = symbol + "_" * (symbol in functions)
        function = _function(symbol, launches, buffers, functions, in_turn)
        Rewriter.insert_op(function, InsertPoint.before(model))

    def summed(sizes: list[Size | None]) -> Index:
        return total(size.data for size in sizes if size)

    launch = LaunchOp.make(
        buffers,
        kernel=merged[key],
        writes=len(written),
        tasks=first.tasks.data if in_turn else summed([each.tasks for each in launches]),
        scratch=0,
        pattern=" + ".join(dict.fromkeys(each.pattern.data for each in launches)),
        work=summed([each.work for each in launches]),
        saved=summed([each.saved for each in launches]),
        reach=summed([each.reach for each in launches]),
    )
    launch.location = merge_locations(each.location for each in launches)
    for owner in (value.owner for value in buffers):
        if isinstance(owner, AllocOp | WeightOp) and first.is_before_in_block(owner):
            owner.detach()
            Rewriter.insert_op(owner, InsertPoint.before(first))
    Rewriter.insert_op(launch, InsertPoint.before(first))
    for each in launches:
        Rewriter.erase_op(each)


def _function(
    symbol: str,
    launches: list[LaunchOp],
    buffers: list[SSAValue],
    functions: dict[str, FuncOp],
    in_turn: bool,
) -> FuncOp:
    entry, threads = entry_for(buffers), threads_of(functions[launches[0].kernel.data])
    builder, first = GpuBuilder(entry, threads), 0
    task = builder.bind(builder.task(), total(each.tasks.data for each in launches), "task")
    for launch in launches:
        own, body = task - first, functions[launch.kernel.data].body.block
        passed = (entry.args[buffers.index(value)] for value in launch.buffers)
        values: dict[SSAValue, SSAValue] = dict(zip(body.args, passed, strict=True))
        for parameter, argument in values.items():
            argument.name_hint = argument.name_hint or parameter.name_hint
        for op in body.ops:
            if isinstance(op, TaskOp | ThreadOp):
                values[op.result] = builder.index(own if isinstance(op, TaskOp) else builder.thread)
        builder.comment(", ".join(operation_names(launch.location)) or launch.pattern.data)
        for _ in builder.when() if in_turn else builder.when(own, launch.tasks.data - 1 - own):
            for op in body.ops:
                if not isinstance(op, TaskOp | ThreadOp | ReturnOp):
                    builder.append(op.clone(values))
        first += 0 if in_turn else launch.tasks.data
    entry.add_op(ReturnOp())
    function = FuncOp(symbol, (entry.arg_types, ()), Region(entry))
    function.attributes["threads"] = Int(threads)
    return function
