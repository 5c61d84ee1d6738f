"""The table of scalar operations. Every IR level uses it, at any number of lanes.

Integer arithmetic wraps, and integer division by zero gives zero. A half-precision operation
computes in f32 and rounds its result. A row with a formula needs no code anywhere else.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fusec.dialects.formula import Formula
from fusec.dtypes import Array, DType, Number

T = TypeVar("T")

FLOATS = frozenset(dtype for dtype in DType if dtype.is_float)
INTEGERS = frozenset(dtype for dtype in DType if dtype.is_integer)
NUMBERS = FLOATS | INTEGERS
BITS = INTEGERS | {DType.BOOL}
ANY = frozenset(DType)
UNSIGNED = {dtype.bytes: dtype for dtype in DType if dtype.is_unsigned}
"""By their bytes."""


@dataclass(frozen=True)
class ScalarOp:
    name: str
    arity: int
    accepts: frozenset[DType]
    """All operands share one of these types, but for the condition of `where`."""
    cost: int
    """Roughly the number of machine instructions."""
    numpy: Callable[..., Any]
    """Its meaning, for the reference and for folding."""
    formula: Formula | None = None
    """How a back end computes it, unless it has a spelling of its own."""
    ulps: int = 0
    """The largest error that it may have in floats. At 0 it has NumPy's bits."""
    predicate: bool = False
    internal: bool = False
    """Whether only passes make it. Any other row is an operator or a function of `.fg`."""

    def result_type(self, operands: Sequence[DType]) -> DType | None:
        """None if the operation does not take these operands."""
        if len(operands) != self.arity:
            return None
        if self.name == "where":
            if operands[0] is not DType.BOOL:
                return None
            operands = operands[1:]
        if len(set(operands)) != 1 or operands[0] not in self.accepts:
            return None
        return DType.BOOL if self.predicate else operands[0]

    def expand(
        self,
        operands: Sequence[T],
        dtype: DType,
        apply: Callable[[str, Sequence[T]], T],
        constant: Callable[[Number], T],
        share: Callable[[T], T] = lambda value: value,
    ) -> T:
        """Its formula in a back end's values. `constant` gets numbers of the operands' `dtype`."""
        assert self.formula, f"{self.name} has neither a formula nor a spelling for {dtype}"

        def typed(number: Number) -> T:
            return constant(cast(np.asarray(number), dtype).item())

        return self.formula.evaluate(operands, apply, typed, share)


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    # NumPy refuses negative integer exponents. The true power, truncated, is 0 unless |base| is 1.
    whole = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, whole)


def _fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    return (a.astype(np.longdouble) * b + c).astype(a.dtype)


SCALAR_OPS = {
    op.name: op
    for op in (
        ScalarOp("add", 2, NUMBERS, 1, np.add),
        ScalarOp("sub", 2, NUMBERS, 1, np.subtract),
        ScalarOp("mul", 2, NUMBERS, 1, np.multiply),
        ScalarOp("div", 2, FLOATS, 6, np.divide),
        ScalarOp("floordiv", 2, NUMBERS, 30, np.floor_divide),
        ScalarOp("mod", 2, NUMBERS, 30, np.mod),
        ScalarOp("pow", 2, NUMBERS, 80, _power, ulps=4),
        ScalarOp("fma", 3, FLOATS, 1, _fused_multiply_add, internal=True),
        ScalarOp("maximum", 2, ANY, 2, np.maximum),
        ScalarOp("minimum", 2, ANY, 2, np.minimum),
        ScalarOp("neg", 1, NUMBERS, 1, np.negative),
        ScalarOp("abs", 1, NUMBERS, 1, np.abs),
        ScalarOp(
            "sign", 1, NUMBERS, 3, np.sign, Formula("where(x > 0, 1, where(x < 0, -1, abs(x)))")
        ),
        ScalarOp("floor", 1, FLOATS, 1, np.floor),
        ScalarOp("ceil", 1, FLOATS, 1, np.ceil),
        ScalarOp("round", 1, FLOATS, 1, np.rint),
        ScalarOp("sqrt", 1, FLOATS, 8, np.sqrt),
        ScalarOp("exp", 1, FLOATS, 16, np.exp, ulps=4),
        ScalarOp("expm1", 1, FLOATS, 20, np.expm1, ulps=4),
        ScalarOp("log", 1, FLOATS, 24, np.log, ulps=4),
        ScalarOp("log1p", 1, FLOATS, 30, np.log1p, ulps=4),
        ScalarOp("sin", 1, FLOATS, 30, np.sin, ulps=4),
        ScalarOp("cos", 1, FLOATS, 30, np.cos, ulps=4),
        ScalarOp("tanh", 1, FLOATS, 24, np.tanh, ulps=4),
        ScalarOp("erf", 1, FLOATS, 24, _erf, ulps=4),
        ScalarOp("isnan", 1, FLOATS, 1, np.isnan, Formula("x != x"), predicate=True),
        ScalarOp("eq", 2, ANY, 1, np.equal, predicate=True),
        ScalarOp("ne", 2, ANY, 1, np.not_equal, Formula("~(x == y)"), predicate=True),
        ScalarOp("lt", 2, ANY, 1, np.less, predicate=True),
        ScalarOp("le", 2, ANY, 1, np.less_equal, predicate=True),
        ScalarOp("gt", 2, ANY, 1, np.greater, Formula("y < x"), predicate=True),
        ScalarOp("ge", 2, ANY, 1, np.greater_equal, Formula("y <= x"), predicate=True),
        ScalarOp("and", 2, BITS, 1, np.bitwise_and),
        ScalarOp("or", 2, BITS, 1, np.bitwise_or),
        ScalarOp("xor", 2, BITS, 1, np.bitwise_xor),
        ScalarOp("not", 1, BITS, 1, np.invert),
        ScalarOp("where", 3, ANY, 1, np.where),
        # A product behind it is not fused into a sum.
        ScalarOp("rounded", 1, FLOATS, 0, np.positive, Formula("x"), internal=True),
        # For addresses: they never trap, but need a dividend >= 0 and a divisor > 0 to be right.
        ScalarOp("quotient", 2, INTEGERS, 4, np.floor_divide, internal=True),
        ScalarOp("remainder", 2, INTEGERS, 4, np.mod, internal=True),
    )
}

REDUCERS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}
"""The scalar operation that each kind of reduction repeats."""


def identity(reducer: str, dtype: DType) -> Number:
    """The result of reducing nothing."""
    low, high = dtype.limits
    return as_number({"sum": 0, "prod": 1, "max": low, "min": high}[reducer], dtype)


def dot_length(words: Sequence[DType], factors: Sequence[DType]) -> int | None:
    """How many products a dot of two words adds up. None if these types make no dot."""
    if set(words) != {DType.I32} or len(factors) != 2 or not INTEGERS.issuperset(factors):
        return None
    left, right = (DType.I32.bytes // factor.bytes for factor in factors)
    return left if left == right > 1 else None


def as_number(value: Number, dtype: DType) -> Number:
    """The Python number that `dtype` holds for `value`."""
    if dtype.is_float:
        return float(cast(np.asarray(float(value)), dtype))
    return bool(value) if dtype is DType.BOOL else int(value)


def cast(array: Array, dtype: DType) -> Array:
    """The definition of a cast. Floats truncate to integers and saturate, and NaN becomes 0."""
    source = DType.of(array.dtype)
    with np.errstate(all="ignore"):
        if dtype is DType.BF16 and array.itemsize >= 4 and source is not DType.F32:
            array = _odd_f32(array)
        if not (dtype.is_integer and source is not None and source.is_float):
            return array.astype(dtype.numpy)
        wide = np.nan_to_num(array.astype(np.float64), nan=0.0)
        low, high = dtype.limits
        clamped = np.clip(wide, low, np.nextafter(high + 1.0, 0)).astype(dtype.numpy)
        return np.where(wide >= high + 1.0, dtype.numpy.type(high), clamped)


def _odd_f32(array: Array) -> Array:
    """Before 0.7, ml_dtypes rounds twice, by way of f32. An odd last bit breaks the false ties."""
    exact, near = array.astype(np.longdouble), array.astype(np.float32)
    other = np.nextafter(near, np.where(exact > near, np.float32(np.inf), np.float32(-np.inf)))
    return np.where((exact != near) & (near.view(np.uint32) % 2 == 0), other, near)


def apply(name: str, *operands: Array) -> Array:
    """Evaluate an operation with NumPy."""
    op = SCALAR_OPS[name]
    dtype = DType.of(operands[-1].dtype)
    assert dtype is not None
    if dtype.is_half and name != "where":
        operands = tuple(operand.astype(np.float32) for operand in operands)
    with np.errstate(all="ignore"):
        result = np.asarray(op.numpy(*operands))
        return result if op.predicate else result.astype(dtype.numpy, copy=False)
