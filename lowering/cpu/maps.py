"""Stores a term over a box, by way of transposed squares if it is read along another axis."""

from dataclasses import dataclass

from fusec.dialects.index import Axis, Index, at_most, ceil_div, minimum, stride, substitute
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Loops
from fusec.dialects.term import Axes, Term
from fusec.lowering.builder import Values
from fusec.lowering.cpu.frame import Frame
from fusec.lowering.cpu.tiles import Box, Span, piece, points
from fusec.lowering.evaluate import Evaluator, Places
from fusec.lowering.points import Place, Point


@dataclass
class Map:
    frame: Frame
    root: Term
    places: Places
    target: Place
    loops: Loops

    def run(self, start: Point, box: Box, axes: Axes) -> None:
        named = {axis.name: axis for axis in axes}
        if self.loops.turned not in named:
            for point in points(start, box, axes, self.loops):
                point.store(Evaluator(point, self.places).value(self.root), self.target)
            return
        builder, side = self.frame.builder, self.loops.lanes
        down, along = named[self.loops.turned], named[self.loops.vector]
        buffer = self.frame.allocate(self.root.dtype, 2 * side * side)
        others = tuple(axis for axis in axes if axis not in (down, along))
        for point in points(start, box, others, Loops()):
            for row in builder.loop(ceil_div(box[down].length, side), down.name):
                rows = piece(builder, box[down], side, row, even_empty=False)
                for column in builder.loop(ceil_div(box[along].length, side), along.name):
                    columns = piece(builder, box[along], side, column, even_empty=False)
                    _Square(self, point, down, rows, along, columns, Place(buffer, 0)).run()


def epilogue_of(frame: Frame, stage: ComputeOp, sums: Place, loops: Loops) -> Map:
    """What is left of a stage once its reduction is in memory."""

    def place(node: Term) -> Place | None:
        return sums if node is stage.nest.reduction else frame.place(node)

    return Map(frame, stage.nest.body, place, frame.destination(stage), loops)


@dataclass
class _Square:
    """It is evaluated by rows, and stored by columns."""

    map: Map
    point: Point
    down: Axis
    rows: Span
    along: Axis
    columns: Span
    spare: Place
    """Room for two squares."""

    def __post_init__(self) -> None:
        self.builder, self.side = self.point.builder, self.map.loops.lanes

    def run(self) -> None:
        self.builder.fence()
        lying = self.map.places(self.map.root)
        source = lying and self._corner(lying, self.down, self.along)
        target = self._corner(self.map.target, self.along, self.down)
        margin = minimum(self.rows.length, self.columns.length) - self.side
        evaluated = None if source else self._evaluate()

        def whole() -> Values:
            square = source or evaluated
            assert square and target
            self._transpose(square, target)
            return ()

        def ragged() -> Values:
            turned = self.spare.after(self.side * self.side)
            self._transpose(evaluated or self._evaluate(), (turned, self.side))
            self._store(turned)
            return ()

        self.builder.choose(margin if target else -1, whole, ragged)

    def _corner(self, place: Place, outer: Axis, inner: Axis) -> tuple[Place, Index] | None:
        """Where its first element is, and the stride along `outer`, if `inner` is contiguous."""
        steps = {axis: Axis(f"square.{axis.name}", self.side) for axis in (outer, inner)}
        first = {self.down: self.rows.start, self.along: self.columns.start}
        offset = self.point.at({a: first[a] + steps[a] for a in steps}).resolve(place.offset)
        pitch = stride(offset, steps[outer])
        if pitch is None or stride(offset, steps[inner]) != 1:
            return None
        return Place(place.buffer, substitute(offset, dict.fromkeys(steps.values(), 0))), pitch

    def _vector(self, axis: Axis, span: Span) -> Point:
        count = None if at_most(self.side, span.length) else span.length
        return self.point.across(axis, span.start, self.side, count)

    def _evaluate(self) -> tuple[Place, Index]:
        vector = self._vector(self.along, self.columns)
        for row in self.builder.loop(self.rows.length, "row"):
            point = vector.at({self.down: self.rows.start + row})
            place = self.spare.after(row * self.side + self.along - self.columns.start)
            value = Evaluator(point, self.map.places).value(self.map.root)
            Point(self.builder, point.axes, self.side).store(value, place)
        return self.spare, self.side

    def _store(self, turned: Place) -> None:
        self.builder.fence()
        vector = self._vector(self.down, self.rows)
        for column in self.builder.loop(self.columns.length, "column"):
            point = vector.at({self.along: self.columns.start + column})
            place = turned.after(column * self.side + self.down - self.rows.start)
            point.store(Point(self.builder, point.axes, self.side).load(place), self.map.target)

    def _transpose(self, *corners: tuple[Place, Index]) -> None:
        index = self.builder.index
        operands = ((place.buffer, index(place.offset), index(pitch)) for place, pitch in corners)
        self.builder.transpose([each for corner in operands for each in corner], self.side)
