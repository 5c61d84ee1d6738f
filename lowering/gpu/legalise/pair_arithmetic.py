"""The rows of the scalar table for 64-bit integers, in operations on u32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.lowering.gpu.legalise.folding import Scalar

I32, U32 = DType.I32, DType.U32


@dataclass(frozen=True)
class Pair:
    low: Scalar
    high: Scalar
    is_signed: bool

    @staticmethod
    def extending(low: Scalar, is_signed: bool) -> Pair:
        """With the highest bit of `low` in all the bits above it."""
        return Pair(low, -(low >> 31), is_signed)

    @property
    def is_short(self) -> bool:
        """Whether it is known to be an extended i32, as positions and constants mostly are."""
        return self == Pair.extending(self.low, self.is_signed)

    @property
    def number(self) -> int | None:
        """Its bits, if it is a constant."""
        low, high = self.low.number, self.high.number
        return None if low is None or high is None else int(high) << 32 | int(low)

    @property
    def unsigned(self) -> Pair:
        return replace(self, is_signed=False)

    @property
    def is_negative(self) -> Scalar:
        return self < self.like(0)

    @property
    def is_odd(self) -> Scalar:
        return (self.low & 1).ne(0)

    def like(self, number: int) -> Pair:
        high, low = divmod(number % 2**64, 2**32)
        return self.of(self.low.like(low), self.low.like(high))

    def of(self, low: Scalar, high: Scalar) -> Pair:
        return Pair(low, high, self.is_signed)

    def negated_if(self, condition: Scalar) -> Pair:
        return where(condition, -self, self)

    def eq(self, other: Pair) -> Scalar:
        same = self.low.eq(other.low)
        return same if self.is_short and other.is_short else same & self.high.eq(other.high)

    def __lt__(self, other: Pair) -> Scalar:
        def less(a: Scalar, b: Scalar) -> Scalar:
            return a.cast(I32) < b.cast(I32) if self.is_signed else a < b

        if self.is_short and other.is_short:
            return less(self.low, other.low)
        return less(self.high, other.high) | self.high.eq(other.high) & (self.low < other.low)

    def __add__(self, other: Pair) -> Pair:
        low = self.low + other.low
        return self.of(low, self.high + other.high + (low < other.low).cast(U32))

    def __sub__(self, other: Pair) -> Pair:
        borrow = (self.low < other.low).cast(U32)
        return self.of(self.low - other.low, self.high - other.high - borrow)

    def __mul__(self, other: Pair) -> Pair:
        crossed = self.low * other.high + self.high * other.low
        return self.of(self.low * other.low, _upper_product(self.low, other.low) + crossed)

    def __neg__(self) -> Pair:
        return self.like(0) - self

    def __abs__(self) -> Pair:
        return self.negated_if(self.is_negative)

    def __rshift__(self, bits: int) -> Pair:
        """Zeros come in, whatever the sign."""
        if bits >= 32:
            return self.of(self.high >> bits - 32, self.high.like(0))
        if bits == 0:
            return self
        return self.of(self.low >> bits | self.high << 32 - bits, self.high >> bits)

    def doubled(self, lowest_bit: Scalar) -> Pair:
        return self.of(self.low << 1 | lowest_bit, self.high << 1 | self.low >> 31)


def where(condition: Scalar, then: Pair, otherwise: Pair) -> Pair:
    low = condition.select(then.low, otherwise.low)
    if then.is_short and otherwise.is_short:
        return Pair.extending(low, then.is_signed)
    return then.of(low, condition.select(then.high, otherwise.high))


def _upper_product(a: Scalar, b: Scalar) -> Scalar:
    """The 32 bits that `a * b` loses, from digits of 16 bits. No sum overflows."""
    (a0, a1), (b0, b1) = ((x & 0xFFFF, x >> 16) for x in (a, b))
    first = a1 * b0 + (a0 * b0 >> 16)
    second = a0 * b1 + (first & 0xFFFF)
    return a1 * b1 + (first >> 16) + (second >> 16)


def _bitwise(name: str) -> Callable[..., Pair]:
    def row(first: Pair, *rest: Pair) -> Pair:
        low = first.low.apply(name, *(each.low for each in rest))
        return first.of(low, first.high.apply(name, *(each.high for each in rest)))

    return row


def _sign(x: Pair) -> Pair:
    return where(x.is_negative, x.like(-1), where(x.eq(x.like(0)), x.like(0), x.like(1)))


def _power(base: Pair, exponent: Pair) -> Pair:
    def square_and_multiply(words: list[Scalar]) -> list[Scalar]:
        result, square, rest = (base.of(*words[n : n + 2]) for n in (0, 2, 4))
        return _words(where(rest.is_odd, result * square, result), square * square, rest >> 1)

    one = base.like(1)
    bits = (exponent.unsigned < exponent.like(256)).select(base.low.constant(8, I32), 64)
    low, high, *_ = bits.repeat(_words(one, base, exponent), square_and_multiply, "bit")
    # To a negative exponent only 1 and -1 leave anything, and for them its sign makes no odds.
    return where(exponent.is_negative & ~abs(base).eq(one), base.like(0), base.of(low, high))


def _words(*pairs: Pair) -> list[Scalar]:
    return [word for pair in pairs for word in (pair.low, pair.high)]


def _divide_unsigned(a: Pair, b: Pair) -> tuple[Pair, Pair]:
    """The quotient and the remainder. The long division takes no step where a word will do."""
    if b.number is not None and b.number.bit_count() == 1:
        return a >> b.number.bit_length() - 1, _bitwise("and")(a, b.like(b.number - 1))
    zero = a.low.like(0)

    def bring_down_a_bit(words: list[Scalar]) -> list[Scalar]:
        """The dividend leaves `digits` at the top as the quotient comes in at the bottom."""
        digits, rest = a.of(*words[:2]), a.of(*words[2:])
        rest = rest.doubled(digits.high >> 31)
        fits = ~(rest.unsigned < b)
        return _words(digits.doubled(fits.cast(U32)), where(fits, rest - b, rest))

    is_small = (a.high | b.high).eq(0)
    divisor = b.low.apply("maximum", 1)  # WGSL refuses a constant zero, used or not.
    digits = where(is_small, a.of(a.low // divisor, zero), a)
    rest = a.of(is_small.select(a.low % divisor, zero), zero)
    steps = is_small.select(zero.constant(0, I32), 64)
    words = steps.repeat(_words(digits, rest), bring_down_a_bit, "bit")
    return a.of(*words[:2]), a.of(*words[2:])


def _divide(a: Pair, b: Pair) -> tuple[Pair, Pair]:
    """Rounding down, so that the remainder has the divisor's sign."""
    zero = a.like(0)
    whole, rest = _divide_unsigned(abs(a), abs(b))
    opposed = a.is_negative ^ b.is_negative
    is_short_of = opposed & ~rest.eq(zero)
    whole = where(is_short_of, whole + a.like(1), whole).negated_if(opposed)
    rest = where(is_short_of, abs(b) - rest, rest).negated_if(b.is_negative)
    return where(b.eq(zero), zero, whole), where(b.eq(zero), zero, rest)


_BINARY: dict[str, Callable[[Pair, Pair], Pair | Scalar]] = {
    "add": Pair.__add__,
    "sub": Pair.__sub__,
    "mul": Pair.__mul__,
    "pow": _power,
    "floordiv": lambda a, b: _divide(a, b)[0],
    "mod": lambda a, b: _divide(a, b)[1],
    "quotient": lambda a, b: _divide_unsigned(a, b)[0],
    "remainder": lambda a, b: _divide_unsigned(a, b)[1],
    "maximum": lambda a, b: where(a < b, b, a),
    "minimum": lambda a, b: where(a < b, a, b),
    "eq": Pair.eq,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: ~(b < a),
}
_ROWS: dict[str, Callable[..., Pair | Scalar]] = {
    **_BINARY,
    **{name: _bitwise(name) for name in ("and", "or", "xor", "not")},
    "neg": Pair.__neg__,
    "abs": Pair.__abs__,
    "sign": _sign,
    "where": where,
}


def apply(name: str, operands: Sequence[Pair | Scalar]) -> Pair | Scalar:
    if not isinstance(last := operands[-1], Pair):  # A formula's step on its conditions.
        first, *rest = (each for each in operands if isinstance(each, Scalar))
        return first.apply(name, *rest)
    if name in _ROWS:
        return _ROWS[name](*operands)
    dtype = DType.I64 if last.is_signed else DType.U64
    return SCALAR_OPS[name].expand(operands, dtype, apply, lambda number: last.like(int(number)))
