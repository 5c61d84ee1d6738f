"""Denormal numbers are kept, unless the user asks otherwise."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusec
from fusec import pipeline
from fusec.compiler import fg
from tests.e2e.cases import CASES

TINY = np.float32(1e-40)
SOURCE = "graph g(x: f32[n, 64], y: f32[64, 64]) { return x * 3, x @ y, exp(x - 95) }"


def results(**options):
    executable = fusec.compile(fusec.parse(SOURCE), **options)
    return executable(np.full((3000, 64), TINY), np.eye(64, dtype=np.float32))


@pytest.mark.parametrize("target", ["cpu", "scalar"])
def test_they_are_flushed_only_on_request(target):
    for flushed in results(target=target, flush_denormals=True):
        np.testing.assert_array_equal(flushed.view(np.uint32), 0)
    # The same threads are back in their usual mode.
    tripled, product, exponential = results(target=target)
    np.testing.assert_array_equal(tripled.view(np.uint32), 3 * TINY.view(np.uint32))
    np.testing.assert_array_equal(product.view(np.uint32), TINY.view(np.uint32))
    np.testing.assert_allclose(exponential.astype(np.float64), np.exp(-95.0), rtol=1e-3)


def test_a_failing_call_leaves_the_callers_mode_alone():
    source = fusec.parse("graph g(x: f32[4], i: i32[1]) { return take(x, i) * 2 }")
    executable = fusec.compile(source, flush_denormals=True)

    def call():
        with pytest.raises(fusec.FusecError, match="out of range"):
            executable(np.ones(4, np.float32), np.int32([9]))
        return (TINY * np.float32(3)).view(np.uint32)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(call).result() == 3 * TINY.view(np.uint32)


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("name", ["softmax", "matmul_f32", "matmul_f16"])
def test_other_numbers_are_not_affected(name):
    case = next(each for each in CASES if each.name == name)
    case.check(case.compile(flush_denormals=True).run)


def test_on_arm():
    options = pipeline.Options(arch="aarch64", flush_denormals=True)
    text = pipeline.emit(fg.parse("graph g(x: f32[4]) { return x * 3 }"), options, "asm")
    assert text.index("#0x1000000") < text.index("msr\tFPCR") < text.index("fmul")
    assert text.index("fmul") < text.rindex("msr\tFPCR")


def test_the_option_is_a_bool():
    with pytest.raises(fusec.FusecError, match="flush_denormals must be True or False"):
        fusec.compile(fusec.parse(SOURCE), flush_denormals="no")
