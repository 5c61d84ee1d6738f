"""64-bit integers as pairs of words, against the definitions of their operations and casts."""

import re
from dataclasses import replace

import numpy as np
import pytest

from fusec.dialects import scalar
from fusec.dialects.scalar import SCALAR_OPS
from fusec.dtypes import DType
from fusec.lowering.gpu.legalise.pairs import paired
from fusec.runtime.executable import Executable
from tests.e2e.case import Case, whole
from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE, TARGETS, plan_for
from tests.e2e.isolated import isolated_runner
from tests.llvm.samples import assert_same, edges, operands, random_bits
from tests.llvm.test_casts import sources
from tests.source.harness import INDEX, Program, elementwise
from tests.source.test_operations import assert_row, constant_operands, exact_rows, row

LONG = DType.I64, DType.U64
NO_I64 = replace(TARGETS["sm_90"], has_i64=False)


def assert_no_long(text):
    """OpenCL C still has it for the preamble's wide indices, and for offsets into the arena."""
    kernels = text[text.index("#endif") :]
    assert not re.search(r"\b(u?long|\d+U?L)\b", re.sub(r"//.*|.*_offset\b.*", "", kernels))


def results(dtypes, formulas, *inputs):
    k = elementwise(dtypes, formulas)
    function = paired(k.finish())
    k.finish = lambda: function
    program = Program("opencl", [k])
    assert_no_long(program.printed.text)
    return iter(program.map(*inputs))


def of_every_length(dtype, count=2000, seed=0):
    rng = np.random.default_rng(seed)
    return random_bits(dtype, count, rng) >> rng.integers(0, 64, count).astype(dtype.numpy)


def near_words(dtype):
    numbers = [sign * 2**bits + n for bits in (16, 31, 32) for n in (-1, 0, 1) for sign in (1, -1)]
    return np.concatenate([edges(dtype), np.int64(numbers).astype(dtype.numpy)])


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("dtype", LONG)
def test_rows(dtype):
    rows = exact_rows(dtype)
    pairs = [*constant_operands(dtype), ("floordiv", 2**40), ("mod", 2**33), ("pow", 3), ("lt", 0)]
    formulas = [
        *map(row, rows),
        lambda k, condition, a, b: k.apply("where", condition, a, b),
        *(lambda k, _, a, b, x=x: k.apply(x[0], a, k.constant(x[1], dtype)) for x in pairs),
    ]
    a, b = (
        np.concatenate([grid.ravel(), of_every_length(dtype, seed=seed)])
        for seed, grid in enumerate(np.meshgrid(near_words(dtype), near_words(dtype)))
    )
    condition = np.arange(len(a)) % 3 == 0
    outputs = results([DType.BOOL, dtype, dtype], formulas, condition, a, b)
    for name in rows:
        assert_row(name, next(outputs), a, b)
    assert_same(next(outputs), np.where(condition, a, b))
    for name, number in pairs:
        assert_row(name, next(outputs), a, np.array(number, dtype.numpy))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", LONG)
def test_rows_of_extended_integers(dtype):
    """These are compared and chosen by their low words alone."""

    def on_extended(name):
        def formula(k, *inputs):
            value = row(name)(k, None, *(k.cast(each, dtype) for each in inputs))
            return value if SCALAR_OPS[name].predicate else k.cast(value, DType.F64)

        return formula

    rows = ["add", "mul", "abs", "sign", "floordiv", "mod", "maximum", "eq", "lt"]
    inputs = operands([DType.I32] * 2)
    outputs = results([DType.I32] * 2, map(on_extended, rows), *inputs)
    for name, actual in zip(rows, outputs, strict=True):
        extended = [each.astype(dtype.numpy) for each in inputs[: SCALAR_OPS[name].arity]]
        assert_same(actual, scalar.apply(name, *extended).astype(actual.dtype), name)


@pytest.mark.slow
@pytest.mark.parametrize("source", LONG)
def test_casts_from_pairs(source):
    ties = [
        (1 << top) + (odd << top - bits) + nudge
        for bits in (8, 11, 24, 53)
        for top in range(bits, 63)
        for odd in (1, 3)
        for nudge in (-1, 0, 1)
    ]
    hard = np.int64([*ties, *(-each for each in ties)]).astype(source.numpy)
    values = np.concatenate([sources(source), near_words(source), of_every_length(source), hard])
    formulas = [lambda k, x, target=target: k.cast(x, target) for target in DType]
    for target, actual in zip(DType, results([source], formulas, values), strict=True):
        assert_same(actual, scalar.cast(values, target), f"to {target}")


@pytest.mark.slow
def test_casts_to_pairs():
    def samples(source):
        large = [of_every_length(each).astype(source.numpy) for each in LONG if not source.is_half]
        return np.resize(np.concatenate([sources(source), *large]), 1 << 18)

    casts = [(n, target) for n in range(len(DType)) for target in LONG]
    formulas = [lambda k, *x, n=n, target=target: k.cast(x[n], target) for n, target in casts]
    inputs = [*map(samples, DType)]
    for (n, target), actual in zip(casts, results(list(DType), formulas, *inputs), strict=True):
        assert_same(actual, scalar.cast(inputs[n], target), f"{inputs[n].dtype} to {target}")


def test_casts_of_an_index():
    def through_index(source, target):
        return lambda k, x: k.cast(k.cast(k.cast(x, source), INDEX), target)

    casts = [(source, target) for source in (DType.F32, DType.I64) for target in DType]
    values = np.array([0, -1.5, 2.9, 257, -70000, 2.0**30, np.nan], np.float32)
    outputs = results([DType.F32], [through_index(*each) for each in casts], values)
    for (_, target), actual in zip(casts, outputs, strict=True):
        assert_same(actual, scalar.cast(scalar.cast(values, DType.I64), target), f"to {target}")


def test_loops_and_branches_carry_pairs():
    def collatz(k, x):
        one, two, three = (k.constant(n, DType.I64) for n in (1, 2, 3))

        def step(_, x, total):
            *_, following = k.branch(
                k.apply("eq", k.apply("mod", x, two), one),
                lambda: [total, k.apply("add", k.apply("mul", x, three), one)],
                lambda: [x, k.apply("floordiv", x, two)],
            )
            return following, k.apply("add", total, x)

        return k.loop(5, step, x, one)[0]

    expected = values = of_every_length(DType.I64)
    for _ in range(5):
        expected = np.where(expected % 2, 3 * expected + 1, expected // 2)
    assert_same(next(results([DType.I64], [collatz], values)), expected)


MODELS = [
    Case("wide_accesses", "graph g(a: i64[9, 64], b: i64[64]) { return (a * b + 1).T, a - b }"),
    Case("reductions", "graph g(a: u64[3, 700]) { return sum(a, axis=1), max(a, axis=0) }"),
    Case("product", "graph g(a: i64[40, 70], b: i64[70, 36]) { return a @ b }"),
    Case("scan", "graph g(a: i64[2, n]) { return cumsum(a, axis=1) }", runs=[{"n": 300}]),
    Case("sorted", "graph g(a: i64[2, n]) { return top_k(a, 3) }", runs=[{"n": 90}]),
    Case(
        "looked_up",
        "graph g(t: f32[9, 50], i: i64[7]) { return argmax(take(t, i, axis=0), axis=1) }",
        inputs={"i": whole(-9, 8)},
    ),
    Case(
        "only_the_high_word_is_wrong",
        "graph g(t: f32[9], i: i64[7]) { return take(t, i, axis=0) }",
        inputs={"i": whole(2**32, 2**32 + 8)},
        error="out of range",
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("case", MODELS + CASES * EXHAUSTIVE, ids=lambda case: case.name)
def test_models(case):
    plan = plan_for(case, NO_I64)
    assert_no_long(plan.code.text)
    case.check(isolated_runner(plan), Executable(plan).run)
