"""Operators that make a tensor from attributes and shapes."""

import math

import numpy as np

from fusec.compiler.builder import elementwise, views
from fusec.compiler.builder.core import BuildError, Value, ensure
from fusec.compiler.builder.elementwise import apply, arange, cast
from fusec.compiler.onnx.context import Known
from fusec.compiler.onnx.node import Floats, Ints, Item, Node, Sizes, Texts, operator
from fusec.compiler.onnx.operators.arithmetic import trailed
from fusec.compiler.onnx.tensors import checked_type
from fusec.dialects import index
from fusec.dialects.index import Index, Shape
from fusec.dtypes import Array, DType


@operator("Constant")
def constant(
    node: Node,
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    value_string: str | None = None,
    value_strings: Texts | None = None,
) -> Known:
    forms = (
        (None, (value, sparse_value)),
        (np.float32, (value_float, value_floats)),
        (np.int64, (value_int, value_ints)),
        (object, (value_string, value_strings)),
    )
    for dtype, options in forms:
        for given in options:
            if given is not None:
                known = Known(np.asarray(given, dtype), node.builder.origin.file)
                checked_type(known.elements.dtype)
                return known
    raise BuildError("it has no value")


def shape_of(x: Item) -> Shape:
    return x.elements.shape if isinstance(x, Known) else x.shape


def _known(sizes: Index | Shape) -> Known:
    elements = np.array(sizes, object)
    return Known(elements if any(map(index.symbols, elements.flat)) else elements.astype(np.int64))


@operator("Shape")
def shape(x: Item, *, start: int = 0, end: int | None = None) -> Known:
    return _known(shape_of(x)[start:end])


@operator("Size")
def size(x: Item) -> Known:
    return _known(index.product(shape_of(x)))


@operator("ConstantOfShape")
def constant_of_shape(node: Node, shape: Sizes, *, value: Array | None = None) -> Value:
    value = np.zeros((), np.float32) if value is None else value
    return elementwise.full(node.builder, shape, value.item(), checked_type(value.dtype))


@operator("EyeLike")
def eye_like(x: Value, *, dtype: DType | None = None, k: int = 0) -> Value:
    rows, columns = (arange(x.builder, extent) for extent in x.shape)
    diagonal = apply("eq", apply("add", views.expand_dims(rows, 1), k), columns)
    return cast(diagonal, dtype or x.dtype)


@operator("Range")
def range_(node: Node, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    def demanded(x: Value, role: str, *, numbers: bool) -> Index | float:
        return node.context.demand(x, role, numbers=numbers).item()

    step = demanded(delta, "step", numbers=True)
    ensure(step != 0, "the step is zero")
    first, last = demanded(start, "start", numbers=False), demanded(limit, "limit", numbers=False)
    wholes = [_whole(each) for each in (first, last, step)]
    match wholes:
        case [low, high, int(by)] if low is not None and high is not None:
            return arange(node.builder, low, high, by, start.dtype)
        case _:
            first, last = (demanded(x, "length", numbers=True) for x in (start, limit))
            assert not isinstance(first, index.Expr) and not isinstance(last, index.Expr)
            assert not isinstance(step, index.Expr)
            steps = arange(
                node.builder, math.ceil((last - first) / step), dtype=start.dtype.arithmetic
            )
            return cast(apply("add", apply("mul", steps, step), first), start.dtype)


def _whole(number: Index | float) -> Index | None:
    if isinstance(number, float):
        return int(number) if number.is_integer() and abs(number) < 2**53 else None
    return number


@operator("OneHot")
def one_hot(indices: Value, depth: Index, values: Value, *, axis: int = -1) -> Value:
    indices.builder.require(depth, f"the depth {depth} is negative")
    chosen = views.expand_dims(cast(indices, DType.I64), axis)
    chosen = apply("where", apply("lt", chosen, 0), apply("add", chosen, depth), chosen)
    classes = trailed(arange(indices.builder, depth), chosen.rank - 1 - chosen.axis(axis))
    off, on = views.split(views.reshape(values, 2), 2)
    return apply("where", apply("eq", chosen, classes), on, off)


@operator("OptionalHasElement")
def has_element(x: Item | None = None) -> Known:
    return Known(np.array(x is not None))


@operator("OptionalGetElement")
def get_element(x: Item) -> Item:
    return x
