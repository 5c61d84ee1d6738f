"""Functions, names, and the other parts of a model that are not operators."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from xdsl.context import Context

import fusec
from fusec.dialects import graph
from fusec.dialects.attributes import tensor_of
from fusec.dialects.registry import DIALECTS
from fusec.opt import _Parser
from fusec.targets import TARGETS
from tests.commands import invoke
from tests.onnx.text_models import Compiled, assert_matches, model, normal

X = normal(3, 4)
ODD_NAMES = [
    "a b/c:0",
    "*/ #error */",
    '"quoted\\"\n',
    "größe 漢字 🙂",
    "%0",
    "_1",
    "constant#1",
    "int",
    "i0",
    "n + 1",
    "{x}\x00",
]


def test_functions_pass_on_attributes_and_optional_inputs():
    text = """g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) {
        [first] y = local.Twice<slope = 0.5>(x, top)
        [second] z = local.Twice(x)
    }
    <domain: "local", opset_import: ["" : 20, "local" : 1]>
    Twice <slope: float = 0.25> (a, high) => (c) {
        b = local.Leak<amount: float = @slope>(a)
        once = local.Leak<amount: float = @slope>(b)
        [cap] c = Clip(once, , high)
    }
    <domain: "local", opset_import: ["" : 20]>
    Leak <amount> (a) => (b) { b = LeakyRelu<alpha: float = @amount>(a) }"""
    compiled = Compiled(model(text, top=0.5))
    compiled.check([X], [np.minimum(np.where(X < 0, X / 4, X), 0.5), np.where(X < 0, X / 16, X)])
    operations = [each for kernel in compiled.executable.kernels for each in kernel.operations]
    assert ("Clip", "first/cap") in {(each.name, each.node) for each in operations}


def test_a_function_has_its_own_opset():
    text = """g (float[2, 3, 2] x) => (float[2, 3, 2] y) { y = local.Old(x) }
    <domain: "local", opset_import: ["" : 11]>
    Old (a) => (b) { b = Softmax(a) }"""
    x = X.reshape(2, 3, 2)
    Compiled(model(text)).check([x], [np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)])


def test_nodes_out_of_order():
    text = "g (float[n, 4] x) => (float[n, 4] y) { y = Add(a, b) b = Abs(a) a = Neg(x) }"
    Compiled(model(text)).check([X], [np.abs(X) - X])


def test_outputs_that_are_inputs_weights_or_repeated():
    text = (
        "g (float[n, 4] x) => (float[n, 4] x, float[2] w, int64[2] s, int64[2] s) { s = Shape(x) }"
    )
    outputs = fusec.compile(model(text, w=[1.0, 2.0])).run({"x": X})
    assert {name: each.tolist() for name, each in outputs.items()} == {
        "x": X.tolist(),
        "w": [1, 2],
        "s": [3, 4],
    }
    assert not np.shares_memory(outputs["x"], X)


def test_weights_replace_initializers_and_fix_inputs():
    text = "g (float[n, 4] x, float[4] w, float[] b) => (float y) { p = Mul(x, w) y = Add(p, b) }"
    proto = model(text, w=X[0])
    assert [each.name for each in fusec.compile(proto).inputs] == ["x", "b"]
    assert_matches(fusec.compile(proto, weights={"w": X[1], "b": X[2]})(X), X * X[1] + X[2])
    with pytest.raises(fusec.FusecError, match=r"'W' in the given .* did you mean 'w'"):
        fusec.compile(proto, weights={"W": X[1]})
    with pytest.raises(fusec.FusecError, match=r"is float32\[3, 4\], but .* needs float32\[4\]"):
        fusec.compile(proto, weights={"w": X})


def test_dimensions_without_a_name_get_one():
    proto = model(
        "g (float[?, 4, n] x, float[m] y) => (float[?] a, float[?] b) { a = Neg(x) b = Neg(y) }"
    )
    proto.graph.input[0].type.tensor_type.shape.dim[1].dim_value = -1
    proto.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "?"
    executable = fusec.compile(proto, dims={"x_1": 5})
    assert [each.shape for each in executable.inputs] == [("x_0", 5, "n"), ("y_0",)]
    with pytest.raises(fusec.FusecError, match="no dimension named 'batch'; it has x_0, x_1, n"):
        fusec.compile(proto, dims={"batch": 1})


def oddly_named():
    """Each name is an input, a dimension, a node, and a part of a weight's and an output's."""
    nodes, inputs, outputs, weights = [], [], [], []
    for name in ODD_NAMES:
        inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [name, 4]))
        weights.append(numpy_helper.from_array(normal(4, 80), name + "w"))
        nodes.append(helper.make_node("MatMul", [name, name + "w"], [name + "y"], name))
        outputs.append(helper.make_empty_tensor_value_info(name + "y"))
    whole = helper.make_graph(nodes, "".join(ODD_NAMES), inputs, outputs, weights)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("ai.onnx", 20)])


@pytest.mark.sampled(every=9)
@pytest.mark.parametrize("target", TARGETS)
def test_any_characters_in_names(target, tmp_path):
    fusec.compile(oddly_named(), target=target).save(tmp_path / "model.fgx")
    executable = fusec.load(tmp_path / "model.fgx")
    inputs = {name: normal(1 + len(name), 4) for name in ODD_NAMES}
    outputs = executable.run(inputs)
    for name, x in inputs.items():
        assert_matches(outputs[name + "y"], x @ normal(4, 80))
    assert {op.node for each in executable.kernels for op in each.operations} == set(ODD_NAMES)


@pytest.mark.slow
def test_odd_names_survive_the_ir_as_text(tmp_path):
    onnx.save(oddly_named(), tmp_path / "model.onnx")
    command = ["compile", str(tmp_path / "model.onnx"), "--dump", str(tmp_path)]
    invoke(command)
    context = Context()
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    for path in tmp_path.glob("*.mlir"):
        function = graph.model_of(_Parser(context, path.read_text()).parse_module())
        inputs = graph.inputs_of(function).items()
        assert [(name, str(tensor_of(x).shape[0])) for name, x in inputs] == [
            (n, n) for n in ODD_NAMES
        ]


def test_a_name_that_is_not_utf8():
    text = "g (float[n, 4] caf_) => (float[n, 4] y) { [caf_] h_f_ = Neg(caf_) y = Abs(h_f_) }"
    data = model(text).SerializeToString().replace(b"f_", b"f\xe9")
    executable = fusec.compile(onnx.load_from_string(data))
    assert executable.inputs[0].name == r"caf\xe9"
    assert_matches(executable(X), np.abs(X))
