"""Convolutions and pools against sliding windows in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.frontend.programs import assert_same, normal, run, value_of


def windows(x, size, stride, pads, dilation=1, fill=0.0):
    """[batch, channels, *positions, *taps]"""
    rank = len(size)
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill)
    reach = (np.array(size) - 1) * dilation + 1
    view = sliding_window_view(padded, reach, axis=tuple(range(2, 2 + rank)))
    return view[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]


def conv(x, w, stride, pads, dilation, groups):
    positions, taps = "xyz"[: x.ndim - 2], "ijk"[: x.ndim - 2]
    patches = np.split(windows(x, w.shape[2:], stride, pads, dilation), groups, axis=1)
    equation = f"nc{positions}{taps},oc{taps}->no{positions}"
    pairs = zip(patches, np.split(w, groups), strict=True)
    return np.concatenate([np.einsum(equation, *pair) for pair in pairs], axis=1)


CONVOLUTIONS = {
    "": ((2, 3, 9), (4, 3, 3), 1, [(0, 0)], 1, 1),
    "stride=2, padding=1": ((2, 3, 8, 7), (4, 3, 3, 3), 2, [(1, 1)] * 2, 1, 1),
    "padding=[0, 2], dilation=[2, 1]": ((1, 2, 8, 7), (3, 2, 3, 2), 1, [(0, 0), (2, 2)], (2, 1), 1),
    "padding=[[0, 1], [2, 0]], groups=2": ((1, 4, 5, 6), (6, 2, 2, 3), 1, [(0, 1), (2, 0)], 1, 2),
    'padding="same", groups=3': ((2, 3, 6, 5), (3, 1, 4, 3), 1, [(1, 2), (1, 1)], 1, 3),
    "stride=[1, 2, 3]": ((1, 2, 4, 5, 7), (3, 2, 2, 2, 2), (1, 2, 3), [(0, 0)] * 3, 1, 1),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("options", CONVOLUTIONS)
def test_convolution_and_its_gradients(options, named):
    x_shape, w_shape, *geometry = CONVOLUTIONS[options]
    x, w = normal(*x_shape, dtype=np.float64), normal(*w_shape, dtype=np.float64)
    y = conv(x, w, *geometry)
    space = ["d", "h", "l"][: x.ndim - 2] if named else x_shape[2:]
    text = f"""graph g(x: f64[batch, {x_shape[1]}, {", ".join(map(str, space))}]) {{
      w = weight("w")
      y = conv(x, w, {options})
      biased = conv(x, w, arange(w.shape[0], dtype=f64), {options})
      dx = conv_grad_input(sin(y), w, x.shape, {options})
      dw = conv_grad_weight(x, sin(y), w.shape, {options})
      return y, biased, dx, dw
    }}"""
    outputs = run(text, {"w": w}, x=x)
    assert_same(outputs["y"], y)
    assert_same(outputs["biased"], (y.T + np.arange(len(w))[:, None]).T)
    # A convolution is linear in each operand, so each gradient is an adjoint.
    dx, dw = np.cos(x), np.cos(w)
    assert np.vdot(outputs["dx"], dx) == pytest.approx(np.vdot(np.sin(y), conv(dx, w, *geometry)))
    assert np.vdot(outputs["dw"], dw) == pytest.approx(np.vdot(np.sin(y), conv(x, dw, *geometry)))


def test_transposed_convolution_spreads_each_element():
    x, w, bias = normal(2, 4, 5), normal(4, 3, 3), normal(6)
    spread = np.zeros((2, 6, 4 * 2 + 5 + 1), np.float32)
    for channel, position, tap in np.ndindex(4, 5, 3):
        group = slice(channel // 2 * 3, channel // 2 * 3 + 3)
        spread[:, group, position * 2 + tap * 2] += (
            x[:, channel, position, None] * w[channel, :, tap]
        )
    options = "stride=2, padding=1, output_padding=1, dilation=2, groups=2"
    actual = value_of(f"conv_transpose(x, w, bias, {options})", x=x, w=w, bias=bias)
    assert_same(actual, spread[..., 1:-1] + bias[:, None])


@pytest.mark.parametrize(
    ("by_position", "by_name"),
    [
        ("conv_transpose(x, w, None, 1, 0, 0, 2)", "conv_transpose(x, w, groups=2)"),
        ("avg_pool(x, 2, 2, 0, true)", "avg_pool(x, 2, ceil_mode=true)"),
    ],
)
def test_parameters_are_in_the_order_of_pytorch(by_position, by_name):
    assert_same(*value_of(f"{by_position}, {by_name}", x=normal(2, 4, 5), w=normal(4, 3, 3)))


def pooled(reducer, x, size, stride, pads, dilation=1, fill=np.nan):
    return reducer(windows(x, size, stride, pads, dilation, fill), axis=(-2, -1))


POOLS = {
    "max_pool(x, 2)": lambda x: pooled(np.max, x, (2, 2), 2, [(0, 0)] * 2),
    "max_pool(x, 3, stride=2, padding=1)": lambda x: pooled(np.nanmax, x, (3, 3), 2, [(1, 1)] * 2),
    "max_pool(x, [2, 3], 1, dilation=2)": lambda x: pooled(np.max, x, (2, 3), 1, [(0, 0)] * 2, 2),
    "max_pool(x, 2, ceil_mode=true)": lambda x: pooled(np.nanmax, x, (2, 2), 2, [(0, 1), (0, 0)]),
    "max_pool(x, 2, padding=1, ceil_mode=true)": lambda x: pooled(
        np.nanmax, x, (2, 2), 2, [(1, 0), (1, 1)]
    ),
    "avg_pool(x, [3, 2])": lambda x: pooled(np.mean, x, (3, 2), (3, 2), [(0, 0)] * 2),
    "avg_pool(x, x.shape[2:], stride=1)": lambda x: x.mean((2, 3), keepdims=True),
    "avg_pool(x, 3, 1, padding=1)": lambda x: pooled(np.mean, x, (3, 3), 1, [(1, 1)] * 2, fill=0),
    "avg_pool(x, 3, 1, padding=1, count_include_pad=false)": lambda x: pooled(
        np.nanmean, x, (3, 3), 1, [(1, 1)] * 2
    ),
    "avg_pool(x, 3, 2, padding=1, ceil_mode=true)": lambda x: pooled(
        np.nanmean, np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), 2, [(0, 0), (0, 1)]
    ),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("expression", POOLS)
def test_pool(expression, named):
    x = normal(2, 3, 7, 6) - 3
    assert_same(value_of(expression, named, x=x), POOLS[expression](x))


def test_strides_and_padding_cost_the_reference_no_memory():
    x, far = normal(1, 1, 2, 2), 2**20
    pooled, padded = value_of(f"max_pool(x, 2, {far}), conv(x, x, None, {far}, {far})", x=x)
    assert_same(pooled, x.max(keepdims=True))
    assert_same(padded, np.pad((x * x).sum(keepdims=True), [(0, 0), (0, 0), (1, 1), (1, 1)]))
