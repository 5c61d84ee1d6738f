"""Arithmetic on shapes and named dimensions: what stays symbolic, and what is compiled again."""

import numpy as np
import pytest

from fusec import FusecError
from tests.onnx.text_models import Compiled, model, normal

END = 2**63 - 1
INTS = {"zero": [0], "one": [1], "two": [2], "three": [3], "back": [-1], "end": [END]}


def compiled(inputs, body, opset=20, **weights):
    """The body may use `INTS`, and `n`, the length of `x`. Its result is `y`."""
    text = f"g ({inputs}) => (float[] y) {{ s = Shape(x) n = Gather(s, zero) {body} }}"
    return Compiled(model(text, opset, **INTS, **weights))


def check_lengths(graph, expected, lengths):
    for length in lengths:
        x = normal(length)
        graph.check([x], [expected(x)])


def in_floats(steps):
    """A prefix of `x` whose length `steps` takes from `f` to `g` in f32."""
    return f"f = Cast<to = 1>(n) {steps} k = Cast<to = 7>(g) y = Slice(x, zero, k)"


SYMBOLIC = {
    "floor division": ("k = Div(n, three) y = Slice(x, k, end)", lambda x: x[len(x) // 3 :]),
    "division of a negative size": (
        "m = Neg(n) k = Div(m, three) y = Slice(x, k, end)",
        lambda x: x[-(len(x) // 3) :],
    ),
    "division by a negative size": (
        "m = Neg(n) nn = Mul(n, n) k = Div(nn, m) j = Add(k, one) y = Slice(x, j, end)",
        lambda x: x[1:],
    ),
    "padding to a multiple": (
        """m = Neg(n) k = Mod(m, three) p = Concat<axis = 0>(zero, k) padded = Pad(x, p)
        rows = Concat<axis = 0>(back, three) y = Reshape(padded, rows)""",
        lambda x: np.pad(x, (0, -len(x) % 3)).reshape(-1, 3),
    ),
    "a bound that is usually negative": (
        "k = Sub(two, n) y = Slice(x, k, end)",
        lambda x: x[2 - len(x) :],
    ),
    "a position that is usually negative": ("k = Sub(one, n) y = Gather(x, k)", lambda x: x[1:2]),
    "a position that is usually 0": (
        "m = Min(n, two) k = Sub(m, two) y = Gather(x, k)",
        lambda x: x[:1],
    ),
    "a power": ("k = Pow(n, two) y = Expand(c, k)", lambda x: np.full(len(x) ** 2, 3)),
    "backwards": (
        "k = Neg(end) by = Neg(two) y = Slice(x, back, k, zero, by)",
        lambda x: x[::-2],
    ),
    "ceiling": (in_floats("q = Div(f, c) g = Ceil(q)"), lambda x: x[: -(-len(x) // 3)]),
    "negation in floats": (
        in_floats("m = Neg(f) g = Div(m, c)"),
        lambda x: x[: -(len(x) // 3)],
    ),
    "minimum in floats": (in_floats("q = Sub(f, c) g = Min(q, c)"), lambda x: x[:-3][:3]),
    "expand as PyTorch writes it": (
        """asked = Concat<axis = 0>(n, back) rank = Shape(asked)
        ones = ConstantOfShape<value = int64[1] {1}>(rank) keep = Equal(asked, back)
        shape = Where(keep, ones, asked) y = Expand(x, shape)""",
        lambda x: np.tile(x, (len(x), 1)),
    ),
    "a constant condition": (
        """rank = Size(s) flat = Equal(rank, one)
        y = If(flat) <
            then_branch = a () => (float[] p) { p = Neg(x) },
            else_branch = b () => (float[] q) { q = RandomNormalLike(x) }
        >""",
        lambda x: -x,
    ),
}


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("name", SYMBOLIC)
def test_one_compilation_serves_every_length(name):
    body, expected = SYMBOLIC[name]
    graph = compiled("float[length] x", body, c=[3.0])
    check_lengths(graph, expected, [3, 4, 5, 9, 200])
    assert graph.variants == 0


def test_layers_that_pad_to_windows_and_crop_again_keep_their_length():
    layer = """
        n{0} = Shape(x{0}) m{0} = Neg(n{0}) k{0} = Mod(m{0}, three)
        p{0} = Concat<axis = 0>(zero, k{0}) padded{0} = Pad(x{0}, p{0})
        rows{0} = Reshape(padded{0}, windows) flat{0} = Reshape(rows{0}, back)
        x{1} = Slice(flat{0}, zero, n{0})"""
    layers = "".join(layer.format(depth, depth + 1) for depth in range(12))
    graph = compiled("float[length] x", f"x0 = Neg(x) {layers} y = Neg(x12)", windows=[-1, 3])
    check_lengths(graph, lambda x: x, [0, 1, 3, 10])
    assert graph.variants == 0


def test_a_past_of_any_length_and_a_mask_that_is_tied_to_it():
    graph = compiled(
        "float[seq, 2] x, float[past, 2] cache, float[total, 1] mask",
        """all = Concat<axis = 0>(cache, x) shown = Mul(all, mask)
        p = Shape<end = 1>(cache) stop = Add(p, n) first = Squeeze(p) last = Squeeze(stop)
        places = Range(first, last, step) y = Gather(shown, places)""",
        step=1,
    )
    for seq, past in [(5, 0), (1, 5), (1, 0), (3, 40)]:
        x, mask = normal(seq, 2), normal(seq + past, 1)
        graph.check([x, normal(past, 2), mask], [x * mask[past:]])
    assert graph.variants == 0


def test_names_that_meet_are_tied_until_one_broadcasts():
    graph = compiled("float[a] x, float[b] other", "y = Add(x, other)")
    for a, b, variants in [(4, 4, 0), (0, 0, 0), (1, 1, 0), (5, 1, 1), (9, 1, 1), (1, 6, 2)]:
        x, other = normal(a), normal(b, seed=1)
        graph.check([x, other], [x + other])
        assert graph.variants == variants


def test_a_size_of_zero_in_a_reshape_copies_an_extent():
    graph = compiled("float[a, 5] x", "shape = Concat<axis = 0>(back, n) y = Reshape(x, shape)")
    for rows, shape in [(3, (5, 3)), (0, (0, 5))]:
        x = normal(rows, 5)
        graph.check([x], [x.reshape(shape)])


@pytest.mark.parametrize("seq", ["seq", "0"])
def test_heads_merge_in_an_empty_sequence(seq):
    graph = compiled(f"float[2, {seq}, 3, 4] x", "y = Reshape(x, shape)", shape=[0, 0, -1])
    graph.check([normal(2, 0, 3, 4)], [normal(2, 0, 12)])


def test_a_backward_slice_from_before_the_start_takes_the_first_element():
    graph = compiled(
        "float[length] x, float[3] other",
        "m = Neg(n) stop = Neg(end) y = Slice(other, m, stop, zero, back)",
    )
    for length, expected in [(2, [6, 5]), (3, [5]), (9, [5]), (0, [5])]:
        graph.check([normal(length), [5, 6, 7]], [expected])


def test_a_bound_may_change_its_sign_between_calls():
    graph = compiled("float[length] x", "k = Sub(n, three) y = Slice(x, k, end)")
    check_lengths(graph, lambda x: x[len(x) - 3 :], [7, 3, 2, 1, 0])


def test_batch_norm_fixes_a_named_number_of_channels():
    graph = compiled(
        "float[rows, channels] x", "y = BatchNormalization(x, p, p, p, p)", p=[1.0, 4.0, 9.0]
    )
    x, p = normal(5, 3), np.array([1, 4, 9])
    graph.check([x], [(x - p) * np.sqrt(p) + p])
    assert graph.variants == 0


def test_a_negative_depth_is_refused():
    graph = compiled("float[length] x", "k = Sub(n, three) y = OneHot(x, k, v)", v=[0.0, 1.0])
    with pytest.raises(FusecError, match="the depth -1 is negative"):
        graph(normal(2))
