"""The commands on `.onnx` files."""

from pathlib import Path

import numpy as np
import onnx

from tests.onnx.text_models import assert_matches, model, normal

X, W = normal(4, 6), normal(6, 50)
DENSE = "dense (float[batch, 6] x) => (float[batch, 50] y) { h = MatMul(x, w) y = Relu(h) }"
RESHAPE = "g (float[n, 6] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }"


def test_compile_run_and_bench(fusec):
    onnx.save(model(DENSE, w=W), "dense.onnx", save_as_external_data=True, location="w.data")
    np.save("x.npy", X)
    assert "dense: 2 operations in 1 kernel (1 fusion)" in fusec("compile dense.onnx").stdout
    fusec("run dense.fgx -i x=x.npy -o y.npy")
    assert_matches(np.load("y.npy"), np.maximum(X @ W, 0))
    assert "f32[3, 50]" in fusec("run dense.onnx --dim batch=3 --check").stdout
    assert "median" in fusec("bench dense.onnx --runs 2").stdout
    assert "graph.einsum" in fusec("compile dense.onnx --emit graph").stdout
    assert "would overwrite" in fusec("compile dense.onnx -o w.data", status=1).stderr


def test_a_shape_that_an_input_decides(fusec):
    onnx.save(model(RESHAPE), "g.onnx")
    np.savez("to.npz", to=np.array([-1, 3]))
    assert "value of input 'to' (fix it with --weights" in fusec("compile g.onnx", status=1).stderr
    assert "depends on 'to'; give it with --input" in fusec("run g.onnx", status=1).stderr
    assert "f32[16, 3]" in fusec("run g.onnx -i to.npz --check").stdout
    fusec("compile g.onnx --weights to.npz")
    assert "f32[4, 3]" in fusec("run g.fgx --dim n=2").stdout


def test_inputs_that_broadcast(fusec):
    onnx.save(
        model("g (float[n, 6] x, float[m, 6] y) => (float[n, 6] z) { z = Add(x, y) }"), "g.onnx"
    )
    np.savez("inputs.npz", x=X, y=X[:1])
    fusec("run g.onnx -i inputs.npz -o z.npy --check")
    assert_matches(np.load("z.npy"), X + X[:1])


def test_inputs_that_broadcast_beside_a_random_one(fusec):
    text = "g (float[n, 6] x, float[m, 6] y, float[6] c) => (float[n, 6] z) { z = Sum(x, y, c) }"
    onnx.save(model(text), "g.onnx")
    np.savez("inputs.npz", x=X, y=X[:1])
    assert "f32[4, 6]" in fusec("run g.onnx -i inputs.npz --check").stdout


def test_guessed_sizes_that_do_not_suit_the_model(fusec):
    text = "g (float[n] x) => (float[2] y) { y = Gather(x, places) }"
    proto = model(text, places=[0, 20])
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n = a + b"
    onnx.save(proto, "g.onnx")
    assert "made up; try other sizes with --dim" in fusec("run g.onnx", status=1).stderr
    assert "f32[2]" in fusec("run g.onnx --dim 'n = a + b=21'").stdout


def test_a_refusal_writes_nothing(fusec):
    onnx.save(model("g (float[3] x) => (float[?] y) { [u] y = Unique(x) }"), "g.onnx")
    assert "Unique at node 'u'" in fusec("compile g.onnx", status=1).stderr
    assert not Path("g.fgx").exists()
