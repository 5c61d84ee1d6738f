"""Merge sorts in which each element finds its own place, by bisecting the other sorted runs."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from fusec.dialects.analysis import volume
from fusec.dialects.attributes import Tensor
from fusec.dialects.index import Index, ceil_div, minimum
from fusec.dialects.schedule import Teams
from fusec.dialects.term import Constant, Sweep
from fusec.dtypes import DType
from fusec.lowering.builder import Values
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.gpu.frame import Frame
from fusec.lowering.gpu.runs import Run
from fusec.lowering.gpu.team import Team
from fusec.lowering.points import Place
from fusec.lowering.reductions import sorts_before


def local_sort_bytes(sweep: Sweep, lines: int) -> Index:
    return lines * 2 * sweep.line.extent * (sweep.children[0].dtype.bytes + DType.I32.bytes)


def lower_argsort(frame: Frame, schedule: Teams, sweep: Sweep, result: Place) -> None:
    """A team doubles the sorted runs of its line, between the two halves of a buffer."""
    builder, length, (operand,) = frame.builder, sweep.line.extent, sweep.children
    team, calculate = Team(frame, schedule), partial(_calculate, builder)

    def halves(dtype: DType, hint: str) -> Place:
        if schedule.local and isinstance(length, int):
            array = builder.array(
                "local", dtype, schedule.threads // schedule.team * 2 * length, hint
            )
            return Place(array, team.slot * 2 * length)
        tensor = Tensor(dtype, (volume(frame.kernel.axes.data), 2, length))
        return Place(frame.temporary(tensor, hint), team.number * 2 * length)

    fence, positions = ("local", DType.I32) if schedule.local else ("global", DType.I64)
    keys, order = halves(operand.dtype, "keys"), halves(positions, "order")
    for element in team.share((sweep.step,), "trip"):
        position = element.axes[sweep.step]
        frame.evaluate(operand, element, {}, keys.after(position))
        builder.write(builder.cast(builder.index(position), positions), order.after(position))
    builder.barrier(fence)

    def merge_pairs(level: Index, carried: Values) -> Values:
        (width,), source, target = carried, level % 2 * length, (level + 1) % 2 * length
        pair = calculate("add", width, width)
        for element in team.share((sweep.step,), "trip"):
            position = element.axes[sweep.step]
            start = calculate("sub", position, calculate("remainder", position, pair))
            middle = calculate("minimum", calculate("add", start, width), length)
            end = calculate("minimum", calculate("add", start, pair), length)
            is_second = calculate("ge", position, middle)
            first = calculate("where", is_second, start, middle)
            count = calculate("sub", calculate("where", is_second, middle, end), first)
            other = keys.after(source + builder.bind(first, length + 1, "other"))
            key = builder.read(keys.after(source + position))

            def is_sooner(
                n: Index, other: Place = other, key: SSAValue = key, ties: SSAValue = is_second
            ) -> SSAValue:
                return _sooner(builder, sweep, builder.read(other.after(n)), key, ties)

            passed = rank(builder, is_sooner, builder.bind(count, length + 1, "count"), level + 1)
            own = calculate("where", is_second, calculate("sub", position, width), position)
            place = target + builder.bind(calculate("add", own, passed), length, "place")
            builder.write(key, keys.after(place))
            builder.copy(order.after(source + position), order.after(place), 1)
        builder.barrier(fence)
        return [pair]

    levels = _levels(builder, length)
    builder.repeat(levels, [builder.index(1)], merge_pairs, "level")
    for element in team.share((sweep.line,), "trip"):
        value = builder.read(order.after(levels % 2 * length + element.axes[sweep.line]))
        frame.evaluator(element, {}).point.store(builder.cast(value, DType.I64), result)


def lower_merge(frame: Frame, schedule: Teams, sweep: Sweep, result: Place) -> None:
    """Every element has a thread, so one long line can fill the device."""
    builder, length, (keys, origin, run_length) = frame.builder, sweep.line.extent, sweep.children
    assert isinstance(run_length, Constant)
    size, axes = int(run_length.value), (*frame.kernel.axes.data, sweep.step)
    element = Run().at(axes, frame.spread(volume(axes)))
    position = element.axes[sweep.step]

    def key_at(position: Index) -> SSAValue:
        return frame.evaluator(Run({**element.axes, sweep.step: position}), {}).value(keys)

    def passed_in(run: Index, key: SSAValue) -> SSAValue:
        own, count = position // size, minimum(size, length - run * size)

        def is_sooner(number: Index) -> SSAValue:
            other, is_earlier_run = key_at(run * size + number), builder.holds(own - 1 - run)
            return _sooner(builder, sweep, other, key, is_earlier_run)

        def bisected() -> Values:
            return [rank(builder, is_sooner, count, size.bit_length())]

        is_own = _calculate(builder, "eq", own, run)
        return builder.branch(is_own, lambda: [builder.index(position % size)], bisected)[0]

    def place_of(key: SSAValue) -> Index:
        def add(run: Index, carried: Values) -> Values:
            return [builder.apply("add", carried[0], passed_in(run, key))]

        (place,) = builder.repeat(ceil_div(length, size), [builder.index(0)], add, "run")
        return builder.bind(place, length, "place")

    for _ in element.entered(builder):
        here = frame.evaluator(element, {})
        here.point.at({sweep.line: place_of(key_at(position))}).store(here.value(origin), result)


def _calculate(builder: GpuBuilder, op: str, *operands: SSAValue | Index) -> SSAValue:
    return builder.apply(
        op, *(x if isinstance(x, SSAValue) else builder.index(x) for x in operands)
    )


def _sooner(
    builder: GpuBuilder, sweep: Sweep, other: SSAValue, key: SSAValue, wins_ties: SSAValue
) -> SSAValue:
    not_after = builder.apply("not", sorts_before(builder, sweep, key, other))
    return builder.apply("where", wins_ties, not_after, sorts_before(builder, sweep, other, key))


def rank(
    builder: GpuBuilder, is_sooner: Callable[[Index], SSAValue], count: Index, probes: Index = 0
) -> SSAValue:
    """For how many of `count` positions `is_sooner` holds, given that those come first."""
    calculate = partial(_calculate, builder)

    def probe(_: Index, bounds: Values) -> Values:
        low, high = bounds

        def narrowed() -> Values:
            middle = calculate("add", low, calculate("quotient", calculate("sub", high, low), 2))
            sooner = is_sooner(builder.bind(middle, count, "middle"))
            return [
                calculate("where", sooner, calculate("add", middle, 1), low),
                calculate("where", sooner, high, middle),
            ]

        return builder.branch(calculate("lt", low, high), narrowed, lambda: bounds)

    start = builder.index(0), builder.index(count)
    return builder.repeat(probes or _levels(builder, count + 1), start, probe, "probe")[0]


def _levels(builder: GpuBuilder, length: Index) -> Index:
    """How often runs must double to cover a line."""
    if isinstance(length, int):
        return (length - 1).bit_length()

    def halve(_: Index, carried: Values) -> Values:
        count, rest = carried
        more = _calculate(builder, "add", count, _calculate(builder, "minimum", rest, 1))
        return [more, _calculate(builder, "quotient", rest, 2)]

    start = builder.index(0), _calculate(builder, "maximum", length - 1, 0)
    return builder.bind(builder.repeat(62, start, halve, "bit")[0], 64, "levels")
