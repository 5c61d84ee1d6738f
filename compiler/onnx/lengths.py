"""Finds the named dimensions that must be far longer than cost models take one to be."""

from collections.abc import Iterable

from xdsl.ir import SSAValue

from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import NOMINAL_EXTENT, Dim, Index, LongDim, estimate, symbols

_TINY, _AMPLE = 4, 32
_SCALES = [2**power for power in range(1, 13)]


def long_dims(values: Iterable[SSAValue]) -> dict[Dim, Index]:
    """Speech models make one frame of 320 samples. At 128, their layers would look empty."""
    scales: dict[Dim, int] = {}
    for extent in {extent for value in values for extent in tensor_of(value).shape}:
        match list(symbols(extent)):
            case [Dim(scale=1) as dim] if estimate(extent) < _TINY:
                ample = (s for s in _SCALES if estimate(extent, NOMINAL_EXTENT * s) >= _AMPLE)
                if scale := next(ample, None):
                    scales[dim] = max(scale, scales.get(dim, 1))
            case _:
                pass
    return {dim: LongDim(dim.name, scale) for dim, scale in scales.items()}
