"""The skeleton for maps and reductions: plain loops, one of them in vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import SSAValue

from fusec.dialects import scalar
from fusec.dialects.analysis import cost, volume
from fusec.dialects.index import Index, at_most, axes_of, ceil_div, maximum, minimum
from fusec.dialects.kernel import lanes_of
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Loops
from fusec.dialects.term import Axes, Guard, Reduce, constant
from fusec.lowering.builder import Values
from fusec.lowering.cpu.bypass import bypass_margin, stream_row
from fusec.lowering.cpu.frame import Frame
from fusec.lowering.cpu.maps import Map
from fusec.lowering.cpu.prefetch import prefetch_ahead
from fusec.lowering.cpu.tiles import Span, Stretch, points, stretches, whole
from fusec.lowering.evaluate import Evaluator
from fusec.lowering.points import Point
from fusec.lowering.reductions import LONGEST_CHAIN, accumulate, needs_blocks

UNROLLED_COST = 48


def lower_loops(frame: Frame, stage: ComputeOp, schedule: Loops) -> None:
    box, nest = frame.begin(stage), stage.nest
    if schedule.stored != schedule.vector:
        turning = Map(frame, nest.body, frame.place, frame.destination(stage), schedule)
        return turning.run(Point(frame.builder), box, nest.axes)
    start, destination = Point(frame.builder), frame.destination(stage)

    def each_step(point: Point) -> None:
        if schedule.prefetch and point.mask is None:
            prefetch_ahead(frame, stage, point, box)

    def reducer(outside: Evaluator, node: Reduce) -> SSAValue:
        return _Reduction(outside, node, schedule, each_step).run()

    def value_at(point: Point) -> SSAValue:
        if nest.reduction is None:
            each_step(point)
        return Evaluator(point, frame.place, reducer).value(nest.body)

    def store() -> Values:
        for point in points(start, box, nest.axes, schedule):
            point.store(value_at(point), destination)
        return ()

    def stream() -> Values:
        *outer, inner = nest.axes
        for point in points(start, box, tuple(outer), schedule):
            stream_row(point, inner, box[inner], schedule, destination, value_at)
        return ()

    frame.builder.choose(bypass_margin(stage), stream, store)


@dataclass
class _Reduction:
    outside: Evaluator
    node: Reduce
    schedule: Loops
    each_step: Callable[[Point], None]

    def __post_init__(self) -> None:
        self.builder = self.outside.point.builder
        self.box, self.body = whole(self.node.binds), self.node.body
        self._skip_what_adds_nothing()

    def _skip_what_adds_nothing(self) -> None:
        """A guard that only cuts the end off one axis becomes that loop's bound."""
        guard, point = self.body, self.outside.point
        neutral = constant(scalar.identity(self.node.kind, guard.dtype), guard.dtype)
        if not isinstance(guard, Guard) or guard.otherwise is not neutral or guard.indices[1:]:
            return
        for axis in self.node.binds:
            count = guard.indices[0] + axis + 1
            if axes_of(count).isdisjoint(self.box) and not self.builder.varying(
                count := point.resolve(count)
            ):
                length = self.builder.index(minimum(maximum(count, 0), axis.extent))
                self.box[axis] = Span(0, self.builder.bind(length, axis.extent + 1), axis.extent)
                self.body = guard.body

    def run(self) -> SSAValue:
        point, over = self.outside.point, self.node.binds
        if over[-1].name != self.schedule.vector:
            return self._over(over, point, self._identity(self.outside.width_of(self.node)))
        total = self._over(over, point, self._identity(self.schedule.tail))
        return self.builder.fold(self.node.kind, total)

    def _identity(self, width: int) -> SSAValue:
        return self.builder.identity(self.node.kind, self.node.dtype, width)

    def _combine(self, left: SSAValue, right: SSAValue) -> SSAValue:
        return self.builder.combine(self.node.kind, left, right)

    def _over(self, axes: Axes, point: Point, total: SSAValue) -> SSAValue:
        if not axes:
            return self._accumulate(point, total)
        width = lanes_of(total).width
        for stretch in stretches(axes[0], self.box[axes[0]], self.schedule):
            if stretch.width > width:
                wide = self._stretch(stretch, axes[1:], point, self._identity(stretch.width))
                total = self._combine(total, self.builder.fold(self.node.kind, wide, width))
            else:
                total = self._stretch(stretch, axes[1:], point, total)
        return total

    def _accumulate(self, point: Point, total: SSAValue) -> SSAValue:
        self.each_step(point)
        new = accumulate(self.outside.within(point), self.node.kind, self.body, total)
        if point.mask is None or point.mask is self.outside.point.mask:
            return new
        return self.builder.apply("where", point.mask, new, total)

    def _stretch(self, stretch: Stretch, inner: Axes, point: Point, total: SSAValue) -> SSAValue:
        def step(trip: Index, total: SSAValue) -> SSAValue:
            return self._over(inner, stretch.step(point, trip), total)

        trips, name = stretch.trips, stretch.axis.name
        steps = trips * volume(inner)
        small = stretch.width == 1 and at_most(steps * cost(self.node.body), UNROLLED_COST)
        if small and isinstance(trips, int):
            # Written out, a small window's masks and weights leave the loops around it.
            return reduce(lambda total, trip: step(trip, total), range(trips), total)
        if stretch.masked or not needs_blocks(self.node, steps):
            return self._loop(trips, total, step, name)
        length = volume(inner)
        block = max(1, LONGEST_CHAIN // length) if isinstance(length, int) else 1

        def add_block(number: Index, total: SSAValue) -> SSAValue:
            first, zero = number * block, self._identity(lanes_of(total).width)
            count = block if trips % block == 0 else minimum(block, trips - first)
            part = self._loop(count, zero, lambda trip, sum: step(first + trip, sum), name)
            return self._combine(total, part)

        return self._loop(ceil_div(trips, block), total, add_block, "block")

    def _loop(
        self, trips: Index, total: SSAValue, step: Callable[[Index, SSAValue], SSAValue], name: str
    ) -> SSAValue:
        return self.builder.repeat(trips, [total], lambda i, x: [step(i, x[0])], name)[0]
