"""std.fg against its textbook formulas, computed in f64."""

import math

import ml_dtypes
import numpy as np
import pytest

from tests.frontend.programs import assert_same, normal, operations, run, value_of

erf = np.vectorize(math.erf)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardised(x, eps, axis=-1):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def attention(x, bias=0.0, keys=slice(None), scale=6**-0.5):
    return softmax(x @ x[:, keys].mT * scale + bias) @ -x[:, keys]


FORMULAS = {
    "relu(x)": lambda x, w: np.maximum(x, 0),
    "leaky_relu(x)": lambda x, w: np.where(x > 0, x, 0.01 * x),
    "leaky_relu(x, 3)": lambda x, w: np.where(x > 0, x, 3 * x),
    "sigmoid(x)": lambda x, w: 0.5 + 0.5 * np.tanh(x / 2),
    "silu(x)": lambda x, w: x * (0.5 + 0.5 * np.tanh(x / 2)),
    "softplus(x)": lambda x, w: np.logaddexp(0, x),
    "softplus(x, beta=2)": lambda x, w: np.logaddexp(0, 2 * x) / 2,
    "gelu(x)": lambda x, w: x * (1 + erf(x / 2**0.5)) / 2,
    'gelu(x, approximate="tanh")': lambda x, w: (
        x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    ),
    "rsqrt(abs(x))": lambda x, w: np.abs(x) ** -0.5,
    "mean(x, axis=1)": lambda x, w: x.mean(1),
    "var(x, axis=[0, 2])": lambda x, w: x.var((0, 2)),
    "logsumexp(x)": lambda x, w: np.log(np.exp(x).sum()),
    "logsumexp(x, axis=1, keepdims=true)": lambda x, w: np.log(np.exp(x).sum(1, keepdims=True)),
    "softmax(x)": lambda x, w: softmax(x),
    "softmax(x, axis=0)": lambda x, w: softmax(x, 0),
    "log_softmax(x)": lambda x, w: np.log(softmax(x)),
    "layer_norm(x, w, -w)": lambda x, w: standardised(x, 1e-5) * w - w,
    "layer_norm(x, eps=0.5, axis=[1, 2])": lambda x, w: standardised(x, 0.5, (1, 2)),
    "layer_norm(x, x[0], eps=0.5)": lambda x, w: standardised(x, 0.5, (1, 2)) * x[0],
    "layer_norm(x, x[0], eps=0.5, axis=-1)": lambda x, w: standardised(x, 0.5) * x[0],
    "rms_norm(x, x[0], 0)": lambda x, w: x / np.sqrt((x * x).mean((1, 2), keepdims=True)) * x[0],
    "rms_norm(x, w, eps=0.5)": lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * w,
    "group_norm(x.mT, 3, w, -w).mT": lambda x, w: (
        standardised(x.reshape(len(x), -1, 3, 2), 1e-5, (1, 3)).reshape(x.shape) * w - w
    ),
    "group_norm(x, 1, eps=0.5)": lambda x, w: standardised(x, 0.5, (1, 2)),
    "batch_norm(x.mT, w, -w, w[::-1], abs(w), eps=0.5).mT": lambda x, w: (
        (x - w[::-1]) / np.sqrt(np.abs(w) + 0.5) * w - w
    ),
    "attention(x, x, -x)": lambda x, w: attention(x),
    "attention(x, x, -x, scale=0.25)": lambda x, w: attention(x, scale=0.25),
    "attention(x, x, -x, mask=w[:x.shape[1]])": lambda x, w: attention(x, w[:4]),
    "attention(x, x, -x, mask=arange(x.shape[1]) != 1)": lambda x, w: attention(x, keys=[0, 2, 3]),
    "attention(x, x, -x, mask=arange(4)[:, None] != 1)": lambda x, w: (
        attention(x) * [[1], [0], [1], [1]]
    ),
    "attention(x, x[:, :3], -x[:, :3], causal=true)": lambda x, w: attention(
        x, np.triu(np.full((4, 3), -np.inf), 1), slice(3)
    ),
}

TOLERANCES = {np.float64: 1e-13, np.float32: 1e-5, np.float16: 2**-10, ml_dtypes.bfloat16: 2**-7}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("expression", FORMULAS)
def test_matches_its_formula(expression, dtype):
    x, w = normal(2, 4, 6, dtype=dtype), normal(6, dtype=dtype)
    expected = FORMULAS[expression](x.astype(np.float64), w.astype(np.float64))
    assert_same(value_of(expression, x=x, w=w), expected.astype(dtype), TOLERANCES[dtype])


@pytest.mark.parametrize(
    "expression", ["gelu(x)", "softmax(x)", "layer_norm(x)", "var(x)", "attention(x, x, x)"]
)
def test_half_precision_rounds_once(expression):
    x = normal(3, 64, dtype=np.float16) * 8
    rounded_once = value_of(expression, x=x.astype(np.float32)).astype(np.float16)
    assert_same(value_of(expression, x=x), rounded_once, tolerance=0)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("relu", [0, 0, 100, 3e38, np.inf, np.nan]),
        ("sigmoid", [0, 0, 1, 1, 1, np.nan]),
        ("silu", [0, 0, 100, 3e38, np.inf, np.nan]),
        ("softplus", [0, 0, 100, 3e38, np.inf, np.nan]),
        ("gelu", [0, 0, 100, 3e38, np.inf, np.nan]),
    ],
)
def test_activations_saturate(function, expected):
    x = np.array([-3e38, -100, 100, 3e38, np.inf, np.nan], np.float32)
    assert_same(value_of(f"{function}(x)", x=x), np.array(expected, np.float32))


def test_large_and_infinite_rows():
    x = np.array([[1e4, 1e4], [-np.inf, 0], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    assert_same(value_of("softmax(x[:2])", x=x), np.array([[0.5, 0.5], [0, 1]], np.float32))
    expected = np.array([1e4 + math.log(2), 0, -np.inf, np.inf], np.float32)
    assert_same(value_of("logsumexp(x, axis=1)", x=x), expected)


def test_variance_survives_a_large_mean():
    x = np.array([1e4, 1e4 + 1, 1e4 + 2], np.float32)
    assert_same(value_of("var(x)", x=x), np.float32(2 / 3))


def test_composites_accept_an_empty_axis():
    text = "graph g(x: f32[2, seq, 4]) { return softmax(x, axis=1), attention(x, x, x) }"
    assert "require" not in operations(text)
    assert [y.shape for y in run(text, x=normal(2, 0, 4)).values()] == [(2, 0, 4)] * 2
