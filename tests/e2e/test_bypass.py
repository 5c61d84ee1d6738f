"""Outputs that are stored past the caches, in buffers of every alignment."""

from unittest.mock import patch

import numpy as np
import pytest

import fusec
from fusec.lowering.cpu import bypass
from tests.e2e.case import Case, sizes
from tests.e2e.test_schedules import TARGETS, check

SHAPES = sizes(n=[0, 1, 3, 70, 5, 900], m=[9, 1, 64, 333, 1024, 17])


def compiled(source):
    with patch.multiple(bypass, SHARED_CACHE=2048, L2S_IN_SHARED_CACHE=0):
        executable = fusec.compile(fusec.parse(source))
    assert "!nontemporal" in executable.kernels[-1].code
    return executable


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("body", ["softmax(x)", "x * y, cast(x, f64)", "concat([x, -x])"])
def test_named_sizes(body, target):
    check(Case("g", f"graph g(x: f32[n, m], y: f32[m]) {{ return {body} }}", runs=SHAPES), target)


@pytest.mark.parametrize("dtype", ["f32", "f64", "u8"])
def test_a_callers_buffer_may_start_anywhere(dtype):
    executable = compiled(f"graph g(x: {dtype}[9, 1100], y: {dtype}[1100]) {{ return x + y }}")
    (output,) = executable.outputs
    x = np.random.default_rng(0).integers(100, size=(9, 1100)).astype(output.dtype)
    for start in range(65):
        memory = np.full(x.size + 128, 255, x.dtype)
        expected = memory.copy()
        expected[start:][: x.size] = (x + x[0]).ravel()
        out = memory[start:][: x.size].reshape(x.shape)
        executable.run({"x": x, "y": x[0]}, out={output.name: out})
        np.testing.assert_array_equal(memory, expected)


def test_it_changes_no_bit():
    source = "graph g(x: f32[700, 1000]) { return softmax(gelu(x)) }"
    x = np.random.default_rng(0).standard_normal((700, 1000), np.float32)
    usual = fusec.compile(fusec.parse(source.replace("graph g", "graph usual")))
    assert "!nontemporal" not in usual.kernels[-1].code
    np.testing.assert_array_equal(compiled(source)(x), usual(x))
