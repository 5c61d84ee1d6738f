"""Operators at the edges that ONNX's node cases leave out."""

import numpy as np
import pytest

from fusec import FusecError
from tests.onnx.text_models import Compiled, model


def softplus(x):
    return np.logaddexp(0, x)


FORMULAS = {
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
}


@pytest.mark.slow
@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_formulas_are_within_4_ulp(type, dtype):
    """`longdouble` is the judge. Where exp is subnormal, its few digits limit what follows."""
    limits = np.finfo(dtype)
    near_one = np.geomspace(limits.eps, 1, 200)
    ranges = [
        [0, np.inf, np.nan, limits.max, limits.smallest_subnormal],
        np.linspace(0, 20, 4001),
        np.geomspace(float(limits.tiny), limits.max / 2, 1000),
        np.log(float(limits.max)) + np.linspace(-12, 1, 1000),
        1 - near_one,
        1 + near_one,
    ]
    x = np.outer([1, -1], np.concatenate(ranges)).ravel().astype(dtype)
    outputs = ", ".join(f"{type}[n] y{name}" for name in FORMULAS)
    nodes = " ".join(f"y{name} = {name}(x)" for name in FORMULAS)
    results = Compiled(model(f"g ({type}[n] x) => ({outputs}) {{ {nodes} }}"))(x)
    for (name, function), y in zip(FORMULAS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.longdouble))
            rounded = exact.astype(dtype)
            error = np.abs(y - exact)
            close = error <= 4 * np.abs(rounded - np.nextafter(rounded, 0))
        same = (y == rounded) & (np.signbit(y) == np.signbit(rounded))
        right = same | (close & np.isfinite(rounded) & (x != 0)) | (np.isnan(y) & np.isnan(exact))
        if name in ("Softplus", "Mish"):
            right |= (x < np.log(limits.tiny)) & (error < limits.tiny)
        assert right.all(), f"{name} at {x[~right]}"


def test_batch_norm_keeps_digits_beside_a_large_mean():
    text = "g (float[4,2] x) => (float[4,2] y) { y = BatchNormalization(x, p, p, mean, p) }"
    offsets, p = np.arange(-4, 4).reshape(4, 2) / 8, np.array([0.3, 1.7], np.float32)
    graph = Compiled(model(text, p=p, mean=[1e5, 1e5]))
    graph.check([1e5 + offsets], [offsets * np.sqrt(p) + p])


def test_a_mean_of_integers_does_not_overflow():
    text = "g (int32[2,3] x) => (int32[2,1] y) { y = ReduceMean(x, last) }"
    most = 2**31 - 1
    Compiled(model(text, last=[1])).check([[[most] * 3, [-7, -8, -2]]], [[[most], [-5]]])


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("type", ["int8", "int64"])
def test_division_at_the_ends_of_a_type(type):
    low, high = np.iinfo(type).min, np.iinfo(type).max
    values = [low, low + 1, -7, -2, 1, 3, high - 1, high]
    pairs = [(a, b) for a in [0, *values] for b in values]
    text = f"""g ({type}[n] a, {type}[n] b) => ({type}[n] q, {type}[n] r, {type}[n] f) {{
        q = Div(a, b)
        r = Mod(a, b)
        f = Mod<fmod = 1>(a, b)
    }}"""
    quotients = [abs(a) // abs(b) * (1 if a * b > 0 else -1) for a, b in pairs]
    rests = [a - q * b for (a, b), q in zip(pairs, quotients, strict=True)]
    expected = [quotients, [a % b for a, b in pairs], rests]
    Compiled(model(text)).check(zip(*pairs, strict=True), expected)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
def test_an_empty_axis(operator):
    graph = Compiled(model(f"g (float[3,n] x) => (float[3,n] y) {{ y = {operator}(x) }}"))
    graph.check([np.zeros((3, 0))], [np.zeros((3, 0))])


def test_argmax_of_no_lines():
    graph = Compiled(model("g (float[a,b] x) => (int64[1,b] y) { y = ArgMax(x) }"))
    graph.check([np.zeros((0, 0))], [np.zeros((1, 0))])
    with pytest.raises(FusecError, match="is empty"):
        graph(np.zeros((0, 2)))
