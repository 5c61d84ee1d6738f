"""The layout of floating-point numbers, and constants more precise than any of them."""

import math
from fractions import Fraction
from typing import NamedTuple

from fusec.dtypes import DType


class Format(NamedTuple):
    fraction_bits: int
    bias: int

    @property
    def width(self) -> int:
        return self.infinity.bit_length() + 1

    # Words

    @property
    def leading_bit(self) -> int:
        """The one that a normal number leaves out."""
        return 1 << self.fraction_bits

    @property
    def sign_bit(self) -> int:
        return 1 << self.width - 1

    @property
    def infinity(self) -> int:
        return 2 * self.bias + 1 << self.fraction_bits

    # Numbers

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def smallest(self) -> float:
        return self.smallest_normal * self.epsilon

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def largest(self) -> float:
        return (2 - self.epsilon) * 2.0**self.bias

    @property
    def integer_shifter(self) -> float:
        """Adding this rounds a number to an integer, which is left in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits


FORMATS = {DType.F16: Format(10, 15), DType.F32: Format(23, 127), DType.F64: Format(52, 1023)}


def split_constant(exact: Fraction, *bits: int) -> tuple[float, ...]:
    """Floats with so many bits each, whose sum is the constant. Short ones multiply exactly."""
    parts: list[float] = []
    for count in bits:
        unit = Fraction(2) ** (math.frexp(exact)[1] - count)
        parts.append(float(round(exact / unit) * unit))
        exact -= Fraction(parts[-1])
    return tuple(parts)


def _series(denominator: int, sign: int, bits: int) -> Fraction:
    """atanh(1 / denominator) if `sign` is 1, and atan(1 / denominator) if it is -1."""
    one = 1 << bits
    terms = range(bits // math.floor(2 * math.log2(denominator)))
    return Fraction(
        sum(sign**k * (one // ((2 * k + 1) * denominator ** (2 * k + 1))) for k in terms), one
    )


LN2 = 2 * _series(3, 1, 160)
PI = 16 * _series(5, -1, 1300) - 4 * _series(239, -1, 1300)
"""By Machin's formula, to enough bits to find the quadrant of the largest f64."""

LN2_PARTS = {DType.F32: split_constant(LN2, 15, 24), DType.F64: split_constant(LN2, 41, 53)}
"""The first part times any exponent is exact."""

ERFC_END = {DType.F32: 4, DType.F64: 6}
"""Where erf rounds to 1, and the range of the polynomial `ERFC` ends."""
