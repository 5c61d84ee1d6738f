"""What cannot be compiled is refused before any call, all in one message."""

import onnx
import pytest

import fusec
from tests.onnx.text_models import Compiled, model, normal


def message_of(proto, **options):
    with pytest.raises(fusec.FusecError) as caught:
        fusec.compile(proto, **options)
    return str(caught.value)


def test_one_message_lists_every_operator_with_a_node():
    text = """g (float[n, 4] x, int64[1] k, string[2] words) => (float a, float b, string c) {
        [find] found = NonZero(x)
        [find2] found2 = NonZero(x)
        [distinct] a = Unique(found)
        shaped = Reshape(x, k)
        [noise] noisy = RandomUniformLike(shaped)
        [listed] list = SequenceConstruct(noisy, found2)
        [fused] b = com.microsoft.FastGelu(list)
        [join] c = StringConcat(words, words)
    }"""
    proto = model(text)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert message_of(proto).splitlines() == [
        "the model uses what fusec cannot compile:",
        "  input 'words': strings are not supported",
        "  NonZero at node 'find' and 1 more: the shape of its result depends on data",
        "  Unique at node 'distinct': the shape of its result depends on data",
        "  RandomUniformLike at node 'noise': random numbers are not supported",
        "  SequenceConstruct at node 'listed': sequences are not supported",
        "  FastGelu at node 'fused': it is not an operator that fusec knows in the domain "
        "'com.microsoft'; use the model from before ONNX Runtime optimised it, or its QDQ form",
        "  StringConcat at node 'join': strings are not supported",
    ]


def test_operators_behind_a_refused_one_and_inside_it_are_listed():
    text = """g (float[n, 4] x, int64 count) => (float[?] y, int64[?] z) {
        [repeat] y = Loop(count, , x) <body = f (int64 i, bool go, float a) => (bool on, float b) {
            on = Identity(go)
            [inner] b = Unique(a)
        }>
        [call] z = local.Find(y)
    }
    <domain: "local", opset_import: ["" : 20]>
    Find (a) => (b) { [search] b = NonZero(a) }"""
    message = message_of(model(text))
    assert "Loop at node 'repeat': loops are not supported" in message
    assert "Unique at node 'inner'" in message
    assert "NonZero at node 'call/search'" in message


def test_a_shape_that_depends_on_data():
    text = """g (float[n, 4] x) => (int64[?] y) {
        top = ReduceMax<keepdims = 0>(x)
        count = Cast<to = 7>(top)
        [steps] y = Range(zero, count, one)
    }"""
    message = message_of(model(text, zero=0, one=1))
    assert "Range at node 'steps': its limit depends on the data of input 'x'" in message


def test_a_shape_that_depends_on_data_behind_an_unrolled_layer():
    text = """g (float[steps, 1, 4] x) => (int64[?] y) {
        states = RNN<hidden_size = 4>(x, w, w)
        top = ReduceMax<keepdims = 0>(states)
        count = Cast<to = 7>(top)
        [frames] y = Range(zero, count, one)
    }"""
    message = message_of(model(text, w=normal(1, 4, 4), zero=0, one=1))
    assert "Range at node 'frames': its limit depends on the data of input 'x'" in message


def test_both_branches_of_an_open_condition_are_checked():
    text = """g (float[4] x, bool flag) => (float[?] y) {
        y = If(flag) <
            then_branch = a () => (float[?] t) { [distinct] t = Unique(x) },
            else_branch = b () => (float[?] e) { e = Neg(x) }
        >
    }"""
    assert "Unique at node 'distinct'" in message_of(model(text))


def test_what_no_output_needs_is_no_obstacle():
    text = """g (float[4] x) => (float[4] y) {
        unused = Unique(x)
        y = If(no) <
            then_branch = a () => (float[?] t) { t = Unique(x) },
            else_branch = b () => (float[?] e) { e = Neg(x) }
        >
    }"""
    Compiled(model(text, no=False)).check([normal(4)], [-normal(4)])


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("y = Cast<to = 17>(x)", 20, "Cast at node 'y': tensors of type float8_e4m3fn are not"),
        ("y = Transpose<order = [0]>(x)", 20, "its attribute 'order' is not supported"),
        ("y = Add(x, x)", 6, "older than opset 7; convert the model"),
        ("y = Gelu(x)", 19, "not an operator that fusec knows in opset 19"),
        ("y = Neg(x)", 999, "uses opset 999, but onnx .* upgrade it"),
        ("y = MatMul(x, x)", 20, r"MatMul at node 'y': cannot multiply f32\[n, 4, 3\] by"),
        ("y = Add(x, z)", 20, "Add at node 'y': nothing makes the value 'z'"),
        ("z = Neg(x)", 20, "nothing makes the value 'y'"),
        ("y = Neg(z) z = Neg(y)", 20, "the value 'y' depends on itself"),
        ("y = Neg(x) y = Abs(x)", 20, "two nodes make the value 'y'"),
        ("y = Concat(x, x)", 20, "'axis' is missing"),
        ('y = Concat<axis = "last">(x, x)', 20, "'axis' cannot be 'last'"),
        ("y = Transpose(x, x)", 20, "2 inputs are too many"),
        ("y = Split<num_outputs = 999999999>(x)", 20, "it has 1 outputs, not 999999999"),
        ("y = Unpack<bits = 4>(x)", 29, "Unpack at node 'y': ONNX does not define it"),
        ("y, z = Neg(x)", 20, "it has 1 outputs, not 2"),
    ],
)
def test_a_bad_node_is_named(body, opset, message):
    with pytest.raises(fusec.FusecError, match=message):
        fusec.compile(model(f"g (float[n, 4, 3] x) => (float[?] y) {{ {body} }}", opset))


def test_a_function_that_calls_itself():
    text = """g (float[4] x) => (float[4] y) { y = local.Again(x) }
    <domain: "local", opset_import: ["" : 20, "local" : 1]>
    Again (a) => (c) { b = local.Again(a) c = local.Again(b) }"""
    assert "functions nest deeper than the limit of 32" in message_of(model(text))


def test_functions_that_multiply_past_the_limit():
    text = "g (float[4] x) => (float[4] y) { y = local.F0(x) }"
    for level in range(30):
        step = f"local.F{level + 1}" if level < 29 else "Neg"
        text += f"""<domain: "local", opset_import: ["" : 20, "local" : 1]>
        F{level} (a) => (c) {{ b = {step}(a) c = {step}(b) }}"""
    assert "past the limit of 1,000,000 nodes" in message_of(model(text))
