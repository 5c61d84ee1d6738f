"""Every cast, against its definition."""

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dtypes import DType
from tests.llvm.samples import assert_same
from tests.llvm.test_casts import sources
from tests.source.harness import INDEX, Program, elementwise, printed

pytestmark = pytest.mark.slow


def casts_from(source, targets=DType):
    formulas = [lambda k, x, target=target: k.cast(x, target) for target in targets]
    return elementwise([source], formulas, f"from_{source}_0")


@pytest.fixture(scope="module")
def program(platform):
    def through_index(target):
        return lambda k, x: k.cast(k.cast(x, INDEX), target)

    indices = elementwise([DType.F32], map(through_index, DType))
    return Program(platform, [*map(casts_from, DType), indices])


@pytest.mark.parametrize("source", DType)
def test_casts(source, program):
    values = sources(source)
    for target, actual in zip(DType, program.map(values, symbol=f"from_{source}_0"), strict=True):
        assert_same(actual, scalar.cast(values, target), f"to {target}")


def test_casts_of_an_index(program):
    values = np.array([0, -1.5, 2.9, 257, -70000, 2.0**30, np.nan], np.float32)
    for target, actual in zip(DType, program.map(values), strict=True):
        assert_same(actual, scalar.cast(scalar.cast(values, DType.I64), target), f"to {target}")


def test_any_nonzero_byte_is_true(program):
    data = np.arange(256, dtype=np.uint8)
    for target, actual in zip(DType, program.map(data, symbol="from_bool_0"), strict=True):
        assert_same(actual, scalar.cast(data != 0, target), f"to {target}")


def test_only_f64_needs_f64():
    others = [each for each in DType if each is not DType.F64]
    result = printed(*(casts_from(source, others) for source in others))
    assert not result.uses_f64
    assert "double" not in result.text and "fp64" not in result.text
    assert printed(casts_from(DType.I8, [DType.F64])).uses_f64
