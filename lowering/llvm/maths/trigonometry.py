"""sin and cos of x = n pi/2 + r. Finding r takes f64 arithmetic, or for huge x, integers."""

import math

from fusec.dialects.scalar import UNSIGNED
from fusec.dtypes import DType
from fusec.lowering.llvm.casts import cast
from fusec.lowering.llvm.maths.polynomials import polynomial
from fusec.lowering.llvm.memory import Pointer
from fusec.lowering.llvm.primitives import any_lane, fma, from_lanes, lane, maximum, where
from fusec.lowering.llvm.writer import Value, outlined
from fusec.lowering.maths.coefficients import COS, SIN
from fusec.lowering.maths.constants import FORMATS, PI, split_constant

F64, I64, U64 = DType.F64, DType.I64, DType.U64

_HUGE = 2.0**20
_HALF_PI_PARTS = {
    DType.F32: split_constant(PI / 2, 33, 53),
    DType.F64: split_constant(PI / 2, 33, 33, 33, 53),
}
"""Below `_HUGE`, n has at most 20 bits, and its products with the short parts are exact."""

_TABLE_BYTES = 160
_TABLE_POINT = 1216
_TWO_OVER_PI = int(2 / PI * 2**_TABLE_POINT).to_bytes(_TABLE_BYTES, "little")


def sin(x: Value) -> Value:
    return where(x.eq(0), x, _sine(x, 0))


def cos(x: Value) -> Value:
    return _sine(x, 1)


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns pi/2)"""
    r = cast(x, F64)
    shifter = FORMATS[F64].integer_shifter + quarter_turns
    shifted = fma(r, 2 / math.pi, shifter)
    n = shifted - shifter
    for part in _HALF_PI_PARTS[x.dtype]:
        r = fma(n, -part, r)
    quick = _in_quadrant(cast(r, x.dtype), cast(shifted.bits(), UNSIGNED[x.dtype.bytes]))
    turns = x.function.constant(quarter_turns, U64)
    (result,) = x.function.branch(
        any_lane(abs(x) > _HUGE),
        lambda: [_mend_huge_sines(quick, x, turns)],
        lambda: [quick],
        rarely=True,
    )
    return result


def _in_quadrant(r: Value, n: Value) -> Value:
    """sin(n pi/2 + r)"""
    square = r * r
    sine = fma(r * square, polynomial(square, SIN), r)
    cosine = fma(square, polynomial(square, COS), 1)
    sign = (n >> 1) << 8 * n.dtype.bytes - 1
    return (where((n & 1).eq(0), sine, cosine).bits() ^ sign).view(r.dtype)


@outlined
def _mend_huge_sines(quick: Value, x: Value, quarter_turns: Value) -> Value:
    wide = cast(x, F64)
    slow = [_huge_sine(lane(wide, position), quarter_turns) for position in range(x.width)]
    return where(abs(x) > _HUGE, cast(from_lanes(slow), x.dtype), quick)


@outlined
def _huge_sine(x: Value, quarter_turns: Value) -> Value:
    """Payne and Hanek's reduction: for x = m 2^e, only 192 bits of 2/pi affect x 2/pi mod 4."""
    fraction_bits, bias = FORMATS[F64]
    bits = maximum(abs(x), 1).bits()
    significand = bits & (1 << fraction_bits) - 1 | 1 << fraction_bits
    # The product of the significand and the table's bits from here has its point at bit 190.
    first_bit = (_TABLE_POINT - 190 + bias + fraction_bits) - (bits >> fraction_bits)
    # The window starts at a whole byte above that, and the significand makes up for it.
    first_byte = (first_bit + 7) >> 3
    significand = significand << (first_byte << 3) - first_bit
    function = x.function
    table = Pointer(function, function.module.table("two_over_pi", _TWO_OVER_PI), DType.U8)
    window = function.assign(f"load i192, {table + first_byte}, align 1")
    factor = function.assign(f"zext {significand} to i192")
    product = function.assign(f"mul i192 {window}, {factor}")

    def word(low_bit: int) -> Value:
        shifted = function.assign(f"lshr i192 {product}, {low_bit}")
        return function.compute(f"trunc i192 {shifted} to i64", U64)

    n = (word(128) + (1 << 61)) >> 62
    # Read as signed, the fraction lies between -1/2 and 1/2. Each of its parts converts exactly.
    parts = [word(126).view(I64) >> 11, word(84) & (1 << 53) - 1, word(31) & (1 << 53) - 1]
    high, middle, low = (cast(part, F64) * 2.0 ** (-53 * k) for k, part in enumerate(parts, 1))
    r = (high + middle + low) * (math.pi / 2)
    result = _in_quadrant(where(x < 0, -r, r), where(x < 0, -n, n) + quarter_turns)
    return where(abs(x) < math.inf, result, math.nan)
