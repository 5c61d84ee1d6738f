"""The transcendental functions stay within 4 ULP, and get the special cases exactly."""

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dtypes import DType
from tests.llvm.harness import APPROXIMATE, Program, chips, operation, signature
from tests.llvm.samples import assert_same, operands, random_bits

pytestmark = pytest.mark.sampled(every=7)

COUNT = 8_000
WIDTHS = (1, 16)
F32, F64 = DType.F32, DType.F64


def long_erf(x):
    """NumPy has no erf, and the C library's is no more precise than ours. This sums its series."""
    x = np.clip(x, -7, 7)
    term, total = x, x
    for k in range(1, 160):
        term = term * (2 * x * x) / (2 * k + 1)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


def precise(name, inputs):
    function = long_erf if name == "erf" else scalar.SCALAR_OPS[name].numpy
    return function(*(each.astype(np.longdouble) for each in inputs))


def ulp_errors(actual, exact):
    """Infinity counts as the number after the largest."""
    info = np.finfo(actual.dtype)
    past = np.longdouble(2) ** info.maxexp
    actual, exact = (np.clip(each.astype(np.longdouble), -past, past) for each in (actual, exact))
    size = np.clip(np.abs(exact), info.smallest_normal, info.max)
    return np.abs(actual - exact) / np.ldexp(np.longdouble(1), np.frexp(size)[1] - 1 - info.nmant)


def unary_inputs(dtype, rng):
    info = np.finfo(dtype.numpy)
    around = np.exp(rng.uniform(-40, 1, COUNT)) * rng.choice([-1, 1], COUNT)
    quarter_turns = np.rint(np.exp(rng.uniform(0, 16, COUNT))) * (np.pi / 2)
    return [
        random_bits(dtype, COUNT, rng),
        rng.uniform(-1, 1, COUNT),
        rng.uniform(-7, 7, COUNT),
        rng.uniform(np.log(info.smallest_subnormal) - 2, np.log(info.max) + 2, COUNT),
        around,
        1 + around,
        around - 1,
        quarter_turns,
        # The f32 and f64 that are nearest to a multiple of pi/2, and two below the slow path.
        [16367173 * 2.0**72, 6381956970095103 * 2.0**797, 45.553093477052, 321307.9594422229],
    ]


def power_inputs(dtype, rng):
    """Exponents that spread the results over the whole range."""
    info = np.finfo(dtype.numpy)
    near_one = 1 + np.exp(rng.uniform(-36, 0, COUNT)) * rng.uniform(-1, 1, COUNT)
    x = np.concatenate([np.abs(random_bits(dtype, COUNT, rng)), rng.uniform(0, 3, COUNT), near_one])
    x = x.astype(dtype.numpy)
    y = rng.uniform(np.log(info.smallest_subnormal), np.log(info.max), len(x)) / np.log(x)
    return [[x, -x], [y, np.rint(y)]]


def inputs_for(name, dtype):
    rng = np.random.default_rng(0)
    parts = power_inputs(dtype, rng) if name == "pow" else [unary_inputs(dtype, rng)]
    return [
        np.concatenate([special, *(np.asarray(each, dtype.numpy) for each in more)])
        for special, more in zip(operands(signature(name, dtype)), parts, strict=True)
    ]


@pytest.fixture(
    scope="module", params=[(n, d) for n in APPROXIMATE for d in (F32, F64)], ids="-".join
)
def problem(request):
    name, dtype = request.param
    if dtype is F64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("long double is no more precise than f64 here")
    with np.errstate(all="ignore"):
        inputs = inputs_for(name, dtype)
        return name, dtype, inputs, precise(name, inputs)


@chips
@np.errstate(all="ignore")
def test_accuracy(problem, chip):
    name, dtype, inputs, exact = problem
    program = Program([operation(name, dtype, width) for width in WIDTHS], chip)
    one, many = (program.map(f"{name}.{dtype}.{width}", dtype, *inputs) for width in WIDTHS)
    assert_same(one, many, "the lane count matters")

    np.testing.assert_array_equal(np.isnan(many), np.isnan(exact))
    errors = np.nan_to_num(ulp_errors(many, exact))
    worst = errors.argmax()
    assert errors[worst] <= 4, f"{errors[worst]:.2f} ULP at {[each[worst] for each in inputs]}"

    special = np.isin(np.abs(inputs), [0, np.inf]).any(axis=0) | np.isinf(exact) | (exact == 0)
    assert_same(many[special], exact[special].astype(dtype.numpy))
    if name in ("tanh", "erf", "sin", "cos"):
        assert np.nanmax(np.abs(many)) == 1


@chips
@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize(
    ("name", "start", "limit"),
    [("exp", -746, 0), ("exp", 710, np.inf), ("expm1", -40, -1), ("expm1", 710, np.inf)]
    + [
        (name, sign * start, sign) for name, start in [("tanh", 20), ("erf", 7)] for sign in (1, -1)
    ],
)
def test_saturation(name, start, limit, dtype, chip):
    x = (start * np.geomspace(1, 1e30, 5000)).astype(dtype.numpy)
    actual = Program([operation(name, dtype, 4)], chip).map(f"{name}.{dtype}.4", dtype, x)
    assert_same(actual, np.full_like(x, limit))
