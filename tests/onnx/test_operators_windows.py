"""Transposed convolutions, pools and blocks, with named sizes."""

import numpy as np
import pytest

import fusec
from tests.onnx.test_operators_sampling import check_from_one_compilation
from tests.onnx.text_models import Compiled, model, normal


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (11, 'ConvTranspose<strides=[2, 2], auto_pad="SAME_LOWER">(x, w, bias)'),
        (11, "ConvTranspose<strides=[3, 2], pads=[1, 0, 0, 1], output_padding=[2, 1]>(x, w, bias)"),
        (18, "LpPool<kernel_shape=[2, 2], strides=[2, 1], p=3>(x)"),
        (11, 'DepthToSpace<blocksize=2, mode="CRD">(x)'),
        (7, "SpaceToDepth<blocksize=2>(x)"),
    ],
)
def test_sizes_stay_named(opset, node):
    text = f"g (float[n, 4, h, v] x) => (float[n, ?, ?, ?] y) {{ y = {node} }}"
    proto = model(text, opset, w=normal(4, 2, 3, 3), bias=normal(2))
    check_from_one_compilation(proto, [normal(1, 4, 2, 6)], [normal(2, 4, 4, 2)])


def test_unpooling_puts_the_first_of_equal_peaks_back():
    proto = model("""g (float[n, 1, w] x) => (int64[n, 1, ?] at, float[n, 1, w] y) {
        peaks, at = MaxPool<kernel_shape=[2], strides=[2], pads=[1, 1]>(x)
        shape = Shape(x)
        y = MaxUnpool<kernel_shape=[2], strides=[2], pads=[1, 1]>(peaks, at, shape)
    }""")
    compiled = Compiled(proto)
    compiled.check(
        [[[[-np.inf, 3, 3, -1]], [[1, 2, 5, 4]]]],
        [[[[0, 1, 3]], [[4, 6, 7]]], [[[-np.inf, 3, 0, -1]], [[1, 0, 5, 4]]]],
    )
    assert compiled.variants == 0


def test_lrn_of_even_size_looks_further_ahead_than_back():
    text = "g (float[1, c] x) => (float[1, c] y) { y = LRN<size=2, alpha=2.0, beta=1.0>(x) }"
    Compiled(model(text)).check([[[1, 2, 3]]], [[[1 / 6, 2 / 14, 3 / 10]]])


def test_a_transposed_convolution_that_must_grow_is_refused():
    text = "g (float[1, 1, 4] x) => (y) { y = ConvTranspose<output_shape=[9]>(x, w) }"
    with pytest.raises(fusec.FusecError, match="larger than its windows reach"):
        fusec.compile(model(text, w=normal(1, 1, 3)))
