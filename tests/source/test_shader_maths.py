"""Floats in shaders, from a model to its result: on their own drivers and on a careless OpenCL."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

import fusec
from fusec import pipeline
from fusec.dialects import scalar
from fusec.dtypes import DType
from tests.e2e.case import EXACT
from tests.e2e.dawn import complaints_about
from tests.e2e.shaders import device_of
from tests.llvm.harness import APPROXIMATE
from tests.llvm.samples import assert_same, operands, random_bits
from tests.llvm.test_casts import sources
from tests.llvm.test_maths import inputs_for
from tests.source.careless import careless_opencl
from tests.source.test_maths import assert_accurate, require_reference

pytestmark = pytest.mark.slow

F32, F64 = DType.F32, DType.F64
COUNT = 20_000
SYMBOLS = {"div": "/", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
ON_BITS = {
    "neg": "-x",
    **{name: f"x {symbol} y" for name, symbol in SYMBOLS.items()},
    **{name: f"{name}(x)" for name in ("sqrt", "abs", "sign", "isnan")},
    **{name: f"{name}(x, y)" for name in ("maximum", "minimum")},
}


@pytest.fixture(
    params=[("opencl", F32), ("opencl", F64), ("vulkan", F32), ("vulkan", F64), ("webgpu", F32)],
    ids="-".join,
)
def shader(request):
    target, dtype = request.param
    if not device_of(target).limits.has_f64 and dtype is F64:
        pytest.skip("the device has no f64")
    with careless_opencl() if target == "opencl" else nullcontext():
        yield request.param


def model(formulas, **dtypes):
    parameters = ", ".join(f"{name}: {dtype}[n]" for name, dtype in dtypes.items())
    return fusec.parse(f"graph g({parameters}) {{ return {', '.join(formulas)} }}")


def run(target, formulas, **inputs):
    dtypes = {name: DType.of(each.dtype) for name, each in inputs.items()}
    return fusec.compile(model(formulas, **dtypes), target).run(inputs).values()


@np.errstate(all="ignore")
def hard_pairs(dtype):
    """Edge values and random bits, then those whose quotient or root is all but a tie."""
    rng, info, real = np.random.default_rng(0), np.finfo(dtype.numpy), dtype.numpy.type
    b = rng.uniform(1, 2, COUNT).astype(real)
    tie = rng.uniform(1, 2, COUNT).astype(real) + np.longdouble(info.eps) / 2
    subnormal_tie = (rng.integers(0, 300, COUNT) + np.longdouble(0.5)) * info.smallest_subnormal
    near_one = 1 + rng.integers(-8, 8, (2, 1000)) * (info.eps / 2)
    pairs = [
        operands([dtype, dtype], COUNT),
        (random_bits(dtype, COUNT, rng), b),
        (tie * b, b),
        (tie * tie, b),
        (subnormal_tie * b * 2.0**40, b * 2.0**40),
        (rng.integers(0, 1000, COUNT) * info.smallest_subnormal, rng.integers(1, 9, COUNT)),
        near_one,
        near_one * [[info.max / 2], [0.5]],
    ]
    return [
        np.concatenate([each.astype(real) for each in side]) for side in zip(*pairs, strict=True)
    ]


def test_rows_on_bits_are_exact_with_subnormal_numbers_too(shader):
    target, dtype = shader
    x, y = hard_pairs(dtype)
    for name, actual in zip(ON_BITS, run(target, ON_BITS.values(), x=x, y=y), strict=True):
        expected = scalar.apply(name, *(x, y)[: scalar.SCALAR_OPS[name].arity])
        if name in ("maximum", "minimum"):  # Either zero will do.
            np.testing.assert_array_equal(actual, expected, name)
        else:
            assert_same(actual, expected, name)


@np.errstate(all="ignore")
def test_remainders_are_exact(shader):
    target, dtype = shader
    x, y = hard_pairs(dtype)
    rest, whole = run(target, ["x % y", "x // y"], x=x, y=y)
    # Only the remainder of numbers with one sign takes no addition, which may flush.
    alike = np.signbit(x) == np.signbit(y)
    assert_same(rest[alike], np.mod(x, y)[alike])
    info = np.finfo(dtype.numpy)
    large = ~((x != 0) & (np.minimum(abs(x), abs(y)) < info.smallest_normal / info.eps))
    assert_same(rest[large], np.mod(x, y)[large])
    assert_same(whole[large], np.floor_divide(x, y)[large])


def test_rounding_is_exact_at_every_magnitude(shader):
    target, dtype = shader
    near = 2.0 ** np.arange(56)[:, None] + [-1.5, -1, -0.75, -0.5, 0, 0.25, 0.5, 0.7, 1, 1.5]
    x = np.concatenate([near, -near]).ravel().astype(dtype.numpy)
    results = run(target, ["round(x)", "floor(x)", "ceil(x)"], x=x)
    for function, actual in zip((np.rint, np.floor, np.ceil), results, strict=True):
        assert_same(actual, function(x), function.__name__)


TEMPTING = [
    *(f"x {symbol} x" for symbol in ("-", "/", "!=", ">=")),
    *(f"x {symbol} 0" for symbol in "+*/"),
    *(f"x {symbol} -inf" for symbol in ("+", "*", "==", ">")),
    *("x / -4", "x / 3", "0 - x", "x + -x", "x + y - y", "x * y - x * y", "x * y + x"),
    *("~(x < y)", "where(x < y, x, y)", "where(x < y, -0.0, nan)", "relu(x)", "clip(x, 0, 1)"),
    # A product with a value that the compiler can tell may be zero.
    *("where(x < 1, 0, x) * y", "cast(x < 1, x.dtype) * y", "sign(x) * y", "x / inf * y"),
    "cast(where(x < 1, 0, cast(x, bf16)), x.dtype) * y",
    "sign(exp(where(x < y, x, -inf) - maximum(x, y)))",
    *("floor(x)", "ceil(x)", "round(x)", "cast(x, i32)", "cast(x, u8)"),
]
"""What fast maths would fold, fuse, or turn into another instruction."""


def test_nothing_is_folded_as_if_it_were_finite(shader):
    target, dtype = shader
    sizes = np.array([0, 0.1, 0.5, 1, 2.5, 3.7, 1e20, np.inf, np.nan], dtype.numpy)
    x, y = (each.ravel() for each in np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2))
    results = run(target, TEMPTING, x=x, y=y), run("scalar", TEMPTING, x=x, y=y)
    for formula, actual, expected in zip(TEMPTING, *results, strict=True):
        if formula.startswith(("relu", "clip")):  # Either zero will do.
            np.testing.assert_array_equal(actual, expected, formula)
        else:
            assert_same(actual, expected, formula)


def test_masks_and_nan_pass_through_reductions_and_products(shader):
    """Rows are plain, partly masked, wholly masked, or hold one NaN or infinity."""
    target, dtype = shader
    x = np.zeros((6, 256), dtype.numpy)
    x[1, 128:], x[2], x[3, 77], x[4, 200], x[5, 3] = -np.inf, -np.inf, np.nan, np.inf, -np.nan
    body = "softmax(x), max(x, 1), min(x, 1), sum(x, 1), softmax(x) @ x.T"
    source = fusec.parse(f"graph g(x: {dtype}[6, 256]) {{ return {body} }}")
    actual, expected = (fusec.compile(source, each).run({"x": x}) for each in (target, "scalar"))
    for name in expected:
        EXACT.check(name, actual[name], expected[name])


def test_casts_between_floats_keep_subnormal_numbers(shader):
    target, dtype = shader
    halves = [DType.F16, DType.BF16]
    for source in (*halves, dtype):
        values, others = sources(source), sorted({*halves, F32, dtype, DType.BOOL} - {source})
        results = run(target, [f"cast(x, {other})" for other in others], x=values)
        for other, actual in zip(others, results, strict=True):
            assert_same(actual, scalar.cast(values, other), f"{source} to {other}")


@np.errstate(all="ignore")
def test_transcendentals_are_accurate(shader):
    target, dtype = shader
    require_reference(dtype)
    (x,), (base, exponent) = inputs_for("exp", dtype), inputs_for("pow", dtype)
    unary = [name for name in APPROXIMATE if name != "pow"]
    for name, actual in zip(unary, run(target, [f"{f}(x)" for f in unary], x=x), strict=True):
        assert_accurate(name, [x], actual)
    assert_accurate("pow", [base, exponent], *run(target, ["x ** y"], x=base, y=exponent))


def text_of_everything(target):
    formulas = [*ON_BITS.values(), *TEMPTING, "x % y", "x // y", "x ** y", "cast(x, f16)"]
    formulas += [f"{name}(x)" for name in APPROXIMATE if name != "pow"]
    options = pipeline.Options(target, "portable")
    return pipeline.compile_plan(model(formulas, x=F32, y=F32), options).code.text


@pytest.mark.parametrize("target", ["vulkan", "webgpu"])
def test_f32_needs_no_wide_type_and_no_inexact_function(target):
    inexact = r"\b(exp2?|log2?|pow|sin|cos|tanh|mod|isnan)\("
    assert not re.search(f"double|int64|{inexact}", text_of_everything(target))


def test_dawn_accepts_every_function():
    assert not complaints_about(text_of_everything("webgpu"))
