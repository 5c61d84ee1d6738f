"""Short names for the operators that spell out formulas."""

from functools import partial, reduce

from fusec.compiler.builder import views
from fusec.compiler.builder.core import Builder, Value
from fusec.compiler.builder.elementwise import Operand, apply, arange
from fusec.dialects.graph import replaced
from fusec.dialects.index import Index

sub, mul, div, where = (partial(apply, name) for name in ("sub", "mul", "div", "where"))


def add(first: Value, *others: Operand) -> Value:
    return reduce(partial(apply, "add"), others, first)


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    return apply("minimum", apply("maximum", x, low), high)


def between(x: Value, low: Operand, high: Operand) -> Value:
    """Both ends included."""
    return apply("and", apply("ge", x, low), apply("le", x, high))


def trailed(x: Value, count: int) -> Value:
    """With `count` more axes of extent 1, so that it broadcasts along an earlier axis."""
    return views.reshaped(x, (*x.shape, *[1] * count))


def along(x: Value, axis: int, rank: int) -> Value:
    """0, 1, 2... for one axis of `x`, shaped to broadcast in a tensor of this rank."""
    return trailed(arange(x.builder, x.shape[axis]), rank - axis - 1)


def repeated(x: Value, axis: int, times: Index) -> Value:
    """Each element along the axis, that many times in a row."""
    shape = replaced(x.shape, axis, x.shape[axis], times)
    return views.flatten(views.broadcast_to(views.expand_dims(x, axis + 1), shape), axis, axis + 1)


def ramp(builder: Builder, count: Index, step: Index = 1, start: Index = 0) -> Value:
    """`start + i * step` for each `i` below `count`."""
    return add(mul(arange(builder, count), step), start)


def tent(distance: Value) -> Value:
    """The weight of an element in linear interpolation."""
    return apply("maximum", sub(1, apply("abs", distance)), 0)


def cubic(distance: Value, a: float) -> Value:
    """The weight of an element in Keys' cubic convolution."""
    d = apply("minimum", apply("abs", distance), 2)
    near = sub(mul(sub(mul(d, a + 2), 1), d), 1)
    far = mul(mul(sub(d, 2), sub(d, 2)), a)
    return mul(sub(d, 1), where(apply("le", d, 1), near, far))
