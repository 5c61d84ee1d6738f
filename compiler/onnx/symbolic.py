"""Scalar operations on elements that are expressions of named dimensions."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isfinite, lcm
from typing import Any, TypeAlias

import numpy as np

from fusec.compiler.builder.core import checked_size
from fusec.compiler.onnx.assuming import AssumingBuilder
from fusec.dialects import index, scalar
from fusec.dialects.index import Expr, Index
from fusec.dtypes import DType, Number

ENDLESS = 2**62
"""No size reaches this. Exporters write larger numbers for "to the end"."""
EXACT_IN_F32 = 2**22
"""Below this, a quotient in f32 is not rounded across a whole number."""


@dataclass(frozen=True)
class Opaque:
    """An element that is not known until these dimensions are."""

    dims: frozenset[str]


@dataclass(frozen=True)
class Ratio:
    """A float that is made from sizes, such as `height / 2`. It stands for an exact quotient."""

    top: Index
    bottom: int = 1


Element: TypeAlias = Number | Expr | Ratio | Opaque

_POLYNOMIAL: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")
}
_AT_LEAST_ZERO: dict[str, Callable[[Index], Index]] = {
    "ge": lambda gap: gap,
    "gt": lambda gap: gap - 1,
    "le": lambda gap: -gap,
    "lt": lambda gap: -gap - 1,
}


def opaque(elements: Iterable[Element]) -> Opaque:
    dims: set[str] = set()
    for each in elements:
        if isinstance(each, Opaque):
            dims |= each.dims
        elif isinstance(each, Expr | Ratio):
            dims |= {
                dim.name for dim in index.symbols(each.top if isinstance(each, Ratio) else each)
            }
    return Opaque(frozenset(dims))


class Algebra:
    """With `assume`, an open question is answered as for typical sizes, and then required."""

    def __init__(self, builder: AssumingBuilder, *, assume: bool) -> None:
        self._builder, self._assume = builder, assume

    def apply(self, name: str, dtypes: Iterable[DType], *operands: Element) -> Element:
        types = list(dtypes)
        if all(isinstance(each, Number) for each in operands):
            arrays = (np.asarray(x, each.numpy) for x, each in zip(operands, types, strict=True))
            return scalar.apply(name, *arrays).item()
        if name == "where" and isinstance(operands[0], bool):
            return operands[1] if operands[0] else operands[2]
        if name in ("and", "or") and any(each is (name == "or") for each in operands):
            return name == "or"
        result: Element | None = None
        if not any(isinstance(each, Opaque) for each in operands):
            on = self._on_floats if types[0].is_float else self._on_sizes
            result = on(name, *operands)
        return opaque(operands) if result is None else self._fitted(result, types[0])

    def cast(self, element: Element, source: DType, goal: DType) -> Element:
        if isinstance(element, Number):
            return scalar.cast(np.asarray(element, source.numpy), goal).item()
        result: Element | None = None
        if isinstance(element, Opaque):
            return element
        if goal in (DType.F32, DType.F64):
            result = self._ratio(element, 1) if isinstance(element, Expr) else element
        elif goal is DType.BOOL and isinstance(element, Expr):
            result = self._on_sizes("ne", element, 0)
        elif goal in (DType.I32, DType.I64):
            if isinstance(element, Expr):
                result = element
            else:
                up = element.bottom > 1 and not self._builder.decide(element.top)
                result = (element.top + up * (element.bottom - 1)) // element.bottom
        return opaque([element]) if result is None else self._fitted(result, goal)

    def _fitted(self, element: Element, dtype: DType) -> Element:
        if isinstance(element, Expr):
            checked_size(element)
            if dtype is DType.I32:
                for room in (2**31 - 1 - element, 2**31 + element):
                    self._builder.require(room, f"{element} does not fit in i32")
        return element

    def _holds(self, nonnegative: Index) -> bool | None:
        settled = self._builder.proves(nonnegative) or self._builder.proves(-1 - nonnegative)
        return self._builder.decide(nonnegative) if settled or self._assume else None

    def _on_sizes(self, name: str, *operands: Any) -> Element | None:
        left: Index = operands[0]
        right: Index = operands[-1]
        match name:
            case _ if name in _POLYNOMIAL:
                return _POLYNOMIAL[name](*operands)
            case "floordiv" | "mod" if right != 0:
                if (positive := self._holds(right)) is None:
                    return None
                if not positive:
                    return -left // -right if name == "floordiv" else -(-left % -right)
                return left // right if name == "floordiv" else left % right
            case "minimum" | "maximum":
                if endless := [x for x in (left, right) if isinstance(x, int) and x >= ENDLESS]:
                    return endless[0] if name == "maximum" else right if left in endless else left
                return getattr(self._builder, name)(left, right)
            case "pow" if isinstance(right, int) and 0 <= right <= 4:
                return index.product([left] * right)
            case "abs":
                return self._builder.maximum(left, -left)
            case "sign":
                return 1 if self._holds(left - 1) else -1 if self._holds(-1 - left) else None
            case "eq" | "ne":
                gap = left - right
                if isinstance(gap, Expr) and index.estimate(gap) == 0:
                    return None  # Equality is a coincidence, and not worth assuming.
                sides = self._holds(gap), self._holds(-gap)
                known = False if False in sides else None if None in sides else True
                return None if known is None else known == (name == "eq")
            case _ if name in _AT_LEAST_ZERO:
                return self._holds(_AT_LEAST_ZERO[name](left - right))
            case _:
                return None

    def _on_floats(self, name: str, *operands: Any) -> Element | None:
        """Only steps that round at most once between two whole numbers."""
        ratios = [each if isinstance(each, Ratio) else _exactly(each) for each in operands]
        first, last = ratios[0], ratios[-1]
        if first is None or last is None:
            return None
        # A quotient by a power of two is exact, and any other has been rounded.
        exact = not any(each.bottom & (each.bottom - 1) for each in (first, last))
        common = lcm(first.bottom, last.bottom)
        tops = [each.top * (common // each.bottom) for each in (first, last)]
        match name:
            case "neg" | "abs":
                return self._ratio(self._on_sizes(name, first.top), first.bottom)
            case "minimum" | "maximum" if exact or 1 in (first.bottom, last.bottom):
                return self._ratio(self._on_sizes(name, *tops), common)
            case "eq" | "ne" | "ge" | "gt" | "le" | "lt" if exact:
                return self._on_sizes(name, *tops)
            case "round" if first.bottom == 1:
                return first
            case "floor":
                return self._ratio(first.top // first.bottom, 1)
            case "ceil":
                return self._ratio(index.ceil_div(first.top, first.bottom), 1)
            case "add" | "sub" if exact or 1 in (first.bottom, last.bottom):
                return self._ratio(_POLYNOMIAL[name](*tops), common)
            case "mul" if exact:
                return self._ratio(first.top * last.top, first.bottom * last.bottom)
            case "div" if exact and isinstance(last.top, int) and last.top != 0:
                sign = 1 if last.top > 0 else -1
                return self._ratio(sign * first.top * last.bottom, sign * first.bottom * last.top)
            case _:
                return None

    def _ratio(self, top: Any, bottom: int) -> Element | None:
        if isinstance(top, int):
            return None if top % bottom or abs(top) > EXACT_IN_F32 else float(top // bottom)
        if not self._assume or index.estimate(top) > EXACT_IN_F32:
            return None
        for room in (EXACT_IN_F32 - top, EXACT_IN_F32 + top):
            self._builder.require(room, f"{top} is too large for arithmetic in floats")
        return Ratio(top, bottom)


def _exactly(number: float) -> Ratio | None:
    top, bottom = number.as_integer_ratio() if isfinite(number) else (0, 0)
    return Ratio(top, bottom) if 0 < bottom <= 256 else None
