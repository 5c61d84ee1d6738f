"""exp, and the functions that saturate: expm1, tanh and erf. None of them branches."""

import math

from fusec.dtypes import DType
from fusec.lowering.llvm.maths import avx512
from fusec.lowering.llvm.maths.polynomials import polynomial
from fusec.lowering.llvm.primitives import clamp, copysign, fma, maximum, minimum, not_below, where
from fusec.lowering.llvm.writer import Value
from fusec.lowering.maths.coefficients import ERF, ERF_PIECES, EXP, EXPM1, TANH
from fusec.lowering.maths.constants import FORMATS, LN2_PARTS

_LN2 = math.log(2)


def exp(x: Value, tail: Value | None = None) -> Value:
    """e^(x + tail) = 2^n e^r, where the tail is far below 1.

    A result that rounds to 0, as a masked attention score's does, is never worked out: an underflow
    costs some chips a hundred cycles.
    """
    fraction_bits, bias = FORMATS[x.dtype]
    lift = fraction_bits + 1
    bounded = minimum(x, (bias + 2) * _LN2)
    if not avx512.serves(x):
        bounded = maximum(bounded, -(bias + lift) * _LN2)
    n, biased = _nearest_multiple(bounded, _LN2, bias + lift)
    r = _minus_logs_of_two(bounded, n)
    if tail is not None:
        r = r + tail
    if avx512.serves(x):
        counts = not_below(x, -(bias + fraction_bits + 0.01) * _LN2)
        return avx512.times_power_of_two(polynomial(r, {x.dtype: (1, *EXP[x.dtype])}), n, counts)
    # Lifted, the scale is a normal number for every subnormal result, and 0 at the lower bound.
    lowered = polynomial(r, {x.dtype: [each * 2.0**-lift for each in (1, *EXP[x.dtype])]})
    exponent = biased << fraction_bits
    scale = minimum(exponent, 2 * bias << fraction_bits)
    # What the scale cannot hold goes to the other factor. That could spoil a NaN, which `r` keeps.
    raised = lowered.bits() + (exponent - scale)
    return fma(raised.view(x.dtype), scale.view(x.dtype), r - r)


def expm1(x: Value) -> Value:
    """e^x - 1 = 2^n expm1(r) + (2^n - 1), computed at half its size, as 2^n may overflow."""
    fraction_bits, bias = FORMATS[x.dtype]
    bounded = clamp(x, -(fraction_bits + 4) * _LN2, (bias + 1.25) * _LN2)
    n, biased = _nearest_multiple(bounded, _LN2, bias - 1)
    r = _minus_logs_of_two(bounded, n)
    scale = (biased << fraction_bits).view(x.dtype)
    half = fma(scale, fma(r * r, polynomial(r, EXPM1), r), scale - 0.5)
    return where(abs(x) < 2.0 ** -(fraction_bits + 1), x, half + half)


def tanh(x: Value) -> Value:
    """tanh(a + r) by the addition theorem, where e^2a = 2^n and tanh(a) = (2^n - 1) / (2^n + 1)."""
    fraction_bits, bias = FORMATS[x.dtype]
    limit = (fraction_bits + 4) * _LN2 / 2
    x = clamp(x, -limit, limit)
    n, biased = _nearest_multiple(x, _LN2 / 2, bias)
    # One step is enough: its error grows with n, but tanh flattens faster.
    r = fma(n, -_LN2 / 2, x)
    square = r * r
    t = r * fma(square, polynomial(square, TANH), 1)
    scale = (biased << fraction_bits).view(x.dtype)
    # Negating 1 - 2^n keeps the sign of a zero.
    below, above = -(1 - scale), scale + 1
    return fma(above, t, below) / fma(below, t, above)


def erf(x: Value) -> Value:
    """y / sqrt(1 + y^2) for a polynomial y(x).

    The quotient cannot pass 1, and where it flattens it hides the errors of y. So one polynomial
    serves the whole range.
    """
    if avx512.serves(x):
        return _erf_in_pieces(x)
    limit = {DType.F32: 5, DType.F64: 7}[x.dtype]
    x = clamp(x, -limit, limit)
    y = fma(x, polynomial(x * x, ERF), x)
    square = fma(y, y, 1)
    root, sign = square.intrinsic("sqrt"), copysign(y.like(1), y)
    # Near 1 it is 1 - 1 / (root^2 + root |y|), which rounds once. GELU needs those last bits.
    far = abs(y) > 1
    quotient = where(far, sign, y) / where(far, fma(root, abs(y), square), root)
    return where(far, sign - quotient, quotient)


def _erf_in_pieces(x: Value) -> Value:
    """Where a register serves as a table, that is quicker than a root and a quotient."""
    end = ERF_PIECES[0][-1]
    size = minimum(abs(x), end)
    piece = fma(size, (avx512.LANES - 1) / end, FORMATS[x.dtype].integer_shifter)
    centre, *rest, result = (avx512.look_up(each, piece) for each in ERF_PIECES)
    offset = size - centre
    for coefficient in reversed(rest):
        result = fma(result, offset, coefficient)
    return copysign(result, x)


def _nearest_multiple(x: Value, unit: float, bias: int) -> tuple[Value, Value]:
    """n = round(x / unit), and an integer whose low bits are n + bias."""
    shifter = FORMATS[x.dtype].integer_shifter + bias
    shifted = fma(x, 1 / unit, shifter)
    return shifted - shifter, shifted.bits()


def _minus_logs_of_two(x: Value, n: Value) -> Value:
    high, low = LN2_PARTS[x.dtype]
    return fma(n, -low, fma(n, -high, x))
