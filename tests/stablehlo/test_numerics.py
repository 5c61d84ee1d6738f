"""What StableHLO leaves to a device, or XLA would rewrite, against fusec's definitions."""

import re

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.lowering.stablehlo import rounding
from fusec.lowering.stablehlo.writer import bitcast, bits, convert
from fusec.runtime.gpu.stablehlo import COMPILE_OPTIONS
from tests.e2e.gpus import EXHAUSTIVE
from tests.llvm.harness import APPROXIMATE
from tests.llvm.samples import assert_same, operands
from tests.llvm.test_casts import sources
from tests.llvm.test_maths import inputs_for, precise, ulp_errors
from tests.source.test_shader_maths import hard_pairs
from tests.stablehlo.programs import compiled

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.slow]

F16, BF16, F32, F64 = DType.F16, DType.BF16, DType.F32, DType.F64
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%"}
OPERATORS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
OPERATORS |= {"pow": "**", "and": "&", "or": "|", "xor": "^"}


def spelling(name):
    if name in OPERATORS:
        return f"a {OPERATORS[name]} b"
    call = f"{name}({', '.join('aba'[: SCALAR_OPS[name].arity])})"
    return {"neg": "-a", "not": "~a"}.get(name, call)


def evaluate(formulas, *inputs):
    types = (f"{DType.of(each.dtype)}{list(each.shape)}" for each in inputs)
    parameters = ", ".join(f"{name}: {each}" for name, each in zip("ab", types, strict=False))
    executable = compiled(f"graph g({parameters}) {{ return {', '.join(formulas)} }}")
    return [*executable.run(dict(zip("ab", inputs, strict=False))).values()]


@np.errstate(all="ignore")
def not_denormal(*arrays):
    """In the type that each is computed in. XLA's CPU client takes such numbers as 0."""
    kept = np.ones(arrays[0].shape, bool)
    for array in arrays:
        if (dtype := DType.of(array.dtype)).is_float:
            size = abs(array.astype(np.float64))
            kept &= ~((size > 0) & (size < np.finfo(dtype.arithmetic.numpy).smallest_normal))
    return kept


def types(*usual):
    return pytest.mark.parametrize("dtype", DType if EXHAUSTIVE else usual)


@types(F32, DType.I8, DType.U16, DType.BOOL)
@np.errstate(all="ignore")
def test_exact_rows(dtype):
    skipped = {x for x, op in SCALAR_OPS.items() if op.internal or (op.ulps and dtype.is_float)}
    skipped.add("where")
    rows = [name for name, op in SCALAR_OPS.items() if dtype in op.accepts and name not in skipped]
    inputs = operands([dtype, dtype])
    for name, actual in zip(rows, evaluate(map(spelling, rows), *inputs), strict=True):
        read = (inputs * 2)[: SCALAR_OPS[name].arity]
        expected = scalar.apply(name, *read)
        steps = [np.fmod(*read)] if dtype.is_float and name in ("mod", "floordiv") else []
        kept = not_denormal(*read, *steps, expected)
        if name in ("maximum", "minimum"):  # Either zero will do.
            np.testing.assert_array_equal(
                *(x[kept].astype(float) for x in (actual, expected)), name
            )
        else:
            assert_same(actual[kept], expected[kept], name)


@types(F64, BF16, DType.I64)
def test_casts(dtype):
    values = sources(dtype)
    results = evaluate((f"cast(a, {target})" for target in DType), values)
    for target, actual in zip(DType, results, strict=True):
        expected = scalar.cast(values, target)
        kept = not_denormal(values, scalar.cast(values, target.arithmetic))
        assert_same(actual[kept], expected[kept], f"to {target}")


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("name", APPROXIMATE if EXHAUSTIVE else APPROXIMATE[:6])
@np.errstate(all="ignore")
def test_functions_are_within_4_ulp(name, dtype):
    inputs = inputs_for(name, dtype)
    if name in ("sin", "cos") and dtype is F64:  # Further out is the limit that the docs give.
        inputs = [inputs[0][~(np.isfinite(inputs[0]) & (abs(inputs[0]) > 1e200))]]
    (actual,), exact = evaluate([spelling(name)], *inputs), precise(name, inputs)
    rounded = exact.astype(dtype.numpy)
    kept = not_denormal(*inputs) & (name == "exp" or not_denormal(rounded))

    np.testing.assert_array_equal(np.isnan(actual[kept]), np.isnan(exact[kept]))
    errors = np.nan_to_num(ulp_errors(actual, exact)) * kept
    worst = errors.argmax()
    assert errors[worst] <= 4, f"{errors[worst]:.2f} ULP at {[each[worst] for each in inputs]}"
    special = np.isin(np.abs(inputs), [0, np.inf]).any(axis=0) | np.isinf(exact) | (exact == 0)
    assert_same(actual[special & kept], rounded[special & kept])


@pytest.mark.parametrize("error", [0, -4, 4])
@np.errstate(all="ignore")
def test_quotients_and_roots_are_exact_however_a_device_estimates_them(error, monkeypatch):
    def careless(x, dtype):
        return convert(bitcast(bits(x) + error, F32) if is_estimate(x) else x, dtype)

    def is_estimate(x):
        return x.dtype is F32 and "round_nearest_even" not in x.writer.lines[-1]

    monkeypatch.setattr(rounding, "convert", careless)
    a, b = hard_pairs(F32)
    quotient, root = evaluate(["a / b", "sqrt(a)"], a, b)
    kept = not_denormal(a, b)
    assert_same(quotient[kept], (a / b)[kept])
    assert_same(root[kept], np.sqrt(a)[kept])


@pytest.mark.parametrize("n", [1, 9])
@np.errstate(all="ignore")
def test_a_divisor_is_never_inverted(n):
    """Its reciprocal would be rounded, or here be denormal."""
    a, b = np.full((n, 1), 5 * 2.0**1020), np.array(3 * 2.0**1022)
    formulas = ["a / b", f"broadcast_to(a, [{n}, 3]) / b", f"broadcast_to(a[0], [{n}, 1]) / b"]
    for actual in evaluate(formulas, a, b):
        assert_same(actual, np.full_like(actual, 5 / 12))


def test_nan_survives_reductions_that_are_large_enough_for_a_library(monkeypatch):
    """Even for a host that leaves that library on."""
    monkeypatch.delitem(COMPILE_OPTIONS, "xla_cpu_experimental_ynn_fusion_type")
    a = np.random.default_rng(0).standard_normal((1, 4, 128, 512), np.float32)
    a[0, np.arange(4), [0, 5, 77, 127], [0, 511, 33, 200]] = np.nan
    formulas = ["max(a, axis=3)", "min(a, axis=2)", "max(a)", "max_pool(a, 2)", "relu(a)"]
    pooled = a.reshape(1, 4, 64, 2, 256, 2).max(axis=(3, 5))
    expected = [a.max(axis=3), a.min(axis=2), a.max(), pooled, np.maximum(a, 0)]
    for actual, want in zip(evaluate(formulas, a), expected, strict=True):
        np.testing.assert_array_equal(actual, want)


PRODUCTS = """graph g(a: f32[128, 128], b: f32[128, 128]) {
  return a @ b, conv(reshape(a, [1, 128, 8, 16]), reshape(b, [128, 128, 1, 1]))
}"""


def test_f32_products_keep_every_bit():
    a = np.random.default_rng(0).standard_normal((128, 128), np.float32)
    product, convolved = compiled(PRODUCTS)(a, np.eye(128, dtype=np.float32))
    assert_same(product, a)
    assert_same(convolved.reshape(a.shape), a)


@pytest.mark.parametrize(
    ("precision", "operand", "asked"),
    [(None, "f32", "HIGHEST"), ("tf32", "f32", "HIGH"), ("bf16", "bf16", "HIGH")],
)
def test_only_the_option_lowers_a_product(precision, operand, asked):
    """A CPU multiplies in f32 whatever is asked, so this reads the text."""
    text = compiled(PRODUCTS, precision=precision).kernels[0].code
    products = re.findall(r"stablehlo.(?:dot_general|convolution).*", text)
    assert len(products) == 2
    for line in products:
        assert re.findall(r"HIGH\w*|DEFAULT", line) == [asked, asked]
        assert re.findall(r"x(b?f\d+)>", line) == [operand, operand, "f32"]
