"""Every cast, against its definition."""

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dtypes import DType
from tests.llvm.harness import Program, cast_kernel, chips
from tests.llvm.samples import assert_same, operands

ALL_HALVES = np.arange(1 << 16, dtype=np.uint16)


def with_neighbours(values):
    return np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)])


def ties(half):
    """Midway between neighbouring numbers of a half type, and where it overflows."""
    with np.errstate(invalid="ignore"):
        values = ALL_HALVES.view(half.numpy).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    past = 2 * values[-1] - values[-2]
    values = np.concatenate([[-past], values, [past]])
    return (values[1:] + values[:-1]) / 2


def sources(dtype):
    if dtype.is_half:
        return ALL_HALVES.view(dtype.numpy)
    (values,) = operands([dtype])
    if dtype.is_float:
        limits = [limit for each in DType if each.is_integer for limit in each.limits]
        hard = np.concatenate([np.array(limits, float), ties(DType.F16), ties(DType.BF16)])
        return np.concatenate([values, with_neighbours(hard.astype(dtype.numpy))])
    # A little past a tie of each float type: rounding twice goes the wrong way.
    near_ties = [(1 << top) + (1 << top - bits) + 1 for top in (30, 62, 63) for bits in (8, 24)]
    fitting = [each for each in near_ties if each <= dtype.limits[1]]
    return np.concatenate([values, np.array(fitting, dtype.numpy)])


@pytest.mark.sampled(every=5)
@chips
@pytest.mark.parametrize("source", DType)
def test_casts(source, chip):
    program = Program([cast_kernel(source, target, 13) for target in DType], chip)
    values = sources(source)
    for target in DType:
        actual = program.map(f"{source}.{target}", target, values)
        assert_same(actual, scalar.cast(values, target), f"to {target}")


def test_any_nonzero_byte_is_true():
    program = Program([cast_kernel(DType.BOOL, DType.U8, 32)])
    data = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(program.map("bool.u8", DType.U8, data), data != 0)
