"""`kernel.dot`: a few products of narrow integers in each lane, by the chip's own instruction."""

from collections.abc import Sequence

from fusec.dtypes import DType
from fusec.lowering.llvm.casts import cast
from fusec.lowering.llvm.chips import ARCHITECTURES
from fusec.lowering.llvm.primitives import fenced, joined, reinterpreted, shuffle
from fusec.lowering.llvm.writer import Value

_NARROWEST = 4
"""The lanes of i32 in the smallest register."""
_PMADDWD = {4: "x86.sse2.pmadd.wd", 8: "x86.avx2.pmadd.wd", 16: "x86.avx512.pmaddw.d.512"}


def dot(left: Value, right: Value, sums: Value, factors: Sequence[DType]) -> Value:
    return _add_products(reinterpreted(left, factors[0]), reinterpreted(right, factors[1]), sums)


def _add_products(left: Value, right: Value, sums: Value) -> Value:
    chip, width = sums.chip, sums.width
    if width * sums.dtype.bytes > ARCHITECTURES[chip.name].vector_bytes:
        halves = zip(*map(_halves, (left, right, sums)), strict=True)
        return joined([_add_products(*half) for half in halves])
    if width < _NARROWEST:
        return _spelled_out(left, right, sums)

    if chip.extension and chip.extension.factors == (left.dtype, right.dtype):
        # Neither saturates: the products are widened to 32 bits before they are added.
        name = f"x86.avx512.vpdpbusd.{32 * width}" if chip.is_x86 else "aarch64.neon.sdot"
        sums.function.module.uses_extension = True
        return sums.intrinsic(name, left, right)
    if chip.is_x86 and left.dtype is right.dtype is DType.I16:
        pairs = sums.derive(f"call {sums.type} @llvm.{_PMADDWD[width]}({left}, {right})")
        # LLVM would turn an unrolled chain of additions into a tree, which spills.
        return fenced(sums + pairs)
    return _spelled_out(left, right, sums)


def _halves(vector: Value) -> list[Value]:
    half = vector.width // 2
    return [shuffle(vector, range(start, start + half)) for start in (0, half)]


def _spelled_out(left: Value, right: Value, sums: Value) -> Value:
    length = left.width // sums.width
    for first in range(length):
        a, b = (cast(shuffle(x, range(first, x.width, length)), sums.dtype) for x in (left, right))
        sums = sums + a * b
    return sums
