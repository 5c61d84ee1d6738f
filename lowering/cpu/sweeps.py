"""The skeletons that go along one line at a time: scans, sorts and scatters."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from fusec.dialects.index import Index, interval
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Loops
from fusec.dialects.term import Sweep
from fusec.dtypes import DType
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame
from fusec.lowering.cpu.tiles import points
from fusec.lowering.evaluate import Evaluator
from fusec.lowering.points import Place, Point
from fusec.lowering.reductions import scatter_one, sorts_before


def lower_sweep(frame: Frame, stage: ComputeOp, schedule: Loops) -> None:
    box, sweep = frame.begin(stage), stage.nest.body
    assert isinstance(sweep, Sweep)
    across = tuple(axis for axis in stage.nest.axes if axis is not sweep.line)
    for point in points(Point(frame.builder), box, across, schedule):
        _SKELETONS[sweep.kind](frame, sweep, point, frame.destination(stage))


def _operand(frame: Frame, sweep: Sweep, point: Point, step: Index) -> SSAValue:
    return Evaluator(point.at({sweep.step: step}), frame.place).value(sweep.children[-1])


def _scan(frame: Frame, sweep: Sweep, point: Point, result: Place) -> None:
    builder = frame.builder

    def step(position: Index, carried: Values) -> Values:
        running = builder.combine(sweep.mode, carried[0], _operand(frame, sweep, point, position))
        point.at({sweep.line: position}).store(running, result)
        return [running]

    start = builder.identity(sweep.mode, sweep.dtype, point.width)
    builder.repeat(sweep.step.extent, [start], step)


def _scatter(frame: Frame, sweep: Sweep, point: Point, result: Place) -> None:
    builder, (base, key, _) = frame.builder, sweep.children
    for position in builder.loop(sweep.line.extent, "i"):
        here = point.at({sweep.line: position})
        here.store(Evaluator(here, frame.place).value(base), result)
    for step in builder.loop(sweep.step.extent, "k"):
        builder.fence()
        keys = Evaluator(point.at({sweep.step: step}), frame.place)
        target = point.at({sweep.line: keys.checked(key, sweep.line.extent, sweep.failure)})

        def update(target: Point = target, step: Index = step) -> Values:
            scatter_one(target, sweep, _operand(frame, sweep, point, step), result)
            return ()

        # An empty line has no element 0 for a bad key to fall back on.
        builder.branch(point.holds(sweep.line.extent - 1), update, lambda: ())


def _argsort(frame: Frame, sweep: Sweep, point: Point, result: Place) -> None:
    """A bottom-up merge sort of keys with their positions, between two halves of scratch."""
    builder, length = frame.builder, sweep.line.extent
    dtype = sweep.children[0].dtype
    keys, order = frame.allocate(dtype, 2 * length + 1), frame.allocate(DType.I64, 2 * length + 1)
    for position in builder.loop(length, "i"):
        point.store(_operand(frame, sweep, point, position), Place(keys, position))
        point.store(builder.index(position), Place(order, position))

    def at(buffer: SSAValue, position: SSAValue) -> Place:
        return Place(buffer, builder.bind(position, 2 * length + 1))

    def add(*values: SSAValue) -> SSAValue:
        return builder.apply("add", *values)

    def merge_runs(source: SSAValue, width: SSAValue) -> None:
        size, target = builder.index(length), builder.apply("sub", builder.index(length), source)
        pair = add(width, width)
        pairs = builder.apply("quotient", add(builder.index(length - 1), pair), pair)
        for number in builder.loop(builder.bind(pairs, length + 1), "pair"):
            first = builder.apply("mul", builder.index(number), pair)
            middle, end = (builder.apply("minimum", add(first, x), size) for x in (width, pair))
            count = builder.bind(builder.apply("sub", end, first), length + 1)
            merge(
                add(source, first), add(source, middle), add(source, end), add(target, first), count
            )

    def merge(first: SSAValue, middle: SSAValue, end: SSAValue, to: SSAValue, count: Index) -> None:
        def step(done: Index, heads: Values) -> Values:
            builder.fence()
            left, right = heads
            sooner = sorts_before(
                builder, sweep, point.load(at(keys, right)), point.load(at(keys, left))
            )
            sooner = builder.apply("and", sooner, builder.apply("lt", right, end))
            from_right = builder.apply("or", sooner, builder.apply("ge", left, middle))
            taken = builder.apply("where", from_right, right, left)
            for buffer in (keys, order):
                point.store(point.load(at(buffer, taken)), at(buffer, add(to, builder.index(done))))
            past = add(taken, builder.index(1))
            return [
                builder.apply("where", from_right, left, past),
                builder.apply("where", from_right, past, right),
            ]

        builder.repeat(count, [first, middle], step)

    def double(_: Index, state: Values) -> Values:
        source, width = state

        def merged() -> Values:
            merge_runs(source, width)
            return [builder.apply("sub", builder.index(length), source), add(width, width)]

        unsorted = builder.apply("lt", width, builder.index(length))
        return builder.branch(unsorted, merged, lambda: state)

    passes = int(min(interval(length)[1], 2**48)).bit_length()
    source, _ = builder.repeat(passes, [builder.index(0), builder.index(1)], double, "pass")
    builder.fence()
    for position in builder.loop(length, "i"):
        value = point.load(at(order, add(source, builder.index(position))))
        point.at({sweep.line: position}).store(value, result)


_SKELETONS: dict[str, Callable[[Frame, Sweep, Point, Place], None]] = {
    "scan": _scan,
    "scatter": _scatter,
    "argsort": _argsort,
}
