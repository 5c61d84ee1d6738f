"""What a pattern matches, and what it leaves alone."""

import numpy as np
import pytest

import fusec
from fusec import FusecError
from tests.custom.operations import SOFT_CAP, compiled, custom_kernels, normal, operation
from tests.e2e.case import Case, weight
from tests.onnx.text_models import model

RMS = "fn rms(x, scale) { return rms_norm(x, scale, eps=1e-6) }"
ADD_NORM = "fn f(x, y) { total = x + y\n return total, rms_norm(total) }"


def found(pattern, signature, body, example=None, **case):
    """The source operations of each match, once the results are known to be right."""
    operation(pattern, example=example)
    case = Case("", f"graph g({signature}) {{\n{body}\n}}", runs=[{"n": 3}, {"n": 0}], **case)
    executable = case.compile()
    case.check(executable.run)
    return [" ".join(op.name for op in each.operations) for each in custom_kernels(executable)]


@pytest.mark.parametrize(
    ("signature", "body", "matches"),
    [
        ("x: f32[n, 5]", "return 30 * tanh(x / 30)", ["div tanh mul"]),
        ("x: f64[]", "return tanh(x / 32) * 32", ["div tanh mul"]),
        ("x: f32[2, n, 5], c: f32[5]", "return c * tanh(exp(x) / c) + 1", ["div tanh mul"]),
        ("x: f32[n]", "return x * tanh(x / x)", ["div tanh mul"]),
        ("x: f32[n]", "for i in 0..2 { x = 3 * tanh(x / 3) }\nreturn x", ["div tanh mul"] * 2),
        ("x: f32[n]", "return 30 * tanh(x / 31)", []),
        ("x: f32[n]", "return 30 * tanh(30 / x)", []),
        ("x: f32[n]", "return 30 * erf(x / 30)", []),
        ("x: f32[4, 4]", "return 30 * tanh(x / 30).T", []),
        ("x: f32[n]", "t = tanh(x / 30)\nreturn 30 * t, t", []),
    ],
)
def test_a_pattern_goes_by_structure(signature, body, matches):
    assert found(SOFT_CAP, signature, body) == matches


@pytest.mark.parametrize(
    ("signature", "body", "count"),
    [
        ("x: f32[n, 40], s: f32[40]", "return rms_norm(x, s, eps=1e-6)", 1),
        ("x: f16[2, n, 40], s: f16[40]", "return rms_norm(x, s, eps=1e-6)", 1),
        ("x: f32[4, n], s: f32[n]", "return s * (x * rsqrt(1e-6 + mean(x**2, -1, true)))", 1),
        ("x: f32[n, 40], s: f32[40]", "return rms_norm(x, s, eps=1e-5)", 0),
        ("x: f32[40, 40], s: f32[40]", "return rms_norm(x, s, eps=1e-6, axis=0)", 0),
    ],
)
def test_a_pattern_serves_any_shape_and_type_but_only_its_own_constants(signature, body, count):
    assert len(found(RMS, signature, body)) == count


def test_a_parameter_with_a_default_keeps_it():
    pattern = "fn f(x, limit=30.0) { return limit * tanh(x / limit) }"
    body = "return 30 * tanh(x / 30), 20 * tanh(x / 20)"
    assert len(found(pattern, "x: f32[n]", body)) == 1


def test_arithmetic_on_weights_is_matched_before_it_is_folded():
    pattern = "fn f(x, w) { return x * (1 + w) }"
    body = 'return x * (1 + weight("w"))'
    assert found(pattern, "x: f32[n, 4]", body, weights={"w": weight(4)}) == ["add mul"]


def test_what_depends_on_no_input_is_left_to_be_folded():
    body = 'return x + 3 * tanh(weight("w") / 3)'
    assert found(SOFT_CAP, "x: f32[n, 4]", body, weights={"w": weight(4)}) == []


def test_a_table_in_a_pattern_must_hold_the_same_numbers():
    pattern = "fn f(x) { return exp(x * [1, 2]) }"
    body = "return exp(x * [1, 2]), exp(x * [2, 1])"
    assert len(found(pattern, "x: f32[n, 2]", body, example="x: f32[2]")) == 1


def test_a_pattern_may_have_several_results():
    body = "h = x + y\nearly = exp(h)\nreturn rms_norm(h) + early, h"
    assert found(ADD_NORM, "x: f32[n, 8], y: f32[n, 8]", body) == ["add rms_norm"]


def test_a_match_that_would_need_its_own_result_is_left():
    pattern = "fn f(x, y) { e = exp(x)\n return e, e + y }"
    assert found(pattern, "x: f32[n]", "e = exp(x)\nreturn e + sin(e)") == []


def test_an_example_gives_the_types_that_cannot_be_guessed():
    pattern = "fn f(table, ids) { return sum(take(table, ids, axis=0), axis=-2) }"
    with pytest.raises(FusecError, match=r"(?s)'test.operation' has a bad pattern.*example ="):
        found(pattern, "x: f32[n]", "return x")
    fusec.unregister("test.operation")
    signature, body = "t: f32[9, 4], i: i32[n, 3]", "return sum(take(t, i % 9, axis=0), axis=1)"
    assert found(pattern, signature, body, "table: f32[5, 2], ids: i64[7]") == ["take sum"]


def test_an_onnx_model_matches_in_its_own_spelling():
    operation(RMS)
    proto = model(
        """g (float[n, 8] x) => (float[n, 8] y) {
          [square] a = Pow(x, two)
          [average] b = ReduceMean(a, last)
          c = Add(b, eps)
          d = Sqrt(c)
          e = Reciprocal(d)
          f = Mul(x, e)
          y = Mul(scale, f)
        }""",
        two=2.0,
        last=[-1],
        eps=1e-6,
        scale=normal(8),
    )
    executable, x = fusec.compile(proto), normal(3, 8)
    (kernel,) = executable.kernels
    assert kernel.name == "test.operation"
    assert [op.node for op in kernel.operations[:2]] == ["square", "average"]
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * normal(8)
    np.testing.assert_allclose(executable(x), expected, rtol=1e-5)


def test_match_sees_types_and_constants_and_may_decline():
    seen = []

    def match(cls, segment):
        x, limit = segment.inputs
        seen.append((segment.platform, x.dtype, str(x.shape), x.value, segment.operations))
        return cls() if limit.value == 6 else None

    operation(SOFT_CAP, match=classmethod(match))
    body = 'c = weight("w") * 2\nreturn c * tanh(x / c), 5 * tanh(x / 5)'
    executable = compiled("x: f32[n, 2]", body, weights={"w": np.float32(3)})
    assert len(custom_kernels(executable)) == 1
    assert set(seen) == {("cpu", np.dtype("f4"), "(n, 2)", None, ("div", "tanh", "mul"))}


def test_the_first_to_be_registered_wins_and_level_0_fuses_nothing():
    operation(SOFT_CAP, "first")
    operation("fn f(x) { return tanh(x) }", "second")
    signature, body = "x: f32[n]", "return 3 * tanh(x / 3), tanh(x)"
    names = {kernel.name for kernel in compiled(signature, body).kernels}
    assert names == {"first", "second"}
    assert not custom_kernels(compiled(signature, body, opt_level=0))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("fn f(x) { return tanh(x }", r"<pattern>:1:\d+: error"),
        ("fn f(x) { return tahn(x) }", "unknown function 'tahn'.*'tanh'"),
        ("graph f(x: f32[3]) { return x }", "a pattern is a `fn`"),
        ("fn f(x=1) { return x }", "no parameter without a default"),
        ("fn f(x, y) { return x + y.shape[0] }", "does not use the elements of 'y'"),
        ("fn f(x) { return x }", "returns a parameter"),
        ("fn f(x) { return 3 }", "must return a tensor"),
        ("fn f(x) { return sin(x), cos(x) }", "must depend on all the others"),
        ("fn f(x) { for i in 0..999 { x = sin(x) }\n return x }", "limit of 200 operations"),
    ],
)
def test_a_bad_pattern_names_its_operation(pattern, message):
    operation(pattern)
    with pytest.raises(FusecError, match=f"(?s)'test.operation' has a bad pattern: .*{message}"):
        compiled("x: f32[n]", "return -x")


def test_the_longest_pattern_with_the_most_symmetry_is_matched():
    loop = "for i in 0..99 { x = x * 0.5 + x * 0.25 if i < 49 else x }"
    assert len(found(f"fn f(x) {{ {loop}\n return x }}", "x: f32[n]", f"{loop}\nreturn x")) == 1


@pytest.mark.parametrize("body", ["exp(a) + tanh(b)", "tanh(b) + exp(a)"])
def test_source_operations_are_in_the_patterns_order(body):
    def run(self, context, fallback):
        context.results(0)[0][...] = np.exp(context.inputs[0])
        fallback(1).run(context)
        fallback(2).run(context)

    operation("fn f(a, b) { return exp(a) + tanh(b) }", run=run)
    executable = compiled("a: f32[n], b: f32[n]", f"return {body}")
    a, b = normal(2, 9)
    assert custom_kernels(executable)
    np.testing.assert_allclose(executable(a, b), np.exp(a) + np.tanh(b), atol=1e-6)


def test_an_argument_is_offered_before_its_cast():
    seen = []
    operation(
        "fn f(x) { return sum(x, axis=-1) * 2 }", match=classmethod(lambda _, s: seen.append(s))
    )
    compiled("x: u8[3, 64]", "return sum(x, axis=-1) * 2")
    assert seen[0].inputs[0].dtype == np.uint8
