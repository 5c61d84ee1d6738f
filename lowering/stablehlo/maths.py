"""The functions that StableHLO lacks, or that XLA computes with an error of more than 4 ULP."""

from collections.abc import Sequence

from fusec.dtypes import DType
from fusec.lowering.maths.coefficients import ERF
from fusec.lowering.stablehlo.writer import Value, apply, bitcast, select


def copysign(size: Value, sign: Value) -> Value:
    is_negative = apply("LT", bitcast(sign, DType(f"i{8 * sign.dtype.bytes}")), 0)
    size = apply("abs", size)
    return select(is_negative, apply("negate", size), size)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    *rest, highest = coefficients
    result = x.like(highest)
    for coefficient in reversed(rest):
        result = apply("add", apply("multiply", result, x), coefficient)
    return result


def erf(x: Value) -> Value:
    """y / sqrt(1 + y^2) for a polynomial y(x), as on the CPU."""
    size = apply("minimum", apply("abs", x), {DType.F32: 5, DType.F64: 7}[x.dtype])
    excess = _polynomial(apply("multiply", size, size), ERF[x.dtype])
    y = apply("add", apply("multiply", size, excess), size)
    square = apply("add", apply("multiply", y, y), 1)
    root = apply("sqrt", square)
    # Near 1 it is 1 - 1 / (root^2 + root y), which rounds once. GELU needs those last bits.
    is_far = apply("GT", y, 1)
    divisor = select(is_far, apply("add", apply("multiply", root, y), square), root)
    quotient = apply("divide", select(is_far, 1, y), divisor)
    return copysign(select(is_far, apply("subtract", 1, quotient), quotient), x)
