"""Narrow elements that share a 32-bit word, the first in its low bits."""

from collections.abc import Sequence
from functools import reduce

from fusec.dialects.kernel import WORD
from fusec.dialects.scalar import UNSIGNED
from fusec.dtypes import DType
from fusec.lowering.source.code import infix
from fusec.lowering.source.values import Value


def part(word: Value, position: Value, dtype: DType) -> Value:
    lowest = _shifted(word, ">>", position, dtype)
    if dtype.is_integer:
        return lowest.convert(dtype)
    bits = lowest.convert(UNSIGNED[dtype.bytes])
    return bits.ne(0) if dtype is DType.BOOL else bits.view(dtype)


def joined(parts: Sequence[Value]) -> Value:
    return reduce(Value.__or__, (_bits(x) << 8 * x.dtype.bytes * n for n, x in enumerate(parts)))


def placed(value: Value, position: Value) -> tuple[Value, Value]:
    """A mask of the part at `position`, and a word that holds nothing but `value` there."""
    ones = value.program.literal((1 << 8 * value.dtype.bytes) - 1, WORD, hexadecimal=True)
    mask, bits = (_shifted(each, "<<", position, value.dtype) for each in (ones, _bits(value)))
    return mask, bits


def _bits(x: Value) -> Value:
    """Without spreading a sign over its neighbours."""
    if x.type.is_signed:
        x = x.convert(UNSIGNED[x.dtype.bytes])
    return x.convert(WORD)


def _shifted(word: Value, symbol: str, position: Value, dtype: DType) -> Value:
    if position.number == 0:
        return word
    bits = 8 * dtype.bytes
    count = position * bits if position.number is None else position.like(position.number * bits)
    return word.derive(infix(word.code, symbol, count.convert(WORD).code))
