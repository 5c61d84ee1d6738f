"""Named dimensions: one graph serves every size, or says which sizes it cannot serve."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusec.compiler.reference import evaluate
from fusec.dialects import graph
from fusec.errors import FusecError
from tests.frontend.programs import assert_same, build, error_of, normal, operations, run
from tests.fuzzing import seeded

bounds = st.none() | st.integers(-6, 6)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, 3, -1, -2]))


@pytest.mark.slow
@seeded(150)
@given(st.lists(slices, min_size=1, max_size=2))
def test_slices_clamp_as_in_numpy(chain):
    subscripts = "".join(f"[{each.start}:{each.stop}:{each.step}]" for each in chain)
    model = build(f"graph g(x: i64[n]) {{ y = x{subscripts}; return y }}")
    for n in range(9):
        expected = x = np.arange(n)
        for each in chain:
            expected = expected[each]
        assert_same(evaluate(*model, {"x": x})["y"], expected)


@pytest.mark.parametrize(
    ("expression", "served", "refused", "problem"),
    [
        ("x[0]", 1, 0, "index 0 is out of range for axis 0 of f32[seq]"),
        ("x[-3]", 3, 2, "index -3 is out of range"),
        ("x[seq - 2:]", 2, 1, "seq - 2 counts from the start, but is negative"),
        ("max(x)", 1, 0, "axis 0 of f32[seq] is empty"),
        ("argmin(x)", 1, 0, "is empty"),
        ("top_k(x, 4)", 4, 3, "does not have 4 elements"),
        ("reshape(x, [-1, 3])", 6, 7, "3 does not divide seq"),
        ("reshape(x, [seq // 2, 2])", 0, 1, "cannot reshape"),
        ("reshape(x, [2, 2])", 4, 5, "seq elements are not 4"),
        ("split(x, 2)", 4, 3, "into 2 equal parts"),
        ("pad(x, [[0, 4 - seq]])", 4, 5, "the padding 4 - seq is negative"),
        ("max_pool(x[None, None], 3)", 3, 2, "a window of 3 does not fit"),
        ("x + arange(8, dtype=f32)[:seq]", 8, 9, "f32[seq] with f32[min(seq, 8)]"),
        ("x[:4] @ full([4], 1.0)", 4, 3, "inner extents min(seq, 4) and 4 differ"),
    ],
)
def test_a_call_checks_what_compilation_cannot(expression, served, refused, problem):
    model = build(f"graph g(x: f32[seq]) {{\n  return {expression}\n}}")
    evaluate(*model, {"x": normal(served)})
    with pytest.raises(FusecError, match=r"^\w+ at test\.fg:2:\d+: ") as caught:
        evaluate(*model, {"x": normal(refused)})
    assert problem in str(caught.value)


def test_a_clamped_table_serves_shorter_and_empty_inputs():
    text = 'graph g(x: f32[seq, 2]) { y = x + weight("table")[:seq]; return y }'
    table = normal(8, 2)
    for seq in (0, 1, 5, 8):
        x = normal(seq, 2)
        assert_same(run(text, {"table": table}, x=x)["y"], x + table[:seq])


def test_requirements_that_are_implied_are_left_out():
    text = "graph g(x: f32[n]) { return x[3], x[1], max(x), x[-2], x[:2] + [1, 2] }"
    assert operations(text).count("require") == 1


def test_dims_fix_names():
    text = "graph g(x: f32[batch, n]) { if n == 3 { x = x.T }; return x }"
    module, _ = build(text, dims={"n": np.int64(3)})
    assert str(graph.outputs_of(graph.model_of(module))["x"].type.data) == "f32[3, batch]"


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"bacth": 1}, "no dimension 'bacth'; did you mean 'batch'?"),
        ({"N": 1}, "no dimension 'N'; it has batch"),
    ],
)
def test_wrong_dims(dims, message):
    assert message in error_of("const N = 2\ngraph g(x: f32[batch, N]) { return x }", dims=dims)


def test_a_dimension_is_solved_from_a_sum():
    text = "graph g(all: f32[past + seq], new: f32[seq]) { return all[:past], all[past:] + new }"
    whole, new = normal(5), normal(2)
    assert_same(list(run(text, all=whole, new=new).values()), [whole[:3], whole[3:] + new])
    with pytest.raises(FusecError, match="the shape of 'all' makes past negative"):
        run(text, all=normal(1), new=new)


def test_a_dimension_is_solved_from_a_multiple():
    text = "graph g(x: f32[2 * n + 1]) { y = reshape(x[1:], [n, 2]); return y }"
    assert_same(run(text, x=normal(7))["y"], normal(7)[1:].reshape(3, 2))
    with pytest.raises(FusecError, match=r"'x' does not have the form \[n \* 2 \+ 1\]"):
        run(text, x=normal(6))


def test_arithmetic_in_a_signature():
    text = """const W = 8
    fn halves(x) { return reshape(x, [n, 2, W // 2]) }
    graph g(x: f32[n, W], y: f32[n + 1, W // 2]) { z = halves(x) + y[1:, None]; return z }"""
    x, y = normal(3, 8), normal(4, 4)
    assert_same(run(text, x=x, y=y)["z"], x.reshape(3, 2, 4) + y[1:, None])


def test_a_size_past_64_bits_is_refused_and_does_not_wrap():
    text = "graph g(x: f32[n]) { return x / n ** 8 }"
    assert_same(run(text, x=normal(200))["output0"] * 200.0**8, normal(200))
    with pytest.raises(FusecError, match="does not fit in 64 bits"):
        run(text, x=normal(300))
    either_sign = "graph g(x: f32[n]) { return x * (n ** 3 - 100) }"
    for n in (2, 7):
        assert_same(run(either_sign, x=normal(n))["output0"], normal(n) * (n**3 - 100))
    assert "64 bits" in error_of("graph g(x: f32[n]) { return var(x, ddof=2 ** 100) }")
