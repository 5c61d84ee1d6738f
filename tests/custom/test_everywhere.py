"""Operations that only fall back, cut into all kinds of graph, change no result."""

import os

import numpy as np
import pytest
from hypothesis import given, note

from fusec.runtime import registry
from tests.custom.operations import custom_kernels, operation, run_unfused
from tests.e2e.cases import CASES
from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded

pytestmark = pytest.mark.slow

PATTERNS = {
    "softmax": "fn f(x) { return softmax(x) }",
    "norm": "fn f(x, scale, bias) { return layer_norm(x, scale, bias) }",
    "dense": "fn f(x, w, b) { return x @ w + b }",
    "relu": "fn f(x) { return relu(x) }",
    "sum": "fn f(x) { return sum(x, axis=-1, keepdims=true) }",
    "sub": "fn f(a, b) { return a - b }",
    "reverse": "fn f(x) { return x[..., ::-1] }",
}
NAMES = {"encoder_layer", "attention_causal"}
EXHAUSTIVE = bool(os.environ.get("FUSEC_EXHAUSTIVE"))


def poison_then_fall_back(self, context, fallback):
    """A tensor that shares memory with one still in use would show."""
    for position in reversed(range(self.num_ops_fused)):
        for array in context.results(position):
            array.reshape(-1).view(np.uint8)[...] = 255
    run_unfused(self, context, fallback)


def register_all():
    for name, pattern in PATTERNS.items():
        if f"test.{name}" not in registry.kinds():
            operation(pattern, f"test.{name}", run=poison_then_fall_back)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize(
    "case", [case for case in CASES if EXHAUSTIVE or case.name in NAMES], ids=lambda case: case.name
)
def test_case(case, target):
    register_all()
    executable = case.compile(target=target)
    case.check(executable.run)
    assert case.name not in NAMES or custom_kernels(executable)


@seeded(8)
@given(random_cases())
def test_random_graphs(case):
    register_all()
    note(case.source)
    case.check(case.compile().run)
