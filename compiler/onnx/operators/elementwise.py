"""Operators that work on one element at a time."""

from functools import cache, partial, reduce
from importlib.resources import files

import numpy as np

from fusec.compiler.builder import elementwise, indexing
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, cast, widen
from fusec.compiler.fg import Source, parse, syntax
from fusec.compiler.onnx.errors import supported
from fusec.compiler.onnx.node import Item, Node, operator
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType

_NAMESAKES = (
    "Abs Add And Ceil Cos Erf Exp Expm1 Floor IsNaN Log Log1p Mul Neg Not Or Round Sign Sin Sqrt "
    "Sub Tanh Where Xor"
)
_ROWS = {
    **{name: name.lower() for name in _NAMESAKES.split()},
    **{f"Bitwise{name}": name.lower() for name in ("And", "Not", "Or", "Xor")},
    "Equal": "eq",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "Less": "lt",
    "LessOrEqual": "le",
}
"""Operators that are a row of the scalar table."""
_FOLDS = {"Max": "maximum", "Min": "minimum", "Sum": "add"}


@cache
def formulas() -> Source:
    text = (files("fusec.compiler.onnx.operators") / "formulas.fg").read_text(encoding="utf-8")
    return parse(text, "formulas.fg")


@operator(*_ROWS)
def row(node: Node, *operands: Value) -> Value:
    name = _ROWS[node.op_type]
    arity = SCALAR_OPS[name].arity
    ensure(len(operands) == arity, f"it takes {arity} inputs, not {len(operands)}")
    if name in ("ceil", "floor", "round") and operands[0].dtype.is_integer:
        return operands[0]
    return apply(name, *operands)


@operator(
    *(
        each.name
        for each in formulas().declarations
        if isinstance(each, syntax.Function) and each.name[0].isupper()
    )
)
def formula(node: Node, *inputs: Value, **attributes: float | str) -> Value:
    y = node.call(node.op_type, *map(widen, inputs), **attributes)
    return cast(y, inputs[0].dtype) if y.dtype.is_float else y


@operator(*_FOLDS)
def fold(node: Node, first: Value, *others: Value) -> Value:
    return reduce(partial(apply, _FOLDS[node.op_type]), others, first)


@operator("Mean")
def mean(first: Value, *others: Value) -> Value:
    total = reduce(partial(apply, "add"), map(widen, others), widen(first))
    return cast(apply("div", total, 1 + len(others)), first.dtype)


@operator("Div")
def divide(a: Value, b: Value) -> Value:
    """Integers round towards zero."""
    if a.dtype.is_float:
        return apply("div", a, b)
    if a.dtype.is_signed:
        upwards = apply("ne", apply("lt", a, 0), apply("lt", b, 0))
        a = apply("add", a, apply("where", upwards, apply("sub", b, apply("sign", b)), 0))
    return apply("floordiv", a, b)


@operator("Mod")
def mod(a: Value, b: Value, *, fmod: bool = False) -> Value:
    """With `fmod`, the remainder has the sign of `a`."""
    if not fmod or a.dtype.is_unsigned:
        return apply("mod", a, b)
    if a.dtype.is_integer:
        return apply("sub", a, apply("mul", divide(a, b), b))
    size = apply("mod", apply("abs", a), apply("abs", b))
    return apply("where", apply("lt", apply("div", 1, a), 0), apply("neg", size), size)


@operator("Pow")
def power(x: Value, y: Value) -> Value:
    wide = x.dtype if y.dtype is x.dtype else DType.F64 if y.dtype.is_float else DType.I64
    if x.dtype.is_float and y.dtype not in (x.dtype, DType.F64):
        wide = x.dtype.arithmetic
    return cast(apply("pow", cast(x, wide), cast(y, wide)), x.dtype)


@operator("BitShift")
def bit_shift(node: Node, x: Value, y: Value, *, direction: str) -> Value:
    """Multiplies or divides by a power of two. A count out of range shifts every bit out."""
    ensure(direction in ("LEFT", "RIGHT"), f"the direction '{direction}' is unknown")
    bits = 8 * x.dtype.bytes
    count = apply("where", apply("lt", y, 0), bits, apply("minimum", y, bits))

    def scaled(name: str, value: Value, shifts: list[int]) -> Value:
        powers = np.array([2**shift % 2**bits for shift in shifts], np.uint64).astype(x.dtype.numpy)
        return apply(name, value, indexing.take(node.builder.constant(powers), count, 0))

    if direction == "LEFT":
        return scaled("mul", x, list(range(bits + 1)))
    # In three steps, so that every divisor fits the type.
    for step in range(3):
        x = scaled("floordiv", x, [(shift + step) // 3 for shift in range(bits + 1)])
    return x


@operator("Clip")
def clip(node: Node, x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    bounds = (bound and cast(bound, x.dtype) for bound in (min, max))
    return node.call("clip", x, *bounds)


@operator("Cast")
def convert(x: Value, *, to: DType, saturate: bool = True, round_mode: str = "up") -> Value:
    """The last two attributes are for 8-bit floats."""
    return cast(x, to)


@operator("CastLike")
def convert_like(x: Value, like: Item, *, saturate: bool = True, round_mode: str = "up") -> Value:
    return cast(x, like.dtype)


@operator("Identity")
def identity(x: Item) -> Item:
    return x


@operator("Dropout")
def dropout(
    node: Node,
    x: Value,
    ratio: Value | None = None,
    training_mode: Value | None = None,
    *,
    seed: int = 0,
) -> tuple[Value, Value]:
    training = training_mode is not None and node.number(training_mode) is not False
    supported(not training or (ratio and node.number(ratio) == 0), "training is not supported")
    return x, elementwise.full(
        node.builder, x.shape, 1, DType.BOOL if node.version >= 10 else x.dtype
    )
