"""Graphs that tempt a compiler into a rewrite, a layout or a schedule that changes the result.

Expected values come from NumPy in float64, or from exact integers.
"""

from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from tests.onnx import text_models
from tests.onnx.text_models import model


@dataclass(frozen=True)
class Trap:
    model: ModelProto
    inputs: list
    expected: list


TRAPS = {}


def trap(function):
    TRAPS[function.__name__] = function
    return function


def normal(*shape, seed=0):
    return text_models.normal(*shape, seed=seed).astype(float)


def f32(**arrays):
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def softmax(x, axis=-1):
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


def standardised(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def balanced(rows, columns):
    """Multiples of 1/32 that cancel in each row, so f32 finds the mean of any shifted row."""
    steps = np.random.default_rng(columns).integers(32, 64, (rows, columns // 2)) / 32
    return np.hstack([steps, -np.roll(steps, 3, 1)])


def taps(x, size, stride=1):
    """For each place in a square window, what it sees as the window moves."""
    rows, columns = (extent - size + 1 for extent in x.shape[2:])
    for i, j in np.ndindex(size, size):
        yield (i, j), x[..., i : i + rows : stride, j : j + columns : stride]


def convolved(x, w, groups=1):
    dense = np.zeros((len(w), x.shape[1], *w.shape[2:]))
    for out in range(len(w)):
        first = out // (len(w) // groups) * w.shape[1]
        dense[out, first : first + w.shape[1]] = w[out]
    return sum(
        np.einsum("bchw,oc->bohw", seen, dense[..., i, j]) for (i, j), seen in taps(x, w.shape[2])
    )


# Floating point


@trap
def extremes_keep_nan():
    """A chip's max and min return one fixed operand for NaN, in full vectors and in the tail."""
    p, q = normal(43), normal(43, seed=1)
    p[[0, 13, 33, 42]] = q[[5, 13, 34, 41]] = np.nan
    text = """g (float[43] p, float[43] q) => (float[43] most, float[43] least, float[43] relu) {
        most = Max(p, q)
        least = Min(p, q)
        gap = Sub(p, q)
        relu = Relu(gap)
    }"""
    return Trap(model(text), [p, q], [np.maximum(p, q), np.minimum(p, q), np.maximum(p - q, 0)])


@trap
def school_algebra_does_not_hold():
    """Zero times a value, and a value minus, over or compared with itself, depend on the value."""
    v = np.resize([np.nan, 3.25, np.inf, 0, -np.inf, -0.0, -6], 23)
    text = """g (float[23] v)
        => (float[23] a, float[23] b, float[23] c, float[23] d, bool[23] e) {
        a = Mul(v, nought)
        b = Mul(nought, v)
        c = Sub(v, v)
        d = Div(v, v)
        e = Equal(v, v)
    }"""
    return Trap(model(text, nought=0.0), [v], [v * 0, 0 * v, v - v, v / v, ~np.isnan(v)])


@trap
def softmax_of_hidden_rows():
    """Only a row that is hidden entirely is NaN, even if whole vectors of another are hidden."""
    scores, column = normal(5, 75), np.arange(75)
    shown = [column >= 0, column == 74, column < 0, column < 3, column % 32 == 31]
    bias = np.where(shown, 0, -np.inf)
    text = """g (float[5,75] scores, float[5,75] bias) => (float[5,75] p) {
        biased = Add(scores, bias)
        p = Softmax(biased)
    }"""
    return Trap(model(text), [scores, bias], [softmax(scores + bias)])


@trap
def softmax_sees_one_rounding_of_a_product():
    """An FMA would leave the product's rounding error, which is thousands, in the exponent."""
    v = normal(9, 45)
    text = """g (float[9,45] v) => (float[9,45] p) {
        huge = Mul(v, factor)
        p = Softmax(huge)
    }"""
    return Trap(model(text, factor=7.7e11), [v], [softmax(v * 7.7e11)])


@trap
def mask_arithmetic_keeps_its_order():
    """Multiplied out, the scores would be added to a billion and lose every digit."""
    scores, visible = normal(4, 35), np.arange(35) % 3 > 0
    text = """g (float[4,35] scores, float[35] visible) => (float[4,35] p) {
        hidden = Sub(unit, visible)
        bias = Mul(hidden, floor)
        biased = Add(scores, bias)
        p = Softmax(biased)
    }"""
    expected = softmax(np.where(visible, scores, -np.inf))
    return Trap(model(text, unit=1.0, floor=-2e9), [scores, visible], [expected])


@trap
def variance_far_from_zero():
    """A variance from one pass over the row cancels to noise."""
    v, gamma = 2000 + balanced(7, 128), 2 + normal(128) / 4
    text = "g (float[7,128] v) => (float[7,128] out) { out = LayerNormalization(v, gamma) }"
    return Trap(model(text, **f32(gamma=gamma)), [v], [standardised(v) * gamma])


@trap
def activations_level_off():
    """A quotient of exponentials is NaN once both overflow."""
    v = np.outer([1, -1], [0, 2**-22, 0.75, 5, 10.5, 15, 44.5, 88.5, 90, 300, 2e4, 1e12]).ravel()
    text = """g (float[24] v) => (float[24] a, float[24] b, float[24] c) {
        a = Sigmoid(v)
        b = Tanh(v)
        c = Gelu<approximate = "tanh">(v)
    }"""
    gate = 0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * v * (1 + 0.044715 * v * v))
    return Trap(model(text), [v], [1 / (1 + np.exp(-v)), np.tanh(v), v * gate])


@trap
def casts_there_and_back_lose_digits():
    v = np.array([0, 0.125, -0.875, 1, -1.5, 3.5, -7.75, 256, 512, 1000.5, -0.0])
    text = """g (float[11] v) => (float[11] truncated, float[11] truth) {
        i = Cast<to = 6>(v)
        b = Cast<to = 9>(v)
        truncated = Cast<to = 1>(i)
        truth = Cast<to = 1>(b)
    }"""
    return Trap(model(text), [v], [np.trunc(v), v != 0])


@trap
def half_norm_has_wide_statistics():
    """Each square is past the largest f16."""
    v, gamma = 512 * balanced(5, 72), np.resize([0.5, -1, 2, 4], 72)
    text = """g (float16[5,72] v, float16[72] gamma) => (float16[5,72] out) {
        out = LayerNormalization<stash_type = 1>(v, gamma)
    }"""
    return Trap(model(text), [v, gamma], [standardised(v) * gamma])


# Integers


@trap
def integer_quotients_and_remainders():
    """A quotient goes towards zero and a remainder has the divisor's sign, powers of two too."""
    top, bottom = np.arange(-17, 18), np.resize([-3, 2, 7, -2, 4, -1], 35)
    text = """g (int32[35] top, int32[35] bottom)
        => (int32[35] a, int32[35] b, int32[35] c, int32[35] d, int32[35] e, int32[35] f) {
        a = Div(top, bottom)
        b = Mod(top, bottom)
        c = Div(top, up)
        d = Mod(top, up)
        e = Div(top, down)
        f = Mod(top, down)
    }"""
    expected = [each for by in (bottom, 8, -8) for each in (np.trunc(top / by), top % by)]
    return Trap(model(text, up=np.int32(8), down=np.int32(-8)), [top, bottom], expected)


# Vectors


@trap
def spare_lanes_do_not_count():
    """A zero in a spare lane would win the maximum, and its exponential would join the sum."""
    v = -2 - np.abs(normal(4, 43))
    v[1, -1], v[2, -1] = -0.5, -9
    text = """g (float[4,43] v) => (float[4] most, float[4] least, float[4] sum) {
        most = ReduceMax<keepdims = 0>(v, last)
        powers = Exp(v)
        least = ReduceMin<keepdims = 0>(powers, last)
        sum = ReduceSum<keepdims = 0>(powers, last)
    }"""
    return Trap(model(text, last=[-1]), [v], [v.max(1), np.exp(v.min(1)), np.exp(v).sum(1)])


@trap
def argmax_takes_the_first_tie_in_any_layout():
    p, q = np.round(normal(41, 19)).clip(-1, 1), np.round(normal(19, 41)).clip(-1, 1)
    text = """g (float[41,19] p, float[19,41] q) => (int64[19] across, int64[41] down) {
        pt = Transpose(p)
        votes = Add(pt, q)
        across = ArgMax<axis = 1, keepdims = 0>(votes)
        down = ArgMax<axis = 0, keepdims = 0>(votes)
    }"""
    return Trap(model(text), [p, q], [np.argmax(p.T + q, 1), np.argmax(p.T + q, 0)])


# Padding and folding


@trap
def written_zeros_count_in_a_max_pool():
    """The pool's own padding would be ignored, and leave the border negative."""
    image = -1 - np.abs(normal(2, 5, 9, 11))
    text = """g (float[2,5,9,11] image) => (float[2,5,5,6] out) {
        framed = Pad(image, frame)
        out = MaxPool<strides = [2, 2], kernel_shape = [3, 3]>(framed)
    }"""
    framed = np.pad(image, [[0], [0], [1], [1]])
    expected = np.max([seen for _, seen in taps(framed, 3, 2)], 0)
    return Trap(model(text, frame=[0, 0, 1, 1] * 2), [image], [expected])


@trap
def padding_stays_between_its_neighbours():
    """Before the reciprocal the border would be infinite, and after the exponential zero."""
    v = 1 + np.abs(normal(4, 13))
    text = """g (float[4,13] v) => (float[7,19] out) {
        r = Reciprocal(v)
        framed = Pad(r, frame)
        out = Exp(framed)
    }"""
    return Trap(model(text, frame=[2, 1, 1, 5]), [v], [np.exp(np.pad(1 / v, [(2, 1), (1, 5)]))])


@trap
def folding_a_norm_leaves_shared_weights_alone():
    p, q, w = normal(2, 6, 5, 7), normal(2, 6, 5, 7, seed=1), normal(9, 2, 3, 3)
    b, gamma, beta, mp, mq = normal(5, 9)
    vp, vq = 0.25 + normal(2, 9) ** 2
    text = """g (float[2,6,5,7] p, float[2,6,5,7] q) => (float[2,9,3,5] np, float[2,9,3,5] nq) {
        cp = Conv<group = 3>(p, w, b)
        cq = Conv<group = 3>(q, w, b)
        np = BatchNormalization(cp, gamma, beta, mp, vp)
        nq = BatchNormalization(cq, gamma, beta, mq, vq)
    }"""

    def normalised(x, mean, variance):
        last = np.moveaxis(convolved(x, w, 3), 1, -1) + b
        return np.moveaxis((last - mean) * gamma / np.sqrt(variance + 1e-5) + beta, -1, 1)

    weights = f32(w=w, b=b, gamma=gamma, beta=beta, mp=mp, mq=mq, vp=vp, vq=vq)
    return Trap(model(text, **weights), [p, q], [normalised(p, mp, vp), normalised(q, mq, vq)])


@trap
def a_scale_does_not_cross_relu():
    image, w = normal(2, 4, 6, 7), normal(5, 4, 3, 3)
    factors = np.reshape([-3, 0.5, -0.125, 0, 1.75], (5, 1, 1))
    text = """g (float[2,4,6,7] image) => (float[2,5,4,5] out) {
        features = Conv(image, w)
        positive = Relu(features)
        out = Mul(positive, factors)
    }"""
    expected = convolved(image, w).clip(0) * factors
    return Trap(model(text, **f32(w=w, factors=factors)), [image], [expected])


# Layouts


@trap
def every_third_channel_between_convolutions():
    """The slice starts and ends inside vectors of channels."""
    image, wide, thin = normal(2, 8, 5, 7), normal(24, 8, 3, 3) / 8, normal(16, 7, 1, 1)
    text = """g (float[2,8,5,7] image) => (float[2,16,3,5] out) {
        features = Conv(image, wide)
        some = Slice(features, first, last, channels, stride)
        out = Conv(some, thin)
    }"""
    proto = model(text, first=[2], last=[-2], channels=[1], stride=[3], **f32(wide=wide, thin=thin))
    return Trap(proto, [image], [convolved(convolved(image, wide)[:, 2:-2:3], thin)])


@trap
def products_of_permuted_cubes():
    """With equal extents, taking one permutation for another breaks no shape."""
    p, q = normal(6, 6, 6), normal(6, 6, 6, seed=1)
    text = """g (float[6,6,6] p, float[6,6,6] q)
        => (float[6,6,6] a, float[6,6,6] b, float[6,6,6] c) {
        p102 = Transpose<perm = [1, 0, 2]>(p)
        p210 = Transpose(p)
        q021 = Transpose<perm = [0, 2, 1]>(q)
        q120 = Transpose<perm = [1, 2, 0]>(q)
        q201 = Transpose<perm = [2, 0, 1]>(q)
        a = MatMul(p102, q021)
        b = MatMul(p210, q120)
        c = MatMul(q201, p102)
    }"""
    products = [("ibk,bjk->bij", p, q), ("kib,jbk->bij", p, q), ("ikb,kbj->bij", q, p)]
    return Trap(model(text), [p, q], [np.einsum(*each) for each in products])


@trap
def a_vector_meets_a_transposed_matrix():
    m, short, long = normal(7, 18), normal(7), normal(18)
    text = """g (float[7,18] m, float[7] short, float[18] long) => (float[18] a, float[7] b) {
        mt = Transpose(m)
        a = MatMul(mt, short)
        b = MatMul(long, mt)
    }"""
    return Trap(model(text), [m, short, long], [short @ m, m @ long])


# Memory


@trap
def fused_steps_are_outputs_too():
    v, w, b = normal(13, 10), normal(10, 21), normal(21)
    text = """g (float[13,10] v) => (float[13,21] second, float[13,21] third, float[13,21] first) {
        first = MatMul(v, w)
        second = Add(first, b)
        third = Relu(second)
    }"""
    return Trap(model(text, **f32(w=w, b=b)), [v], [v @ w + b, (v @ w + b).clip(0), v @ w])


@trap
def outputs_that_are_the_input():
    """The negation must not be done in the memory that the others come from."""
    v = normal(5, 9)
    text = """g (float[5,9] v) => (float[5,9] a, float[5,9] minus, float[45] b, float[5,9] c) {
        a = Identity(v)
        minus = Neg(a)
        b = Reshape(v, line)
        c = Mul(v, unit)
    }"""
    return Trap(model(text, line=[-1], unit=1.0), [v], [v, -v, v.reshape(45), v])


@trap
def a_matrix_meets_its_own_transpose():
    """Written in place, the difference would destroy elements that it has yet to read."""
    v, w = normal(37, 6), normal(6, 37)
    text = """g (float[37,6] v) => (float[37,37] p) {
        square = MatMul(v, w)
        mirrored = Transpose(square)
        gap = Sub(square, mirrored)
        p = Softmax<axis = 0>(gap)
    }"""
    return Trap(model(text, **f32(w=w)), [v], [softmax(v @ w - w.T @ v.T, 0)])


@trap
def tensors_without_elements():
    none, some = np.ones((4, 0)), normal(4, 7)
    text = """g (float[4,0] none, float[4,7] some)
        => (float[4,0] powers, float[4] sum, float[4,7] all) {
        powers = Exp(none)
        sum = ReduceSum<keepdims = 0>(powers, last)
        all = Concat<axis = -1>(powers, some, powers)
    }"""
    return Trap(model(text, last=[1]), [none, some], [none, [0] * 4, some])
