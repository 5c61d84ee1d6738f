"""Resizing and sampling, where ONNX's node cases leave off: named sizes, old opsets and limits."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import fusec
from tests.onnx.text_models import Compiled, model, normal


def check_from_one_compilation(proto, *calls):
    """ONNX's reference is the judge."""
    compiled, judge = Compiled(proto), ReferenceEvaluator(proto)
    for inputs in calls:
        feeds = dict(zip(judge.input_names, inputs, strict=True))
        compiled.check(inputs, judge.run(None, feeds))
    assert compiled.variants == 0


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize(
    "attributes",
    [
        'nearest_mode="round_prefer_ceil", coordinate_transformation_mode="asymmetric"',
        'mode="linear", coordinate_transformation_mode="align_corners"',
        'mode="linear", antialias=1, exclude_outside=1',
        'mode="cubic", coordinate_transformation_mode="pytorch_half_pixel"',
    ],
)
def test_resize_to_named_sizes(attributes):
    proto = model(f"""g (float[2, h, w] x, float[2, a, b] like) => (float[2, a, b] y) {{
        sizes = Shape(like)
        y = Resize<{attributes}>(x, "", "", sizes)
    }}""")
    sizes = [((5, 8), (11, 3)), ((16, 1), (1, 4)), ((3, 3), (3, 3))]
    check_from_one_compilation(proto, *([normal(2, *a), normal(2, *b)] for a, b in sizes))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_named_sizes_by_scales(mode):
    text = f'g (float[h, w] x) => (float[?, ?] y) {{ y = Resize<mode="{mode}">(x, "", scales) }}'
    check_from_one_compilation(model(text, scales=[2.0, 0.5]), [normal(3, 9)], [normal(1, 2)])


def test_a_scale_multiplies_in_f32():
    text = 'g (float[n] x) => (float[?] y) { y = Resize(x, "", scales) }'
    compiled = Compiled(model(text, scales=[0.7]))
    assert [len(compiled(normal(n))[0]) for n in (9, 10)] == [6, 7]


@pytest.mark.parametrize(
    ("opset", "node", "scale", "expected"),
    [
        (7, "Upsample<scales=[2.0]>(x)", 2, [0, 0, 1, 1, 2, 2, 3, 3]),
        (9, 'Upsample<mode="linear">(x, scales)', 2, [0, 0.5, 1, 1.5, 2, 2.5, 3, 3]),
        (10, "Resize(x, scales)", 1.5, [0, 0, 1, 2, 2, 3]),
        (10, "Resize(x, scales)", 0.6, [0, 2]),
    ],
)
def test_resize_in_old_opsets(opset, node, scale, expected):
    text = f"g (float[4] x) => (float[?] y) {{ y = {node} }}"
    Compiled(model(text, opset, scales=[float(scale)])).check([range(4)], [expected])


@pytest.mark.slow
@pytest.mark.parametrize("padding", ["zeros", "reflection"])
def test_a_spatial_transformer_keeps_its_sizes_named(padding):
    proto = model(f"""g (float[n, 2, h, w] x, float[n, 2, 3] theta) => (float[n, 2, h, w] y) {{
        size = Shape(x)
        grid = AffineGrid(theta, size)
        y = GridSample<padding_mode="{padding}">(x, grid)
    }}""")
    shapes = [(1, 2, 3, 5), (2, 2, 4, 2)]
    check_from_one_compilation(proto, *([normal(*s), normal(s[0], 2, 3)] for s in shapes))


def test_deform_conv_in_three_dimensions_follows_whole_offsets():
    text = """g (float[1, 2, 4, 4, 5] x) => (float[1, 3, 3, 3, 4] y, float[1, 3, 3, 3, 4] z) {
        y = DeformConv(x, w, offset)
        moved = Pad(x, pads)
        z = Conv(moved, w)
    }"""
    offset = np.zeros((1, 24, 3, 3, 4), np.float32)
    offset[:, 2::3] = 1
    pads = [0, 0, 0, 0, -1, 0, 0, 0, 0, 1]
    compiled = Compiled(model(text, w=normal(3, 2, 2, 2, 2), offset=offset, pads=pads))
    np.testing.assert_allclose(*compiled(normal(1, 2, 4, 4, 5)), atol=1e-5)


def test_det_pivots_and_finds_singular_matrices():
    x = normal(3, 4, 4)
    x[1, 0, 0] = x[2, :, 1] = 0
    Compiled(model("g (float[n, 4, 4] x) => (float[n] y) { y = Det(x) }")).check(
        [x], [np.linalg.det(x)]
    )


@pytest.mark.parametrize(
    ("inputs", "node", "reason"),
    [
        ("uint8[4] x", 'Resize<mode="linear">(x, "", scales)', "integers are rounded"),
        ("float[1, 1, 4, 4] x, float[1, 4] r, int64[1] i", "RoiAlign(x, r, i)", "depends on data"),
        ("float[17, 17] x", "Det(x)", "limit of 16"),
    ],
)
def test_refusals(inputs, node, reason):
    with pytest.raises(fusec.FusecError, match=reason):
        fusec.compile(model(f"g ({inputs}) => (y) {{ y = {node} }}", scales=[2.0]))
