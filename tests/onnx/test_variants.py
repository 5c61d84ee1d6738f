"""Compilation on first use, for calls that decide a shape or break an assumption."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import DEFAULT, patch

import numpy as np
import pytest

import fusec
from fusec import pipeline, recompiling
from fusec.targets import TARGETS
from tests.onnx.text_models import assert_matches, model, normal

X = normal(4, 6)
RESHAPE = model("g (float[n, 6] x, int64[2] to) => (float[?, ?] y) { [fit] y = Reshape(x, to) }")
ADD = model("g (float[n, m] x, float[rows, m] y) => (float[n, m] z) { [sum] z = Add(x, y) }")


@pytest.fixture
def compilations():
    with patch.object(pipeline, "compile_plan", wraps=pipeline.compile_plan) as spy:
        yield spy


@pytest.mark.sampled(every=9)
@pytest.mark.parametrize("target", TARGETS)
def test_a_value_is_compiled_for_once_and_dimensions_stay_named(target, compilations):
    executable = fusec.compile(RESHAPE, target=target)
    compilations.reset_mock()
    to = np.array([-1, 3])
    for x in (X, X[:1], X):
        assert_matches(executable(x, to), x.reshape(-1, 3))
    to[:] = 2, -1
    moved = executable(executable.to_device(X), executable.to_device(to))
    executable.synchronize()
    assert_matches(moved.numpy(), X.reshape(2, -1))
    assert compilations.call_count == 2


def test_before_its_first_call_it_has_a_signature_and_no_plan(tmp_path):
    executable = fusec.compile(RESHAPE)
    assert (
        repr(executable) == "<Executable g(x: f32[n, 6], to: i64[2]) -> (y: f32[y_0, y_1]) for cpu>"
    )
    message = "Reshape at node 'fit' can only be compiled given the value of input 'to'.*weights="
    with pytest.raises(fusec.FusecError, match=message):
        _ = executable.kernels
    executable(X, np.array([8, 3]))
    assert len(executable.kernels) == 1
    with pytest.raises(fusec.FusecError, match=message):
        executable.save(tmp_path / "model.fgx")

    fusec.compile(RESHAPE, weights={"to": np.array([-1, 2])}).save(tmp_path / "model.fgx")
    assert_matches(fusec.load(tmp_path / "model.fgx")(X), X.reshape(-1, 2))


def test_the_cache_keeps_those_used_last(compilations, monkeypatch):
    monkeypatch.setattr(recompiling, "MOST_VARIANTS", 2)
    executable = fusec.compile(RESHAPE)
    counts = []
    for width in (1, 2, 1, 3, 1, 2):
        compilations.reset_mock()
        assert executable(X, np.array([-1, width])).shape == (24 // width, width)
        counts.append(compilations.call_count)
    assert counts == [1, 1, 0, 1, 0, 1]


def test_variants_with_large_weights_are_fewer(compilations, monkeypatch):
    monkeypatch.setattr(recompiling, "MOST_BYTES", 100)
    text = "g (float[n, 6] x, int64[2] to) => (float y) { p = MatMul(x, w) y = Reshape(p, to) }"
    executable = fusec.compile(model(text, w=normal(6, 6)))
    compilations.reset_mock()
    for width in (1, 2, 3, 4, 2, 1):
        executable(X, np.array([-1, width]))
    assert compilations.call_count == 5


def test_a_compilation_does_not_hold_up_a_cached_variant(compilations):
    executable = fusec.compile(RESHAPE)
    executable(X, np.array([-1, 2]))
    shapes = []

    def call_meanwhile(*arguments):
        shapes.append(pool.submit(executable, X, np.array([-1, 2])).result(timeout=60).shape)
        return DEFAULT

    compilations.side_effect = call_meanwhile
    with ThreadPoolExecutor(1) as pool:
        executable(X, np.array([-1, 3]))
    assert shapes == [(12, 2)]


def test_threads_share_one_compilation(compilations):
    executable = fusec.compile(RESHAPE)
    compilations.reset_mock()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: executable(X, np.array([-1, 1 + n % 2])), range(8)))
    assert [each.shape[1] for each in results] == [1, 2] * 4
    assert compilations.call_count == 2


def test_a_flag_picks_a_branch():
    text = """g (float[n, 6] x, bool flag) => (float[?, ?] y) {
        y = If(flag) <
            then_branch = a () => (float[?, ?] t) { t = Transpose(x) },
            else_branch = b () => (float[?, ?] e) { e = Neg(x) }
        >
    }"""
    executable = fusec.compile(model(text))
    assert_matches(executable(X, True), X.T)
    assert_matches(executable(X, False), -X)


def test_a_named_dimension_of_one_broadcasts_and_the_others_stay_named(compilations):
    executable = fusec.compile(ADD)
    assert [each.shape for each in executable.inputs] == [("n", "m"), ("n", "m")]
    compilations.reset_mock()
    assert_matches(executable(X, X), X + X)
    assert compilations.call_count == 0
    for x in (X, X[:3, :5], X[:2, :2]):
        out = np.empty_like(x)
        executable.run({"x": x, "y": x[:1]}, out={"z": out})
        assert_matches(out, x + x[:1])
    assert compilations.call_count == 1


def test_a_saved_plan_refuses_what_it_was_not_compiled_for(tmp_path):
    fusec.compile(ADD).save(tmp_path / "model.fgx")
    with pytest.raises(fusec.FusecError, match=r"dimension 'n' is 4 in .*, but 1 in"):
        fusec.load(tmp_path / "model.fgx")(X, X[:1])


def test_one_name_for_two_sizes():
    text = "g (float[n, 6] x, float[n, 6] y) => (float[?, 6] z) { z = Concat<axis = 0>(x, y) }"
    assert_matches(fusec.compile(model(text))(X, X[:3]), np.concatenate([X, X[:3]]))


def test_an_input_of_any_rank():
    executable = fusec.compile(model("g (float[] x) => (float[] y) { y = Transpose(x) }"))
    assert executable.inputs[0].shape == ("...",)
    for x in (X, X.reshape(2, 3, 4), X[0, 0]):
        assert_matches(executable(x), np.asarray(x).T)


@pytest.mark.parametrize(
    ("proto", "inputs", "message"),
    [
        (ADD, (X, X[:3]), r"Add at node 'sum': cannot broadcast f32\[4, 6\] with f32\[3, 6\]"),
        (ADD, (X, X[0]), r"input 'y' has shape \[6\], but must have \[rows, m\]"),
        (RESHAPE, (X, np.array([5, 5])), "Reshape at node 'fit': cannot reshape"),
        (RESHAPE, (X.T, np.array([4, 6])), r"input 'x' has shape \[6, 4\], but must have \[n, 6\]"),
        (RESHAPE, (X, np.float32([4, 6])), "input 'to' has type f32, but must have i64"),
    ],
)
def test_a_call_that_cannot_work(proto, inputs, message):
    executable = fusec.compile(proto)
    with pytest.raises(fusec.FusecError, match=message):
        executable(*inputs)


def test_a_long_input_that_decides_a_shape_is_refused():
    text = """g (int64[n] lengths) => (int64[?] y) {
        longest = ReduceMax<keepdims = 0>(lengths)
        y = Range(zero, longest, one)
    }"""
    executable = fusec.compile(model(text, zero=0, one=1))
    assert executable(np.array([2, 3])).tolist() == [0, 1, 2]
    with pytest.raises(fusec.FusecError, match="2000 elements are past the limit of 1024"):
        executable(np.ones(2000, np.int64))
