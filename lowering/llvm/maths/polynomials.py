"""Horner's rule."""

from collections.abc import Mapping, Sequence

from fusec.dtypes import DType
from fusec.lowering.llvm.primitives import fma
from fusec.lowering.llvm.writer import Value


def polynomial(x: Value, coefficients: Mapping[DType, Sequence[float]]) -> Value:
    *rest, highest = coefficients[x.dtype]
    result = x.like(highest)
    for coefficient in reversed(rest):
        result = fma(result, x, coefficient)
    return result
