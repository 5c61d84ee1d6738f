"""The skeleton for windows that overlap and share no matrix: pools and depthwise convolutions.

for each few neighbouring positions:
    for each tap along the other axes:
        for each element under those windows:       written out
            load it once, and add it to every window that covers it
    run the epilogue
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.analysis import cost, typical, volume
from fusec.dialects.index import Axis, Index, at_most, axes_of, flatten
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.preferences import Preferences
from fusec.dialects.schedule import Loops
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Guard, Reduce, Term
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame
from fusec.lowering.cpu.maps import epilogue_of
from fusec.lowering.cpu.registers import FMA_LATENCY, FMA_PORTS
from fusec.lowering.cpu.tiles import Span, points, tiles
from fusec.lowering.cpu.windows import Window, windows_of
from fusec.lowering.evaluate import Evaluator
from fusec.lowering.points import Place, Point
from fusec.lowering.reductions import LONGEST_CHAIN, accumulate

MOST_TAPS = 11
MOST_TOGETHER = FMA_PORTS * FMA_LATENCY
"""So many sums keep the multipliers busy."""
LONGEST_STRIP = 256
WRITTEN_OUT_COST = 12
"""The most for an element, and for an epilogue. A longer one gains little beside its code."""


class Slide(NamedTuple):
    position: Axis
    tap: Axis
    element: Term
    """All of the reduction's body that depends on the position."""
    window: Window

    @staticmethod
    def along(position: Axis, reduction: Reduce) -> Slide | None:
        element = reduction.body
        while isinstance(element, term.Apply | term.Cast):
            moving = [child for child in element.children if position in child.axes]
            if len(moving) != 1:
                break
            element = moving[0]
        for window in windows_of(element, (position,), reduction.binds):
            tap = window.folded if window.kept is position else window.kept
            if isinstance(tap.extent, int) and 1 < tap.extent <= MOST_TAPS:
                return Slide(position, tap, element, window)
        return None

    def uses(self, count: int) -> list[list[tuple[int, int]]]:
        """For each element under `count` windows, the windows and taps that meet it.

        Every window takes its taps in the same order, whatever the count.
        """
        kept, folded, ratio = self.window
        found: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for number in range(count):
            for tap in range(typical(self.tap.extent)):
                steps = {self.position: number, self.tap: tap}
                found[steps[kept] + ratio * steps[folded]].append((number, tap))
        return [found[place] for place in sorted(found)]


def with_sliding(nest: Nest, schedule: Loops, target: Target, prefer: Preferences) -> Loops | None:
    """The schedule that shares loads along the innermost axis that can, if there is one."""
    reduction = nest.reduction
    if not (reduction and nest.axes and nest.axes[-1].name == schedule.vector):
        return None
    slides = (Slide.along(axis, reduction) for axis in reversed(nest.axes[:-1]))
    slide = next(filter(None, slides), None)
    short = at_most(volume(nest.reduced), 2 * LONGEST_CHAIN)
    if not (slide and short and cost(reduction) <= WRITTEN_OUT_COST):
        return None
    # Beside the sums: a weight for each tap, an element and a mask.
    most = min(MOST_TOGETHER, max(target.registers - typical(slide.tap.extent) - 2, 4))
    extent = typical(slide.position.extent)
    together = min(extent, prefer.scaled("height", -(-extent // -(-extent // most))))
    sliding = replace(schedule, slides=slide.position.name, together=together)
    return sliding if together > 1 else None


def lower_sliding(frame: Frame, stage: ComputeOp, schedule: Loops) -> None:
    box, nest = frame.begin(stage), stage.nest
    position = next(axis for axis in nest.axes if axis.name == schedule.slides)
    slide = nest.reduction and Slide.along(position, nest.reduction)
    assert nest.reduction and slide
    outer, vector = nest.axes.index(position), nest.axes[-1]
    for start in points(Point(frame.builder), box, nest.axes[:outer], schedule):
        for first, count in _blocks(frame, box[position], schedule.together):
            for line in points(start, box, nest.axes[outer + 1 : -1], schedule):
                block = _Block(frame, stage, nest.reduction, slide, first, count)
                block.run(line, vector, box[vector], schedule)


def _blocks(frame: Frame, span: Span, size: int) -> Iterator[tuple[Index, int]]:
    """Loops over whole blocks, and then over what is left. Gives each one's start and size."""
    whole, rest = span.length // size, span.length % size
    for number in frame.builder.loop(whole, "block"):
        yield span.start + number * size, size
    last = max(rest, 1) if isinstance(rest, int) else 1
    for number in frame.builder.loop(rest // last, "rest"):
        yield span.start + whole * size + number, last


@dataclass
class _Block:
    """`count` neighbouring windows."""

    frame: Frame
    stage: ComputeOp
    node: Reduce
    slide: Slide
    first: Index
    count: int

    def __post_init__(self) -> None:
        self.builder = self.frame.builder

    def run(self, line: Point, vector: Axis, span: Span, schedule: Loops) -> None:
        frame, stage, position = self.frame, self.stage, self.slide.position
        narrow = replace(schedule, lanes=schedule.tail)
        if cost(stage.nest.body) - cost(self.node) <= WRITTEN_OUT_COST:
            for point in points(line, {vector: span}, (vector,), narrow):
                for at, total in self._totals(point):
                    finished = Evaluator(at, frame.place, known={self.node: total})
                    at.store(finished.value(stage.nest.body), frame.destination(stage))
            return
        # A long epilogue is a loop of its own, several registers wide.
        totals = frame.allocate(self.node.dtype, self.count * LONGEST_STRIP)
        for box in tiles(self.builder, {vector: span}, (vector,), {vector: LONGEST_STRIP}):
            box = {position: Span(self.first, self.count, self.count), **box}
            steps = [axis - box[axis].start for axis in box]
            place = Place(totals, flatten(steps, [self.count, LONGEST_STRIP]))
            for point in points(line, box, (vector,), narrow):
                for at, total in self._totals(point):
                    at.store(total, place)
            self.builder.fence()
            epilogue_of(frame, stage, place, schedule).run(line, box, tuple(box))

    def _totals(self, point: Point) -> Iterator[tuple[Point, SSAValue]]:
        node = self.node
        zero = self.builder.identity(node.kind, node.dtype, point.width)
        others = tuple(axis for axis in node.binds if axis is not self.slide.tap)
        for number, total in enumerate(self._over(others, point, [zero] * self.count)):
            yield point.at({self.slide.position: self.first + number}), total

    def _over(self, axes: Axes, point: Point, totals: Values) -> Values:
        if not axes:
            return self._line(point, totals)

        def step(tap: Index, totals: Values) -> Values:
            return self._over(axes[1:], point.at({axes[0]: tap}), totals)

        return self.builder.repeat(axes[0].extent, totals, step, axes[0].name)

    def _line(self, point: Point, totals: Values) -> Values:
        """Padding that covers the whole line is tested for once."""
        builder, guard = self.builder, self.slide.element
        if not (isinstance(guard, Guard) and isinstance(guard.otherwise, term.Constant)):
            return self._add(guard, point, totals)
        shared = [
            each
            for each in guard.indices
            if self.slide.position not in axes_of(each) and not builder.varying(point.resolve(each))
        ]
        if not shared:
            return self._add(guard, point, totals)
        rest = tuple(each for each in guard.indices if each not in shared)
        inside = Guard(rest, guard.body, guard.otherwise) if rest else guard.body
        held = (point.holds(point.resolve(each)) for each in shared)
        return builder.branch(
            reduce(partial(builder.apply, "and"), held),
            partial(self._add, inside, point, totals),
            partial(self._add, guard.otherwise, point, totals),
        )

    def _add(self, element: Term, point: Point, totals: Values) -> Values:
        slide, places, totals = self.slide, self.frame.place, list(totals)
        for uses in slide.uses(self.count):
            meetings = [point.at({slide.position: self.first + n, slide.tap: t}) for n, t in uses]
            value = Evaluator(meetings[0], places).value(element)
            for (number, _), at in zip(uses, meetings, strict=True):
                inside = Evaluator(at, places, known={slide.element: value})
                totals[number] = accumulate(inside, self.node.kind, self.node.body, totals[number])
        return totals
