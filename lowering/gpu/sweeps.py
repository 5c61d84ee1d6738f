"""The skeletons in which a team goes along one line: scans, scatters and sorts."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from fusec.dialects import scalar
from fusec.dialects.analysis import volume
from fusec.dialects.index import Axis, Index, ceil_div, maximum
from fusec.dialects.schedule import Teams
from fusec.dialects.term import Sweep, Term
from fusec.dtypes import DType
from fusec.lowering.builder import Values
from fusec.lowering.gpu.frame import Ahead, Frame
from fusec.lowering.gpu.runs import Run
from fusec.lowering.gpu.sorting import lower_argsort, lower_merge, rank
from fusec.lowering.gpu.team import Team
from fusec.lowering.points import Place
from fusec.lowering.reductions import scatter_one

KEYS_IN_FLIGHT = 8


def lower_sweep(frame: Frame, schedule: Teams) -> None:
    (stage,) = frame.kernel.stages
    sweep = stage.nest.body
    assert isinstance(sweep, Sweep)
    _SKELETONS[sweep.kind](frame, schedule, sweep, frame.destination(stage))


def _scan(frame: Frame, schedule: Teams, sweep: Sweep, result: Place) -> None:
    """Each thread scans a run, and adds what came before it in the team and in earlier trips."""
    team = Team(frame, schedule)
    builder, lanes, dtype, (operand,) = frame.builder, team.lanes, sweep.dtype, sweep.children
    combine, identity = partial(builder.combine, sweep.mode), scalar.identity(sweep.mode, dtype)
    team.prepare(dtype)

    def step(trip: Index, carried: Values) -> Values:
        piece = trip * team.size + team.member
        run = team.row.at((sweep.step,), piece, lanes)
        ahead = Ahead(frame, operand, lambda _: run, 1, {})
        ahead.load()
        values = Place(builder.array("private", dtype, lanes, "values"), 0)
        builder.fill(values, lanes, identity)
        frame.evaluate(operand, run, ahead.held(0), values.after(run.lane))
        for lane in builder.unrolled(lanes - 1, "lane"):
            pair = map(builder.read, (values.after(lane), values.after(lane + 1)))
            builder.write(combine(*pair), values.after(lane + 1))
        earlier, everyone = team.scan(sweep.mode, values.after(lanes - 1))
        before = combine(carried[0], earlier)
        for lane in builder.unrolled(lanes, "lane"):
            own = values.after(lane)
            builder.write(combine(before, builder.read(own)), own)
        team.row.at((sweep.line,), piece, lanes).store(builder, values, result)
        return [combine(carried[0], everyone)]

    trips = ceil_div(sweep.line.extent, team.size * lanes)
    builder.repeat(trips, [builder.constant(identity, dtype)], step, "trip")


def _scatter(frame: Frame, schedule: Teams, sweep: Sweep, result: Place) -> None:
    """Every member reads all keys, and updates only its own elements, so the order is kept.

    Members never meet, so a team may span work-groups.
    """
    builder, (base, key, update), length = frame.builder, sweep.children, sweep.line.extent
    shared, size = frame.kernel.axes.data, schedule.team
    lines, members = Axis("line", volume(shared)), Axis("member", size)
    grid = (lines, members) if schedule.along_rows else (members, lines)
    for thread in Run().at(grid, frame.spread(volume(grid))).entered(builder):
        member = builder.name(thread.axes[members], size, "member")
        row = Run().at(shared, builder.name(thread.axes[lines], lines.extent, "line"))
        for trip in builder.loop(ceil_div(length, size), "trip"):
            frame.evaluate(base, row.at((sweep.line,), trip * size + member), {}, result)
        for block in builder.loop(ceil_div(sweep.step.extent, KEYS_IN_FLIGHT), "block"):

            def step_at(trip: Index, row: Run = row, block: Index = block) -> Run:
                return row.at((sweep.step,), block * KEYS_IN_FLIGHT + trip)

            ahead = Ahead(frame, key, step_at, KEYS_IN_FLIGHT, {})
            ahead.load()
            for trip in builder.unrolled(KEYS_IN_FLIGHT, "trip"):
                for step in step_at(trip).entered(builder):
                    here = frame.evaluator(step, ahead.held(trip))
                    found = here.checked(key, length, sweep.failure)
                    owner = builder.name(found % size, size, "owner")
                    # An empty line has no element 0 for a bad key to fall back on.
                    for _ in builder.when(owner - member, member - owner, length - 1):
                        value = here.within(here.point).value(update)
                        scatter_one(here.point.at({sweep.line: found}), sweep, value, result)


def _collect(frame: Frame, schedule: Teams, sweep: Sweep, result: Place) -> None:
    """A thread for each element finds its updates, which lie together and in order."""
    builder, (base, key, update), length = frame.builder, sweep.children, sweep.line.extent
    steps, shared = sweep.step.extent, frame.kernel.axes.data
    # Even an empty line has a thread, to check its keys.
    slot = Axis("slot", maximum(length, 1))
    thread = Run().at((*shared, slot), frame.spread(volume((*shared, slot))))
    position = thread.axes[slot]
    element = Run({**thread.axes, sweep.line: position})

    def at_step(root: Term, step: Index) -> SSAValue:
        return frame.evaluator(Run({**element.axes, sweep.step: step}), {}).value(root)

    def combined(first: Index, count: Index, start: SSAValue) -> SSAValue:
        def step(number: Index, carried: Values) -> Values:
            value = at_step(update, first + number)
            replaces = sweep.mode == "replace"
            return [value if replaces else builder.combine(sweep.mode, carried[0], value)]

        return builder.repeat(count, [start], step, "update")[0]

    for _ in thread.entered(builder):
        for _ in builder.when(-position, steps - 1):
            end = builder.cast(builder.index(length), DType.I64)
            below = builder.apply("lt", at_step(key, 0), builder.constant(0))
            above = builder.apply("ge", at_step(key, steps - 1), end)
            builder.fail_if(builder.apply("or", below, above), sweep.failure)
        for _ in builder.when(length - 1):
            own, here = (
                builder.cast(builder.index(position), DType.I64),
                frame.evaluator(element, {}),
            )

            def sooner(op: str, step: Index, own: SSAValue = own) -> SSAValue:
                return builder.apply(op, at_step(key, step), own)

            first, last = (rank(builder, partial(sooner, op), steps) for op in ("lt", "le"))
            count = builder.bind(builder.apply("sub", last, first), steps + 1, "count")
            value = combined(builder.bind(first, steps + 1, "first"), count, here.value(base))
            here.point.store(value, result)


_SKELETONS: dict[str, Callable[[Frame, Teams, Sweep, Place], None]] = {
    "scan": _scan,
    "scatter": _scatter,
    "argsort": lower_argsort,
    "merge": lower_merge,
    "collect": _collect,
}
