"""The `onnx.backend` adapter."""

import numpy as np
import onnx.backend.base
import pytest
from onnx import helper

import fusec
from fusec import onnx_backend
from tests.onnx.text_models import assert_matches, model, normal

X = normal(2, 3)
MODEL = model(
    "g (float[n, 3] x) => (float[n, 3] low, float[n, 3] high) { low = Neg(x) high = Abs(x) }"
)


@pytest.mark.parametrize("inputs", [X, [X], (X,), {"x": X}])
def test_a_prepared_model_runs(inputs):
    prepared = onnx_backend.prepare(MODEL, threads=1)
    assert isinstance(prepared, onnx.backend.base.BackendRep)
    outputs = prepared.run(inputs)
    assert_matches(outputs[0], -X)
    assert_matches(outputs["high"], np.abs(X))


def test_run_model_and_run_node():
    assert_matches(onnx_backend.run_model(MODEL, [X]).low, -X)
    node = helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert_matches(onnx_backend.run_node(node, [X, np.float32(0)])[0], np.minimum(X, 0))
    reshape = helper.make_node("Reshape", ["x", "to"], ["y"])
    assert_matches(onnx_backend.run_node(reshape, [X, np.array([-1])])[0], X.ravel())
    old = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert_matches(onnx_backend.run_node(old, {"x": X}, opset_version=11)[0], X[None])


def test_what_it_does_not_take():
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA:0")
    assert onnx_backend.is_compatible(MODEL)
    assert not onnx_backend.is_compatible(model("g (float[3] x) => (float[?] y) { y = Unique(x) }"))
    with pytest.raises(fusec.FusecError, match="the device must be 'CPU'"):
        onnx_backend.prepare(MODEL, "CUDA")
    with pytest.raises(fusec.FusecError, match="no option named 'thread'"):
        onnx_backend.prepare(MODEL, thread=1)
    with pytest.raises(fusec.FusecError, match="got 2 inputs, but the model takes 1"):
        onnx_backend.prepare(MODEL).run([X, X])
