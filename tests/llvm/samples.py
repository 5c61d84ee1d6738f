"""Values that exercise each element type, and exact comparison."""

import ml_dtypes
import numpy as np

from fusec.dtypes import DType


def edges(dtype):
    if dtype is DType.BOOL:
        return np.array([False, True])
    if dtype.is_integer:
        low, high = dtype.limits
        values = [0, 1, 2, 3, 7, 64, high // 2, high - 1, high, -1, -2, -3, -7, low + 1, low]
        return np.array([each for each in values if each >= low], dtype.numpy)
    info = ml_dtypes.finfo(dtype.numpy)
    extremes = [info.smallest_subnormal, info.smallest_normal, info.max]
    sizes = np.array(
        [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1000, *map(float, extremes), np.inf, np.nan]
    )
    return np.concatenate([sizes, -sizes]).astype(dtype.numpy)


def random_bits(dtype, count, rng):
    """Floats of every magnitude, and NaNs with every payload."""
    if dtype is DType.BOOL:
        return rng.random(count) < 0.5
    return np.frombuffer(rng.bytes(count * dtype.bytes), dtype.numpy)


def operands(dtypes, count=300):
    """Every combination of edge values, then random bits, then small numbers."""
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*map(edges, dtypes))
    return [
        np.concatenate(
            [
                grid.ravel(),
                random_bits(dtype, count, rng),
                rng.uniform(0 if dtype.is_unsigned else -20, 20, count).astype(dtype.numpy),
            ]
        )
        for dtype, grid in zip(dtypes, grids, strict=True)
    ]


def assert_same(actual, expected, message=""):
    """The same bits, but any NaN will do for another."""
    assert actual.dtype == expected.dtype, message
    bits = f"u{actual.itemsize}"
    with np.errstate(invalid="ignore"):
        wrong = (actual.view(bits) != expected.view(bits)) & ~(
            np.isnan(actual) & np.isnan(expected)
        )
    assert not wrong.any(), (
        f"{message} at {np.flatnonzero(wrong)[:5]}: {actual[wrong][:5]} for {expected[wrong][:5]}"
    )
