"""The formulas for shader languages, on their own drivers and on a careless OpenCL."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from tests.llvm.harness import APPROXIMATE
from tests.llvm.samples import assert_same, operands, random_bits
from tests.llvm.test_casts import sources
from tests.source.careless import careless_opencl
from tests.source.harness import Program, elementwise, printed
from tests.source.test_maths import assert_accurate, evaluate, every_function

F32, F64 = DType.F32, DType.F64
COUNT = 20_000
ON_BITS = ["div", "sqrt", "neg", "abs", "sign", "isnan", "maximum", "minimum"]
ON_BITS += ["eq", "ne", "lt", "le", "gt", "ge"]


@pytest.fixture(
    scope="module",
    params=[("opencl", F32), ("opencl", F64), ("vulkan", F32), ("vulkan", F64), ("webgpu", F32)],
    ids="-".join,
)
def shader(request):
    with careless_opencl() if request.param[0] == "opencl" else nullcontext():
        yield request.param


def run(platform, formulas, *inputs):
    kernel = elementwise([DType.of(each.dtype) for each in inputs], formulas)
    return Program(platform, [kernel]).map(*inputs)


def row(name):
    return lambda k, *inputs: k.apply(name, *inputs[: SCALAR_OPS[name].arity])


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
    platform, dtype = shader
    inputs = hard_pairs(dtype)
    for name, actual in zip(ON_BITS, run(platform, map(row, ON_BITS), *inputs), strict=True):
        expected = scalar.apply(name, *inputs[: SCALAR_OPS[name].arity])
        if name in ("maximum", "minimum"):  # Either zero will do.
            np.testing.assert_array_equal(actual, expected, name)
        else:
            assert_same(actual, expected, name)


@np.errstate(all="ignore")
def test_remainders_are_exact(shader):
    platform, dtype = shader
    a, b = hard_pairs(dtype)
    rest, whole = run(platform, [row("mod"), row("floordiv")], a, b)
    # Only the remainder of numbers with one sign takes no addition, which may flush.
    alike = np.signbit(a) == np.signbit(b)
    assert_same(rest[alike], np.mod(a, b)[alike])
    info = np.finfo(dtype.numpy)
    large = ~((a != 0) & (np.minimum(abs(a), abs(b)) < info.smallest_normal / info.eps))
    assert_same(rest[large], np.mod(a, b)[large])
    assert_same(whole[large], np.floor_divide(a, b)[large])


def test_nothing_is_folded_as_if_it_were_finite(shader):
    platform, dtype = shader

    class NumPy:
        apply = staticmethod(scalar.apply)
        constant = staticmethod(lambda number, _: dtype.numpy.type(number))

    def with_constant(name, number):
        return lambda k, x, _: k.apply(name, x, k.constant(number, dtype))

    def masked_weight(k, x, y):
        score = k.apply("where", k.apply("lt", x, y), x, k.constant(-np.inf, dtype))
        weight = k.apply("exp", k.apply("sub", score, k.apply("maximum", score, y)))
        return k.apply("sign", weight)

    formulas = [
        *(lambda k, x, _, name=name: k.apply(name, x, x) for name in ("sub", "div", "ne", "ge")),
        *(with_constant(name, 0.0) for name in ("add", "mul", "div")),
        *(with_constant(name, -np.inf) for name in ("add", "mul", "eq", "gt")),
        *(with_constant("div", number) for number in (-4.0, 3.0)),
        lambda k, x, y: k.apply("sub", k.apply("add", x, y), y),
        lambda k, x, y: k.apply("sub", *[k.apply("rounded", k.apply("mul", x, y))] * 2),
        lambda k, x, y: k.apply("not", k.apply("lt", x, y)),
        lambda k, x, y: k.apply("where", k.apply("lt", x, y), x, y),
        masked_weight,
    ]
    sizes = np.array([0, 0.1, 1, 3.7, 1e20, np.inf, np.nan], dtype.numpy)
    x, y = (each.ravel() for each in np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2))
    for number, actual in enumerate(run(platform, formulas, x, y)):
        assert_same(actual, formulas[number](NumPy, x, y), f"formula {number}")


def test_casts_between_floats_keep_subnormal_numbers(shader):
    platform, dtype = shader
    halves = [DType.F16, DType.BF16]
    for source in (*halves, dtype):
        values, targets = sources(source), [*halves, F32, dtype, DType.BOOL]
        formulas = [lambda k, x, target=target: k.cast(x, target) for target in targets]
        for target, actual in zip(targets, run(platform, formulas, values), strict=True):
            assert_same(actual, scalar.cast(values, target), f"{source} to {target}")


@pytest.mark.parametrize("dtype", [F32, F64])
def test_transcendentals_are_accurate_on_a_careless_driver(dtype):
    with careless_opencl():
        results = evaluate("opencl", dtype)
    for name in APPROXIMATE:
        assert_accurate(name, *results[name])


def test_f32_needs_no_wide_type_and_no_inexact_function():
    rows = elementwise([F32, F32], map(row, [*ON_BITS, "mod", "floordiv"]), "map_1")
    text = printed(every_function(F32), rows, platform="vulkan").text
    assert not re.search(r"double|int64|\b(exp2?|log2?|pow|sin|cos|tanh|mod|isnan)\(", text)
