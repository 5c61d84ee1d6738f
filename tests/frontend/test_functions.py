"""Operators and built-in functions mean what they mean in NumPy."""

import math
import re

import numpy as np
import pytest

from tests.frontend.programs import assert_same, normal, operations, value_of

INPUTS = {
    "x": normal(2, 3, 4),
    "y": normal(3, 1),
    "m": normal(4, 5),
    "v": normal(4),
    "s": normal(),
    "q": normal(4, 4),
    "h": normal(3, 4, dtype=np.float16),
    "d": normal(3, 4, dtype=np.float64),
    "p": np.abs(normal(3, 4)) + 0.5,
    "i": np.array([[7, -7, 0, 3], [2, 5, -1, 9], [1, 1, 4, -8]], np.int32),
    "u": np.array([200, 100, 255, 3], np.uint8),
    "b": normal(3, 4) > 0,
    "k": np.array([[1, -1], [0, 2]]),
    "j": np.array([1, 0]),
    "t": np.array([[1, 5, 5, 0], [2, np.nan, 9, np.nan], [-np.inf] * 4], np.float32),
}

NUMPY = {
    **{name: getattr(np, name) for name in dir(np) if not name.startswith("_")},
    "true": True,
    "false": False,
    "f32": np.float32,
    "f64": np.float64,
    "i32": np.int32,
    "cast": lambda x, dtype: x.astype(dtype),
    "erf": np.vectorize(math.erf, otypes=[np.float32]),
    "np": np,
}

SAME_TEXT = """
x + y; x - y; x * s; x / y; x // y; x % y; p ** y; -x; +x; 2 - x; 2 ** x
x ** 0; x ** 1; x ** 2; x ** 3; x ** 4; x ** 5; p ** 0.5; p ** -0.5; p ** -1; p ** -2; p ** 1.7
i + 1; i // 2; i % -3; i ** 2; i ** 3; i ** 7; ~i; i & 6; i | 1; i ^ i[0]; u + 100; abs(i); sign(i)
h * 0.1; d * 0.1; d + 1e-12; 1 / d; x + true
x < y; x <= 0; 0 > x; x >= y; i == 1; i != 1; b & ~b[0]; b | b[1]; b ^ true; b == b[2]
-p ** 2; 2 ** -p; p ** 2 ** 0.5; x - y - x; x / y * x; x + y * x; -x @ m * 2; i & 3 + 1 | 8 ^ 2
(x > 0) & (y < 0) | b; i + 1 < i * 2; x * (7 // 2 + -7 % 3 + 7 / 2 - 2 ** -1)
abs(x); sign(x); exp(x); expm1(x); log(p); log1p(p); sqrt(p); sin(x); cos(x); tanh(x); erf(x)
floor(x); ceil(x); round(x * 3); round(i); isnan(t); maximum(t, 2); minimum(x, y)
clip(x, -0.5, 0.5); clip(x, y, None); clip(i, None, 2); where(b, x, 0); where(b, -inf, h)
cast(x * 9, i32); cast(b, f32); cast(x, f64); cast(i, bool)
sum(x); sum(x, axis=1); sum(x, axis=(0, -1), keepdims=true); sum(y, 1); sum(s); prod(x, axis=-1)
sum(b); sum(i, axis=0); sum(u); prod(u); cumsum(b, axis=1); cumsum(x); cumprod(x, axis=-2)
mean(x); mean(d, axis=0, keepdims=true); var(x, axis=1); var(d, ddof=1); std(x, axis=(1, 2))
max(x, axis=2); min(x); max(t, axis=1); max(i, axis=0); max(b, 0); min(x, axis=0, initial=-0.5)
argmax(x); argmin(x, axis=1); argmax(t, axis=1); argmin(t, axis=1); argmax(i, 0); argmax(b, -1)
argmax(x, keepdims=true); argmin(x, axis=0, keepdims=true); argmax(s); argmax(y, axis=1)
any(b); all(b, axis=0); any(i, axis=1, keepdims=true); sort(x); sort(t); sort(i, axis=0); argsort(x)
repeat(x, 2, axis=1); repeat(b, 3, -1); repeat(x, 2); repeat(s, 2); repeat(x, 0, 0); outer(v, x)
tile(x, 2); tile(x, (2, 1)); tile(v, [2, 1, 3]); tile(s, 2); tile(v, x.shape[0]); outer(j, j)
roll(x, 1, 1); roll(x, -1, axis=-1); roll(x, 9, 2); roll(x, 0, 0); roll(x[:0], 1, 0)
sum(x, 1, keepdims=True); x + False; stack([n * row for n, row in enumerate([v, -v])])
stack([a - c for a, c in zip([v, -v], [1, s])]); einsum(f"ab,b{'c'}", q, m)
reshape(x, [x.shape[0], -1]); reshape(x, [-1, 2]); reshape(x, -1); reshape(s, [1, 1])
transpose(x); transpose(x, [0, -1, 1]); x.T; x.mT; v.T; swapaxes(x, 0, 1)
expand_dims(x, -1); expand_dims(x, 1); squeeze(y, 1); broadcast_to(y, x.shape)
concat([x, x * 2], axis=1); concat([p, y, p], axis=-1); concat([x]); stack([v, -v], axis=1)
split(x, 2, axis=2); split(x, [1, 3], axis=-1); pad(x, 1); pad(p, [1, 2]); pad(i, [[0, 2], [1, 0]])
take(x, k, axis=1); take(x, k); take(x, 1, axis=2); take(v, [3, 0, 0])
take_along_axis(x, argsort(x, axis=1), axis=1); take_along_axis(p, j[None], axis=1)
arange(x.shape[1]); arange(2, x.size, 5); arange(x.shape[2], -3, -2); arange(3, 1)
arange(4, dtype=f32); full(x.shape, 1.5, f32)
full([2], 7); full(3, x.shape[0], i32); full([2, 1], s)
full([], true)
x @ m; v @ m; x @ v; v @ v; q @ x.mT; x[:, None] @ x.mT; i @ i.T; matmul(d, d.T)
y @ y.T; einsum("bij,jk->bik", x, m); einsum("ij,jk", p, m); einsum("ba", m); einsum("ii", q)
einsum("ii->i", q); einsum("ijk->ki", x); einsum("i,j->ij", v, v); einsum("ij,ij->", p, y)
einsum("...j,jk->...k", x, m); einsum("...i,...i", x, p); einsum(",i->i", s, v)
einsum("i...->...", x); einsum("ij, jk, kl -> li", p, q, m); einsum("ij,j,ij->i", p, v, y)
einsum("ij,kl->ik", p, m)
x[0]; x[-1, 2]; x[1, 2, 3]; x[:, 1:-1:2, None]; x[..., ::-1]; x[None, ..., None, 0]; x[:, -1:]
x[:, 5:]; x[:, :100]; x[::-2, 2:0:-1]; x[x.shape[0] - 1]; s[None]; s[...]; x[:, :, -v.shape[0]:]
x[j]; x[:, k]; x[..., k, :]; x[j, :, 1]; x[1, :, k]; x[:, 0, j]; x[j, j]; x[j, :, k]; x[:, k, j]
x[None, j, None]; x[0, None, j]; x[[1, 0], 1:]; x[arange(x.shape[0]), j]
x / x.shape[1]; x * x.ndim; i + x.size; d / sqrt(x.shape[1]); d * x.shape[1] ** -1
x[(0, 1)]; x[(0, 1), 1]; x[()]; x[:, newaxis]; sum(x, axis=()); reshape(sum(x), ())
sort(x, axis=None); argsort(p, None); take_along_axis(x, j, None); split(x, [1, -1], axis=2)
broadcast_to(s, 3); reshape(x, [-1, prod(x.shape[1:])]); sum(x.shape); x[:, range(1, -1, -1)]
square(x); isinf(t); isfinite(t); tril(x); triu(b, 1); tril(i, -1); zeros_like(b); ones_like(h)
zeros([2, 3], i32); ones(x.shape, f64); d + ones(d.shape); ndim(x)
x[:, 1:] - x[:, :-1]; x - x[:, :1]; x * x[:, -1:]; x[..., ::2] + x[..., 1::2]
"""

OTHER_TEXT = {
    "rsqrt(p)": "1 / sqrt(p)",
    "x / sqrt(x.shape[1])": "x / f32(sqrt(3))",
    "h * (1 / x.shape[1])": "h * (1 / 3)",
    "x - [1, 2.5, 3, 4]": "x - array([1, 2.5, 3, 4], f32)",
    "d * [[0.1], [0.2], [0.3]]": "d * array([[0.1], [0.2], [0.3]])",
    "where(b, 1.0, 0)": "b.astype(f32)",
    "d + where(b, 0.1, -inf)": "d + where(b, 0.1, -inf)",
    "h + where(b, 0, -inf)": "where(b, h, -inf)",
    "i * where(b, 1, -1)": "where(b, i, -i)",
    "concat([i, full([1, i.shape[1]], 0)])": "pad(i, [[0, 1], [0, 0]])",
    "cast(2.9, i32) + cast([1, 2], i32)": "array([3, 4], i32)",
    "x.shape[0] * 2, 0.5, x.shape[1] > 2": "np.int64(4), f32(0.5), np.True_",
    "u / 255, i / i[2], 0.5 / i[2]": "f32(u / 255), f32(i / i[2]), f32(0.5 / i[2])",
    "mean(b), var(i, axis=0), std(u)": "f32(mean(b)), f32(var(i, axis=0)), f32(std(u))",
    "pad(v, [1, 2], value=s)": "pad(v, [1, 2], constant_values=s)",
    "flatten(x, 1)": "x.reshape(2, 12)",
    "pad(p, [[1, 0], [0, 2]], value=-inf)": "pad(p, [[1, 0], [0, 2]], constant_values=-inf)",
    "sort(x, descending=true)": "-sort(-x)",
    "top_k(x, 2)": "-sort(-x)[..., :2], argsort(-x)[..., :2]",
    "top_k(p, 1, axis=0, largest=false)": "min(p, 0)[None], argmin(p, 0)[None]",
    "scatter(v, j, [8, 9], axis=0)": "array([9, 8, *v[2:]], f32)",
    "scatter(i, k, 0, axis=1)": "i * array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 1, 1]], i32)",
    'scatter(full([3], 0), [2, 0, 2], v, reduce="sum")': "array([v[1], 0, v[0] + v[2]], f32)",
}

CASES = {text.strip(): text.strip() for text in re.split("[;\n]", SAME_TEXT) if text} | OTHER_TEXT
NEED_FIXED_SHAPES = {"x - [1, 2.5, 3, 4]", "d * [[0.1], [0.2], [0.3]]"}


@pytest.mark.parametrize("expression", CASES)
def test_expression_matches_numpy(expression):
    used = {name: INPUTS[name] for name in re.findall(r"\w+", expression) if name in INPUTS}
    with np.errstate(all="ignore"):
        expected = eval(CASES[expression], NUMPY | INPUTS)
    tolerance = 1e-14 if used.keys() & {"d"} else 1e-5
    assert_same(value_of(expression, **used), expected, tolerance)
    if expression not in NEED_FIXED_SHAPES:
        assert_same(value_of(expression, named=True, **used), expected, tolerance)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("cast(reshape(x[:, ...], [n, -1]), f32)", []),
        ("transpose(broadcast_to(pad(concat([x]), 0), x.shape), [0, 1]) ** 1", []),
        ("x @ x.T", ["transpose", "einsum"]),
        ("x ** 2", ["mul"]),
        ("x + x[:, :1]", ["slice", "add"]),
        ("x * (2 * sqrt(4))", ["full", "mul"]),
        ("sum(x, axis=1)", ["reduce", "reshape"]),
        ("x[0] + x[0]", ["require", "slice", "reshape", "slice", "reshape", "add"]),
    ],
)
def test_emits_no_more_than_it_needs(expression, expected):
    assert operations(f"graph g(x: f32[n, 4]) {{ return {expression} }}") == expected
