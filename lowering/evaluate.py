"""Turns a term into kernel operations. This is how skeletons fill their holes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.index import Axis, Index, at_most, nonnegative
from fusec.dialects.kernel import LoadOp
from fusec.dialects.term import Term
from fusec.dtypes import DType
from fusec.lowering.points import Place, Point
from fusec.lowering.words import word_at

Places = Callable[[Term], Place | None]
"""Where a term can be loaded from: every read, and whatever a skeleton has stored."""

_ORDERINGS: dict[str, Callable[[Index, Index], Index]] = {
    "ge": lambda a, b: a - b,
    "gt": lambda a, b: a - b - 1,
    "le": lambda a, b: b - a,
    "lt": lambda a, b: b - a - 1,
}


def margin_of(condition: Term) -> Index | None:
    """For a comparison of indices: what is zero or more where it holds, as in a guard."""
    match condition:
        case term.Apply(children=(term.Position() as a, term.Position() as b)):
            ordering = _ORDERINGS.get(condition.op)
            return ordering and ordering(a.indices[0], b.indices[0])
        case _:
            return None


@dataclass(frozen=True)
class Evaluator:
    point: Point
    places: Places
    reducer: Callable[[Evaluator, term.Reduce], SSAValue] | None = None
    """The skeleton's way to run a reduction."""
    known: dict[Term, SSAValue] = field(default_factory=dict[Term, SSAValue])

    def within(self, point: Point) -> Evaluator:
        """For a nested scope, which sees what is known here."""
        return replace(self, point=point, known=dict(self.known))

    def width_of(self, node: Term) -> int:
        point = self.point
        return point.width if any(point.builder.varying(point.axes[a]) for a in node.axes) else 1

    def value(self, node: Term) -> SSAValue:
        """A scalar if it is the same in all lanes."""
        if node not in self.known:
            self.known[node] = self._build(node)
        return self.known[node]

    def _build(self, node: Term) -> SSAValue:
        builder = self.point.builder
        if place := self.places(node):
            return self.point.load(place)
        match node:
            case term.Constant():
                return builder.constant(node.value, node.dtype)
            case term.Position():
                return builder.cast(builder.index(self.point.resolve(node.indices[0])), DType.I64)
            case term.Apply() if (margin := margin_of(node)) is not None:
                return self.point.holds(self.point.resolve(margin))
            case term.Apply():
                return builder.apply(node.op, *map(self.value, node.children))
            case term.Cast():
                return builder.cast(self.value(node.operand), node.dtype)
            case term.Guard():
                return self._guarded(node)
            case term.Word():
                return word_at(
                    self.point, node, lambda at: Evaluator(at, self.places).value(node.body)
                )
            case term.Widen():
                parts = builder.bitcast(self.value(node.operand), node.part)
                return builder.bitcast(builder.cast(parts, DType.I16), node.dtype)
            case term.Dot():
                zero = builder.constant(0, node.dtype, self.width_of(node))
                return builder.dot([*map(self.value, node.children)], node.factors, zero)
            case term.Lookup():
                found = self.checked(node.key, node.axis.extent, node.failure)
                return self.within(self.point.at({node.axis: found})).value(node.body)
            case _:
                assert isinstance(node, term.Reduce) and self.reducer is not None
                return self.reducer(self, node)

    def _guarded(self, node: term.Guard) -> SSAValue:
        """A condition that all lanes share is a branch, and any other a mask."""
        point, builder = self.point, self.point.builder
        conditions = [each for each in map(point.condition, node.indices) if not nonnegative(each)]
        if any(at_most(each, -1) for each in conditions):
            return self.value(node.otherwise)
        width = self.width_of(node)

        def all_hold(varying: bool) -> SSAValue | None:
            held = [point.holds(c) for c in conditions if bool(builder.varying(c)) == varying]
            return reduce(lambda a, b: builder.apply("and", a, b), held) if held else None

        def arm(inner: Term, at: Point) -> SSAValue:
            return builder.splat(self.within(at).value(inner), width)

        def masked() -> SSAValue:
            if (mask := all_hold(varying=True)) is None:
                return arm(node.body, point)
            inside = arm(node.body, inner := point.where(mask))
            load = inside.owner
            zero_outside = isinstance(load, LoadOp) and load.mask is inner.mask
            if zero_outside and node.otherwise is term.constant(0, node.dtype):
                return inside
            if isinstance(node.otherwise, term.Constant):
                return builder.apply("where", mask, inside, self.value(node.otherwise))
            outside = arm(node.otherwise, point.where(builder.apply("not", mask)))
            return builder.apply("where", mask, inside, outside)

        if (shared := all_hold(varying=False)) is None:
            return masked()
        return builder.branch(shared, lambda: [masked()], lambda: [arm(node.otherwise, point)])[0]

    def checked(self, key: Term, extent: Index, failure: str) -> Axis:
        """An index from data. One out of range fails the call, and is 0 until then."""
        point, builder = self.point, self.point.builder
        value = builder.cast(self.value(key), DType.I64)
        zero, limit = builder.constant(0), builder.cast(builder.index(extent), DType.I64)
        if key.dtype.is_signed:
            from_end = builder.apply("add", value, limit)
            value = builder.apply("where", builder.apply("lt", value, zero), from_end, value)
        bad = builder.apply("ge", builder.cast(value, DType.U64), builder.cast(limit, DType.U64))
        builder.fail_if(builder.apply("and", bad, point.mask) if point.mask else bad, failure)
        return builder.bind(builder.apply("where", bad, zero, value), extent, "j")
