"""The skeletons in which a team goes along one line: scans, scatters and sorts."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from fusec.dialects import scalar
from fusec.dialects.analysis import volume
from fusec.dialects.attributes import Tensor
from fusec.dialects.index import Index, ceil_div
from fusec.dialects.schedule import Teams
from fusec.dialects.term import Sweep
from fusec.dtypes import DType
from fusec.lowering.builder import Values
from fusec.lowering.evaluate import sorts_before
from fusec.lowering.gpu.frame import Ahead, Frame
from fusec.lowering.gpu.team import Team
from fusec.lowering.points import Place

LOCAL_SORT_BYTES = 16 << 10
"""Lines that need no more than this, which every GPU has, are sorted in local memory."""


def lower_sweep(frame: Frame, schedule: Teams) -> None:
    (stage,) = frame.kernel.stages
    sweep = stage.nest.body
    assert isinstance(sweep, Sweep)
    team = Team(frame, schedule, frame.kernel.axes.data)
    _SKELETONS[sweep.kind](frame, team, sweep, frame.destination(stage))


def _scan(frame: Frame, team: Team, sweep: Sweep, result: Place) -> None:
    """Each thread scans a run, and adds what came before it in the team and in earlier trips."""
    builder, lanes, dtype, (operand,) = frame.builder, team.lanes, sweep.dtype, sweep.children
    combine, identity = scalar.REDUCERS[sweep.mode], scalar.identity(sweep.mode, dtype)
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
            builder.write(builder.apply(combine, *pair), values.after(lane + 1))
        earlier, everyone = team.scan(sweep.mode, values.after(lanes - 1))
        before = builder.apply(combine, carried[0], earlier)
        for lane in builder.unrolled(lanes, "lane"):
            own = values.after(lane)
            builder.write(builder.apply(combine, before, builder.read(own)), own)
        team.row.at((sweep.line,), piece, lanes).store(builder, values, result)
        return [builder.apply(combine, carried[0], everyone)]

    trips = ceil_div(sweep.line.extent, team.size * lanes)
    builder.repeat(trips, [builder.constant(identity, dtype)], step, "trip")


def _scatter(frame: Frame, team: Team, sweep: Sweep, result: Place) -> None:
    """Every member reads all keys, and updates only its own elements, so the order is kept."""
    builder, (base, key, update), length = frame.builder, sweep.children, sweep.line.extent
    for element in team.share((sweep.line,), "trip"):
        frame.evaluate(base, element, {}, result)
    for row in team.row.entered(builder):
        for step in builder.loop(sweep.step.extent, "step"):
            here = frame.evaluator(row.at((sweep.step,), step), {})
            found = here.checked(key, length, sweep.failure)
            owner = builder.name(found % team.size, team.size, "owner")
            # An empty line has no element 0 for a bad key to fall back on.
            for _ in builder.when(owner - team.member, team.member - owner, length - 1):
                value, target = (
                    here.within(here.point).value(update),
                    here.point.at({sweep.line: found}),
                )
                if sweep.mode != "replace":
                    value = builder.apply(scalar.REDUCERS[sweep.mode], target.load(result), value)
                target.store(value, result)


def _argsort(frame: Frame, team: Team, sweep: Sweep, result: Place) -> None:
    """A merge sort in which each element finds its own place, by bisecting the neighbouring run."""
    builder, length, (operand,) = frame.builder, sweep.line.extent, sweep.children
    needed = team.slots * 2 * length * (operand.dtype.bytes + 4)
    local = isinstance(needed, int) and needed <= LOCAL_SORT_BYTES

    def halves(dtype: DType, hint: str) -> Place:
        if local:
            size = team.slots * 2 * length
            assert isinstance(size, int)
            return Place(builder.array("local", dtype, size, hint), team.slot * 2 * length)
        tensor = Tensor(dtype, (volume(frame.kernel.axes.data), 2, length))
        return Place(frame.temporary(tensor, hint), team.number * 2 * length)

    keys, order = halves(operand.dtype, "keys"), halves(DType.I32 if local else DType.I64, "order")
    fence = "local" if local else "global"
    for element in team.share((sweep.step,), "trip"):
        position = element.axes[sweep.step]
        frame.evaluate(operand, element, {}, keys.after(position))
        builder.write(builder.cast(builder.index(position), order.dtype), order.after(position))
    builder.barrier(fence)

    def calculate(op: str, *operands: SSAValue | Index) -> SSAValue:
        return builder.apply(
            op, *(x if isinstance(x, SSAValue) else builder.index(x) for x in operands)
        )

    def rank(
        key: SSAValue, among: Place, count: SSAValue, ties: SSAValue, steps: Index
    ) -> SSAValue:
        """How many keys of a sorted run come before `key`. Equal ones do if `ties` holds."""

        def bisect(_: Index, bounds: Values) -> Values:
            low, high = bounds

            def narrowed() -> Values:
                middle = calculate(
                    "add", low, calculate("quotient", calculate("sub", high, low), 2)
                )
                other = builder.read(among.after(builder.bind(middle, length, "middle")))
                tied = calculate("not", sorts_before(builder, sweep, key, other))
                sooner = calculate("where", ties, tied, sorts_before(builder, sweep, other, key))
                return [
                    calculate("where", sooner, calculate("add", middle, 1), low),
                    calculate("where", sooner, high, middle),
                ]

            return builder.branch(calculate("lt", low, high), narrowed, lambda: bounds)

        return builder.repeat(steps, [builder.index(0), count], bisect, "probe")[0]

    def merge(level: Index, carried: Values) -> Values:
        (width,), source, target = carried, level % 2 * length, (level + 1) % 2 * length
        for element in team.share((sweep.step,), "trip"):
            position = element.axes[sweep.step]
            pair = calculate("add", width, width)
            start = calculate("sub", position, calculate("remainder", position, pair))
            middle = calculate("minimum", calculate("add", start, width), length)
            end = calculate("minimum", calculate("add", start, pair), length)
            second = calculate("ge", position, middle)
            first = calculate("where", second, start, middle)
            count = calculate("sub", calculate("where", second, middle, end), first)
            key = builder.read(keys.after(source + position))
            among = keys.after(source + builder.bind(first, length + 1, "first"))
            passed = rank(key, among, count, second, level + 1)
            own = calculate("where", second, calculate("sub", position, width), position)
            place = target + builder.bind(calculate("add", own, passed), length, "place")
            builder.write(key, keys.after(place))
            builder.copy(order.after(source + position), order.after(place), 1)
        builder.barrier(fence)
        return [calculate("add", width, width)]

    levels = _levels(frame, length)
    builder.repeat(levels, [builder.index(1)], merge, "level")
    for element in team.share((sweep.line,), "trip"):
        value = builder.read(order.after(levels % 2 * length + element.axes[sweep.line]))
        builder.write(
            builder.cast(value, DType.I64), result._replace(offset=element.resolve(result.offset))
        )


def _levels(frame: Frame, length: Index) -> Index:
    """How often runs must double to cover a line."""
    if isinstance(length, int):
        return (length - 1).bit_length()
    builder = frame.builder
    zero, one, two = map(builder.index, range(3))

    def halve(_: Index, carried: Values) -> Values:
        count, rest = carried
        more = builder.apply("add", count, builder.apply("minimum", rest, one))
        return [more, builder.apply("quotient", rest, two)]

    last = builder.apply("maximum", builder.index(length - 1), zero)
    return builder.bind(builder.repeat(63, [zero, last], halve, "bit")[0], 64, "levels")


_SKELETONS: dict[str, Callable[[Frame, Team, Sweep, Place], None]] = {
    "scan": _scan,
    "scatter": _scatter,
    "argsort": _argsort,
}
