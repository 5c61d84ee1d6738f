"""8-bit weights give ONNX's values, and stay 8-bit."""

import numpy as np
import pytest

from fusec import pipeline
from fusec.compiler import onnx as front_end
from fusec.targets import TARGETS
from tests.onnx.text_models import Compiled, model, normal

RANDOM = np.random.default_rng(0)
W = RANDOM.integers(-128, 128, (70, 45), np.int8)
SCALES = RANDOM.uniform(0.01, 0.02, 45).astype(np.float32)
POINTS = RANDOM.integers(-9, 9, 45, np.int8)
CENTRED = W.astype(np.int64) - POINTS


def dynamically_quantised(x):
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = np.float32(high - low) / np.float32(255)
    point = np.rint(-low / scale)
    return np.clip(np.rint(x / scale) + point, 0, 255) - point, scale


def dynamic(x):
    centred, scale = dynamically_quantised(x)
    return centred @ CENTRED * scale * SCALES


GRAPHS = {
    "dequantised": (
        "real = DequantizeLinear<axis = 1>(w, scales, points) y = MatMul(x, real)",
        lambda x: x @ (CENTRED * SCALES),
    ),
    "dynamic": (
        """q, scale, point = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, point, points)
        real = Cast<to = 1>(sums)
        both = Mul(scale, scales)
        y = Mul(real, both)""",
        dynamic,
    ),
    "static": (
        """q = QuantizeLinear(x, step, middle)
        coarse = DequantizeLinear(q, step, middle)
        real = DequantizeLinear<axis = 1>(w, scales, points)
        turned = Transpose(real)
        y = Gemm<transB = 1>(coarse, turned)""",
        lambda x: np.clip(np.rint(x * 64), -100, 155) / 64 @ (CENTRED * SCALES),
    ),
}


@pytest.mark.sampled(every=27)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", GRAPHS)
def test_a_quantised_layer(name, target):
    body, expected = GRAPHS[name]
    constants = {"scales": SCALES, "points": POINTS, "step": 1 / 64, "middle": np.uint8(100)}
    proto = model(f"g (float[n, 70] x) => (float[n, 45] y) {{ {body} }}", w=W, **constants)
    compiled = Compiled(proto, target=target)
    for rows in (1, 19):
        compiled.check([normal(rows, 70)], [expected(normal(rows, 70))])

    plan = pipeline.compile_plan(front_end.from_proto(proto), pipeline.Options(target))
    # Padding aside, it takes a byte for each element.
    assert W.nbytes <= max(each.nbytes for each in plan.weights) < 2 * W.nbytes


def test_integer_sums_are_exact_where_floats_would_round():
    text = "g (uint8[n, 4000] a, int8[4000, 17] b) => (int32[n, 17] y) { y = MatMulInteger(a, b) }"
    a, b = RANDOM.integers(200, 256, (7, 4000)), RANDOM.integers(-128, -100, (4000, 17))
    Compiled(model(text)).check([a, b], [a @ b])


def test_a_zero_point_for_each_row():
    text = "g (uint8[n, 70] a, uint8[n] low) => (int32[n, 45] y) { y = MatMulInteger(a, w, low) }"
    a, low = RANDOM.integers(256, size=(70, 70)), RANDOM.integers(256, size=70)
    Compiled(model(text, w=W)).check([a, low], [(a - low[:, None]) @ W])


def test_the_range_of_dynamic_quantisation_is_found_where_the_rows_are_made():
    text = """g (float[100, 400] x) => (uint8[100, 400] q, float[100, 400] y) {
        y = Softmax(x)
        q, scale, point = DynamicQuantizeLinear(y)
    }"""
    fused = pipeline.emit(front_end.from_proto(model(text)), pipeline.Options(threads=2), "fused")
    first, *_ = fused.split("nest.kernel")[1:]
    assert "exp(" in first and "min[" in first and first.count("max[") == 2
