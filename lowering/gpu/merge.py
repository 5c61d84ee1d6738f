"""Runs small kernels that do not depend on one another in one launch."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.analysis import typical
from fusec.dialects.attributes import Int, Size, Text, Texts
from fusec.dialects.bindings import bindings_of
from fusec.dialects.graph import WeightOp, model_of
from fusec.dialects.index import Index, maximum, total
from fusec.dialects.kernel import (
    AllocOp,
    BarrierOp,
    LaunchOp,
    TaskOp,
    ThreadOp,
    local_bytes_of,
    resident_of,
    threads_of,
)
from fusec.dialects.locations import merge_locations, operation_names
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.walks import stretches_of
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.launches import entry_for

SMALL_WORK = 2_000_000
"""In scalar instructions. On any GPU this takes less time than its launch."""
MOST_KERNELS = 8
MOST_BUFFERS = 24
MOST_REFUSALS = 64
"""A bundle that had no room for this many launches counts as full, which bounds the search."""


@dataclass
class _Bundle:
    time: int
    local_bytes: int = 0
    launches: list[LaunchOp] = field(default_factory=list[LaunchOp])
    buffers: set[SSAValue] = field(default_factory=set[SSAValue])
    refusals: int = 0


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
        needs = {
            symbol: _needs_of(functions[symbol]) for symbol in {x.kernel.data for x in launches}
        }
        merged: dict[Hashable, str] = {}
        places = {op: place for place, op in enumerate(model.body.ops)}
        stretches = ([x for x in ops if isinstance(x, LaunchOp)] for ops, _ in stretches_of(module))
        for bundle in (x for each in stretches for x in _bundles(each, needs, compilation.target)):
            if len(bundle) > 1:
                _hoist_buffers(bundle, places)
                _merge(bundle, functions, merged, model, needs[bundle[0].kernel.data].has_barrier)
                statistics.nodes_fused += len(bundle)
                statistics.nodes_removed += len(bundle) - 1
        used = {op.kernel.data for op in model.body.ops if isinstance(op, LaunchOp)}
        for symbol, function in functions.items():
            if symbol not in used and function is not model:
                Rewriter.erase_op(function)


class _Needs(NamedTuple):
    threads: int
    local_bytes: int
    has_barrier: bool
    stays_alone: bool
    """A kernel for tensor cores has its registers and its pipeline laid out for itself."""


def _needs_of(function: FuncOp) -> _Needs:
    has_barrier = any(isinstance(op, BarrierOp) for op in function.walk())
    return _Needs(
        threads_of(function), local_bytes_of(function), has_barrier, resident_of(function) > 0
    )


def _bundles(
    launches: list[LaunchOp], needs: dict[str, _Needs], target: Target
) -> list[list[LaunchOp]]:
    """Each small launch joins the earliest bundle that runs after all that it reads is ready."""
    bundles: list[_Bundle] = []
    unfilled: dict[tuple[int, Index | None], list[_Bundle]] = defaultdict(list)
    """By their threads, and by their tasks if each task is to run all of the bodies."""
    ready: dict[SSAValue, int] = {}
    for time, launch in enumerate(launches):
        threads, local, in_turn, stays_alone = needs[launch.kernel.data]
        few = typical(launch.tasks.data) <= target.threads
        if (few or typical(launch.work.data) <= SMALL_WORK) and not stays_alone:
            alike = unfilled[threads, launch.tasks.data if in_turn else None]
            after = max((ready.get(value, -1) for value in launch.read), default=-1)
            bundle = _with_room(alike, after, set(launch.buffers), local, target)
            if bundle is None:
                bundles.append(bundle := _Bundle(time))
                alike.append(bundle)
            bundle.launches.append(launch)
            bundle.buffers.update(launch.buffers)
            bundle.local_bytes += local
            time = bundle.time
        ready.update(dict.fromkeys(launch.written, time))
    return [bundle.launches for bundle in bundles]


def _with_room(
    bundles: list[_Bundle], after: int, buffers: set[SSAValue], local_bytes: int, target: Target
) -> _Bundle | None:
    """The earliest that is later than `after`. Those that prove to be full leave the list."""
    room, most = target.local_bytes - local_bytes, min(MOST_BUFFERS, target.most_buffers)
    position = bisect_right(bundles, after, key=lambda each: each.time)
    while position < len(bundles):
        bundle = bundles[position]
        is_full = len(bundle.launches) == MOST_KERNELS or bundle.refusals == MOST_REFUSALS
        if is_full:
            del bundles[position]
        elif bundle.local_bytes <= room and bindings_of(bundle.buffers | buffers, target) <= most:
            return bundle
        else:
            bundle.refusals += 1
            position += 1
    return None


def _buffers(launches: list[LaunchOp]) -> list[SSAValue]:
    read = dict.fromkeys(value for each in launches for value in each.read)
    return [*read, *(value for each in launches for value in each.written)]


def _hoist_buffers(launches: list[LaunchOp], places: dict[Operation, int]) -> None:
    """Define them all before the first launch, which is where the merged one will be."""
    first = launches[0]
    for owner in (value.owner for value in _buffers(launches)):
        if isinstance(owner, AllocOp | WeightOp) and places[owner] > places[first]:
            owner.detach()
            Rewriter.insert_op(owner, InsertPoint.before(first))
            places[owner] = places[first]


def _merge(
    launches: list[LaunchOp],
    functions: dict[str, FuncOp],
    merged: dict[Hashable, str],
    model: FuncOp,
    in_turn: bool,
) -> None:
    first, buffers = launches[0], _buffers(launches)
    key = tuple((each.kernel.data, *map(buffers.index, each.buffers)) for each in launches)
    if key not in merged:
        symbol = merged[key] = f"merged_{len(merged)}"
        symbol = merged[key] = symbol + "_" * (symbol in functions)
        function = _function(symbol, launches, buffers, functions, in_turn)
        Rewriter.insert_op(function, InsertPoint.before(model))

    def summed(sizes: list[Size | None]) -> Index:
        return total(size.data for size in sizes if size)

    tasks = first.tasks.data if in_turn else summed([each.tasks for each in launches])
    launch = LaunchOp.make(
        buffers,
        kernel=merged[key],
        writes=sum(each.writes.data for each in launches),
        tasks=tasks,
        scratch=0,
        pattern=" + ".join(dict.fromkeys(each.pattern.data for each in launches)),
        work=summed([each.work for each in launches]),
        saved=summed([each.saved for each in launches]),
        reach=reduce(maximum, (each.reach.data for each in launches if each.reach), tasks),
        instructions=summed([each.instructions for each in launches]),
        flops=summed([each.flops for each in launches]),
        traffic=summed([each.traffic for each in launches]),
    )
    schedules = dict.fromkeys(each.schedule.data for each in launches if each.schedule)
    reasons = dict.fromkeys(x for each in launches if each.declined for x in each.declined.data)
    launch.schedule = Text(" + ".join(schedules)) if schedules else None
    launch.declined = Texts(tuple(reasons)) if reasons else None
    launch.location = merge_locations(each.location for each in launches)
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
