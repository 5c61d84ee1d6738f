"""Where in its domain a nest is being evaluated, and how memory is reached from there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from fusec.dialects.index import Axis, Index, interval, maximum, minimum, stride, substitute
from fusec.dialects.kernel import element_of
from fusec.dtypes import DType
from fusec.lowering.builder import Builder, Values

_NARROW = 2**30
"""Masks compare 32-bit lanes, which take half the registers, when values stay within this."""


class Place(NamedTuple):
    buffer: SSAValue
    offset: Index
    """In elements, as a function of the nest's axes."""

    @property
    def dtype(self) -> DType:
        return element_of(self.buffer)

    def after(self, elements: Index) -> Place:
        return Place(self.buffer, self.offset + elements)


@dataclass(frozen=True)
class Point:
    """One element, or a vector of them."""

    builder: Builder
    axes: Mapping[Axis, Index] = field(default_factory=dict[Axis, Index])
    width: int = 1
    mask: SSAValue | None = None
    may_be_empty: bool = False
    """Whether every lane of the mask can be false."""

    def at(self, values: Mapping[Axis, Index]) -> Point:
        return replace(self, axes={**self.axes, **values})

    def across(self, axis: Axis, first: Index, width: int, count: Index | None = None) -> Point:
        """A vector along `axis`, of which `count` lanes, one or more, are active."""
        if width == 1:
            return self.at({axis: first})
        lane = self.builder.lane(width)
        vector = replace(self.at({axis: first + lane}), width=width)
        return vector if count is None else replace(vector, mask=vector.holds(count - 1 - lane))

    def where(self, condition: SSAValue) -> Point:
        mask = condition if self.mask is None else self.builder.apply("and", self.mask, condition)
        return replace(self, mask=mask, may_be_empty=True)

    def resolve(self, expression: Index) -> Index:
        return substitute(expression, self.axes)

    def condition(self, margin: Index) -> Index:
        """Resolved, and the same in all lanes if it can change its sign only between vectors."""
        margin = self.resolve(margin)
        if self.builder.varying(margin) and not self.builder.varying(
            coarse := margin // self.width
        ):
            return coarse
        return margin

    def first_lane(self, expression: Index) -> Index:
        return substitute(self.resolve(expression), {self.builder.lane(self.width): 0})

    def _linear(self, expression: Index) -> tuple[Index, Index] | None:
        """As a value in the first lane and a step, if it has that form."""
        varying = self.builder.varying(expression)
        if not varying:
            return expression, 0
        lane = self.builder.lane(self.width)
        step = stride(expression, lane) if varying == {lane} else None
        return None if step is None else (expression - step * lane, step)

    def holds(self, nonnegative: Index) -> SSAValue:
        builder = self.builder
        first, step = self._linear(nonnegative) or (0, 0)
        if not isinstance(step, int) or not 0 < abs(step) * self.width < _NARROW:
            return builder.holds(nonnegative)
        if max(map(abs, interval(first))) > _NARROW:
            first = minimum(maximum(first, -_NARROW), _NARROW)
        steps = builder.apply(
            "mul", builder.iota(DType.I32, self.width), builder.constant(-step, DType.I32)
        )
        return builder.apply("ge", builder.cast(builder.index(first), DType.I32), steps)

    def _address(self, offset: Index) -> Values:
        first, step = self._linear(offset) or (offset, 1)
        operands = self.builder.index(first), self.builder.index(step if self.width > 1 else 1)
        return operands if self.mask is None else (*operands, self.mask)

    def load(self, place: Place) -> SSAValue:
        """A scalar, where all lanes would load the same element."""
        builder, offset = self.builder, self.resolve(place.offset)
        if builder.varying(offset):
            return builder.load(place.buffer, self._address(offset), self.width)
        any_lane = (builder.any(self.mask),) if self.mask and self.may_be_empty else ()
        return builder.load(place.buffer, (builder.index(offset), builder.index(1), *any_lane), 1)

    def store(self, value: SSAValue, place: Place) -> None:
        address = self._address(self.resolve(place.offset))
        self.builder.store(self.builder.splat(value, self.width), place.buffer, address)
