"""Reductions down the columns of a large matrix."""

from math import inf, nan

import numpy as np
import pytest

from fusec import pipeline
from fusec.compiler import fg
from tests.e2e.case import EXACT, Case, sizes, sprinkled, uniform, whole
from tests.e2e.test_schedules import TARGETS, check

# Around a band and a block of rows, and around the vectors and a task's columns.
SHAPES = sizes(k=[1, 7, 8, 9, 256, 257, 700, 5, 0], n=[70, 1, 64, 17, 33, 1100, 129, 0, 40])
WHOLE = dict.fromkeys("vxy", whole())
CASES = [
    Case(
        "vector_times_matrix",
        "graph g(v: f32[k], x: f32[k, n], y: f32[n]) { return relu(v @ x + y) }",
        EXACT,
        inputs=WHOLE,
        runs=SHAPES,
    ),
    Case(
        "batched_integers",
        "graph g(x: i32[3, k, n]) { return sum(x, axis=1) }",
        EXACT,
        runs=SHAPES,
    ),
    Case(
        "extremes",
        "graph g(x: f32[k, n]) { return max(x, 0, initial=-inf), min(-x, 0, initial=inf) }",
        EXACT,
        inputs={"x": sprinkled(inf, -inf, nan, share=0.002)},
        runs=SHAPES,
    ),
    Case(
        "among_other_stages",
        "graph g(x: f16[k, n]) { return softmax(x, axis=0) }",
        runs=SHAPES,
    ),
    Case(
        "padded",
        "graph g(x: f32[k, n]) { return sum(pad(x, [[3, 40], [1, 2]], value=1), axis=0) }",
        EXACT,
        inputs=WHOLE,
        runs=SHAPES,
    ),
    Case(
        "few_columns_in_parts",
        "graph g(v: f32[9001], x: f32[9001, 100]) { return v @ x }",
        EXACT,
        inputs=WHOLE,
    ),
]


@pytest.mark.sampled(every=7)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, target):
    check(case, target)


@pytest.mark.parametrize("case", CASES[:-1], ids=lambda case: case.name)
def test_it_goes_in_bands(case):
    options = pipeline.Options(arch="x86-64-v3")
    assert "band = 8" in pipeline.emit(fg.parse(case.source), options, "fused")


def test_few_columns_are_summed_in_parts():
    assert len(CASES[-1].compile().kernels) == 2


def test_a_long_sum_keeps_its_digits():
    x = uniform(0, 1)(np.random.default_rng(0), (40_000, 40)).astype(np.float32)
    total = Case("g", "graph g(x: f32[k, n]) { return sum(x, axis=0) }").compile()(x)
    np.testing.assert_allclose(total, x.sum(axis=0, dtype=np.float64), rtol=1e-6)
