"""The transcendental functions stay within 4 ULP, and get the special cases exactly."""

from itertools import product

import numpy as np
import pytest

from fusec.dtypes import DType
from fusec.lowering.source import syntax_for
from tests.llvm.harness import APPROXIMATE
from tests.llvm.samples import assert_same
from tests.llvm.test_maths import inputs_for, precise, ulp_errors
from tests.runtime.nvidia import is_emulated
from tests.source.harness import Program, check_with_nvrtc, device_for, elementwise, printed

pytestmark = pytest.mark.slow

UNARY = [name for name in APPROXIMATE if name != "pow"]


def every_function(dtype):
    formulas = [lambda k, x, *_, name=name: k.apply(name, x) for name in UNARY]
    formulas.append(lambda k, _, base, exponent: k.apply("pow", base, exponent))
    return elementwise([dtype] * 3, formulas)


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
def test_nvrtc_has_every_function(dtype):
    check_with_nvrtc(printed(every_function(dtype), platform="cuda").text)


@pytest.fixture(
    scope="module",
    params=[*product(("opencl", "cuda", "hip"), (DType.F32, DType.F64)), ("metal", DType.F32)],
    ids="-".join,
)
def results(request):
    """The inputs and the output of each function. Shaders have test_shader_maths.py."""
    platform, dtype = request.param
    if syntax_for(platform).has_maths and is_emulated(device_for(platform)):
        pytest.skip("the emulator has the host's maths functions, not the driver's")
    require_reference(dtype)
    with np.errstate(all="ignore"):
        (x,), (base, exponent) = inputs_for("exp", dtype), inputs_for("pow", dtype)
    base, exponent = np.resize(base, len(x)), np.resize(exponent, len(x))
    *outputs, power = Program(platform, [every_function(dtype)]).map(x, base, exponent)
    unary = {name: ([x], output) for name, output in zip(UNARY, outputs, strict=True)}
    return {**unary, "pow": ([base, exponent], power)}


def require_reference(dtype):
    if dtype is DType.F64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("long double is no more precise than f64 here")


@pytest.mark.parametrize("name", APPROXIMATE)
def test_accuracy(name, results):
    assert_accurate(name, *results[name])


@np.errstate(all="ignore")
def assert_accurate(name, inputs, actual):
    exact = precise(name, inputs)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(exact))
    errors = np.nan_to_num(ulp_errors(actual, exact))
    worst = errors.argmax()
    report = f"{name}.{actual.dtype}: {errors[worst]:.2f} ULP at {[x[worst] for x in inputs]}"
    assert errors[worst] <= 4, report

    special = np.isin(np.abs(inputs), [0, np.inf]).any(axis=0) | np.isinf(exact) | (exact == 0)
    assert_same(actual[special], exact[special].astype(actual.dtype))
    if name in ("tanh", "erf", "sin", "cos"):
        assert np.nanmax(np.abs(actual)) == 1
    if name in ("tanh", "erf"):
        far = np.abs(inputs[0]) > 20
        assert_same(actual[far], np.sign(inputs[0][far]))
    if name == "expm1":
        np.testing.assert_array_equal(actual[inputs[0] < -40], -1)
