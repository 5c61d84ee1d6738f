"""The few instructions beyond operators that formulas are made of."""

import math
from collections.abc import Sequence

from fusec.dtypes import DType
from fusec.lowering.llvm import syntax
from fusec.lowering.llvm.writer import Operand, Value, Values


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    model = then if isinstance(then, Value) else otherwise
    assert isinstance(model, Value)
    return model.derive(f"select {condition}, {model.like(then)}, {model.like(otherwise)}")


def fma(a: Value, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once on every chip that can."""
    return a.intrinsic("fma", b, c) if a.chip.has_fma else a * b + c


def isnan(x: Value) -> Value:
    return x.derive(f"fcmp uno {x}, {x.name}", DType.BOOL)


def not_below(x: Value, bound: Operand) -> Value:
    """True for NaN too."""
    return x.derive(f"fcmp uge {x}, {x.like(bound).name}", DType.BOOL)


def copysign(magnitude: Value, sign: Value) -> Value:
    return magnitude.intrinsic("copysign", sign)


def maximum(a: Value, b: Operand) -> Value:
    return _extreme("max", a, a.like(b))


def minimum(a: Value, b: Operand) -> Value:
    return _extreme("min", a, a.like(b))


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def _extreme(kind: str, a: Value, b: Value) -> Value:
    """NaN if either is."""
    if not (a.dtype.is_float and a.chip.is_x86):
        return a.intrinsic(a.pick(f"{kind}imum", f"s{kind}", f"u{kind}"), b)
    if _is_number(b):
        a, b = b, a
    # This is exactly maxps or minps, which passes on a NaN in its second operand only.
    result = where(a > b if kind == "max" else a < b, a, b)
    if _is_number(a):
        return result
    if "avx512f" in a.chip.features or a.width == 1:
        return where(isnan(a), a, result)
    # A lane of ones is a NaN, and setting bits is quicker than blending.
    bits = result.bits()
    return (bits | isnan(a).convert("sext", bits.dtype)).view(a.dtype)


def _is_number(x: Value) -> bool:
    return x.number is not None and not math.isnan(x.number)


# Across lanes


def lane(vector: Value, position: int) -> Value:
    if vector.width == 1:
        return vector
    return vector.function.compute(f"extractelement {vector}, i32 {position}", vector.dtype)


def from_lanes(scalars: Values) -> Value:
    first = scalars[0]
    if len(scalars) == 1:
        return first
    vector = Value(first.function, "poison", first.dtype, len(scalars))
    for position, scalar in enumerate(scalars):
        vector = vector.derive(f"insertelement {vector}, {scalar}, i32 {position}")
    return vector


def shuffle(a: Value, positions: Sequence[int], b: Value | None = None) -> Value:
    """Picks lanes by their position in `a` followed by `b`."""
    if list(positions) == list(range(a.width)):
        return a
    if len(positions) == 1:
        return lane(a, positions[0])
    second = f"{a.type} poison" if b is None else b
    order = f"<{len(positions)} x i32> {syntax.integers_text(positions, DType.I32)}"
    return a.function.compute(f"shufflevector {a}, {second}, {order}", a.dtype, len(positions))


def joined(pieces: Values) -> Value:
    """Vectors of one width, end to end. Their number is a power of two."""
    if len(pieces) == 1 or pieces[0].width == 1:
        return from_lanes(pieces)
    low, high = joined(pieces[: len(pieces) // 2]), joined(pieces[len(pieces) // 2 :])
    return shuffle(low, range(2 * low.width), high)


def reinterpreted(x: Value, dtype: DType) -> Value:
    """The same bytes, in lanes of another size."""
    width = x.width * x.dtype.bytes // dtype.bytes
    return x.function.compute(f"bitcast {x} to {syntax.type_text(dtype, width)}", dtype, width)


def splat(scalar: Value, width: int) -> Value:
    function, dtype = scalar.function, scalar.dtype
    if scalar.number is not None:
        return function.constant(scalar.number, dtype, width)
    if width == 1:
        return scalar
    type = syntax.type_text(dtype, width)
    first = function.compute(f"insertelement {type} poison, {scalar}, i32 0", dtype, width)
    return first.derive(f"shufflevector {first}, {type} poison, <{width} x i32> zeroinitializer")


def fenced(vector: Value) -> Value:
    """The same lanes, from an instruction that LLVM will not fold into their readers."""
    size = vector.dtype.bytes
    # The fence takes floats, so a short vector is padded to a register of them.
    width = max(vector.width, 16 // size)
    padded = shuffle(vector, [min(position, vector.width) for position in range(width)])
    floats = syntax.type_text(DType.F32, width * size // 4)
    before = vector.function.assign(f"bitcast {padded} to {floats}")
    after = vector.function.assign(f"call {floats} @llvm.arithmetic.fence({floats} {before})")
    return shuffle(padded.derive(f"bitcast {floats} {after} to {padded.type}"), range(vector.width))


def any_lane(mask: Value) -> Value:
    return _reduce("or", mask)


def all_lanes(mask: Value) -> Value:
    return _reduce("and", mask)


def _reduce(opcode: str, mask: Value) -> Value:
    if mask.width == 1:
        return mask
    return mask.function.compute(f"call i1 @llvm.vector.reduce.{opcode}({mask})", DType.BOOL)
