"""Fourier transforms, as products with a matrix of cosines."""

import math

import numpy as np

from fusec.compiler.builder import contractions, indexing, views, windows
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, arange, cast, widen
from fusec.compiler.onnx.context import Known
from fusec.compiler.onnx.errors import fixed, supported
from fusec.compiler.onnx.node import Node, operator
from fusec.compiler.onnx.operators.arithmetic import add, div, mul, ramp, sub, trailed, where
from fusec.dialects import scalar
from fusec.dialects.graph import replaced
from fusec.dialects.index import Index, Shape
from fusec.dtypes import DType

MAX_LENGTH = 4096
"""Of a transform. Its matrix, and its time, grow with the square."""
MAX_MEL_WEIGHTS = 2**24


def _parts(x: Value) -> int:
    """1 for real numbers and 2 for complex ones."""
    ensure(x.rank > 1 and fixed(x.shape[-1]) in (1, 2), f"the last axis of {x} should be 1 or 2")
    return fixed(x.shape[-1])


def _matrix(node: Node, length: Index, shape: Shape, sign: int, dtype: DType) -> Value:
    """`exp(sign * 2 pi i * n * k / length)`, as a real matrix [n, part, k, part]."""
    builder, (rows, parts_in, columns, parts_out) = node.builder, shape
    past = f"a length of {length} is past the limit of {MAX_LENGTH}"
    supported(not builder.proves(length - MAX_LENGTH - 1), past)
    builder.require(MAX_LENGTH - length, past)
    builder.require(length - 1, f"the length {length} is not positive")
    is_constant = all(isinstance(each, int) for each in (length, *shape))
    # Angles are integers, with `length` to a right angle, until they are folded into the two
    # quadrants around zero. So they lose no digits, and the zeros of the cosine are exact.
    turns = sub(ramp(builder, parts_out, length), trailed(ramp(builder, parts_in, length), 1))
    angles = apply("mod", add(trailed(ramp(builder, length, -4 * sign), 2), turns), 4 * length)
    folded = sub(apply("abs", sub(angles, 2 * length)), length)
    radians = mul(div(cast(folded, DType.F64 if is_constant else dtype), length), math.pi / 2)
    powers = apply("mod", mul(trailed(arange(builder, rows), 1), arange(builder, columns)), length)
    matrix = views.swapaxes(indexing.take(cast(apply("sin", radians), dtype), powers, 0), 1, 2)
    if is_constant:
        return builder.constant(node.context.demand(matrix, "matrix", numbers=True), "fourier")
    return matrix


@operator("DFT")
def dft(
    node: Node,
    x: Value,
    dft_length: Index | None = None,
    axis: int | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Value:
    # ONNX's cases for it expect one FFT's rounding errors, which an exact result does not match.
    supported(onesided or not inverse, "an inverse transform to complex numbers is not supported")
    axis = x.axis((1 if node.version < 20 else -2) if axis is None else axis)
    ensure(axis < x.rank - 1, f"the last axis of {x} is no signal")
    parts, extent, to_real = _parts(x), x.shape[axis], inverse and onesided
    ensure(not onesided or parts == 1 + inverse, f"a one-sided transform cannot take {x}")
    length = (2 * (extent - 1) if to_real else extent) if dft_length is None else dft_length
    rows = node.builder.minimum(extent, length // 2 + 1 if to_real else length)
    result = (length, 1) if to_real else (length // 2 + 1 if onesided else length, 2)
    wide = widen(x)
    matrix = _matrix(node, length, (rows, parts, *result), 1 if inverse else -1, wide.dtype)
    signals = views.swapaxes(views.section(wide, axis, 0, rows), axis, -2)
    if to_real:  # A frequency stands for its mirror image too, unless it is its own.
        own = apply("eq", apply("mod", ramp(node.builder, rows, 2), length), 0)
        signals = where(trailed(own, 1), signals, mul(signals, 2))
    matrix = views.flatten(views.flatten(matrix, 2), 0, 1)
    y = contractions.matmul(views.flatten(signals, -2), matrix)
    y = views.swapaxes(views.reshaped(y, replaced(y.shape, y.rank - 1, *result)), axis, -2)
    return cast(div(y, length) if inverse else y, x.dtype)


@operator("STFT")
def stft(
    node: Node,
    signal: Value,
    frame_step: int,
    window: Value | None = None,
    frame_length: Index | None = None,
    *,
    onesided: bool = True,
) -> Value:
    """A convolution, so the frames are never copied out."""
    x = trailed(widen(signal), signal.rank == 2)  # PyTorch leaves out the last axis.
    ensure(x.rank == 3, f"{signal} is not [batch, length, 1 or 2]")
    parts = _parts(x)
    ensure(parts == 1 or not onesided, f"a one-sided transform cannot take {signal}")
    length = (window.shape[0] if window else x.shape[1]) if frame_length is None else frame_length
    bins = length // 2 + 1 if onesided else length
    matrix = _matrix(node, length, (length, parts, bins, 2), -1, x.dtype)
    weights = views.transpose(views.flatten(matrix, 2))
    if window:
        window = views.conform(window, (length,), f"{window} does not fit frames of {length}")
        weights = mul(weights, widen(window))
    y = views.swapaxes(windows.conv(views.swapaxes(x, 1, 2), weights, stride=frame_step), 1, 2)
    return cast(views.reshaped(y, (*y.shape[:2], bins, 2)), signal.dtype)


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: int,
    dft_length: int,
    sample_rate: int,
    lower_edge_hertz: float,
    upper_edge_hertz: float,
    *,
    output_datatype: DType = DType.F32,
) -> Known:
    """Triangles whose corners lie on whole bins. As in ONNX, they stop short of the upper edge."""
    ensure(min(bands, dft_length, sample_rate) > 0, "its sizes and its rate must be positive")
    ensure(0 <= lower_edge_hertz <= upper_edge_hertz < math.inf, "its edges are out of order")
    count = dft_length // 2 + 1
    supported(
        count * bands <= MAX_MEL_WEIGHTS, f"it is past the limit of {MAX_MEL_WEIGHTS} weights"
    )
    edges = (math.log1p(hertz / 700) for hertz in (lower_edge_hertz, upper_edge_hertz))
    hertz = 700 * np.expm1(np.linspace(next(edges), next(edges), bands + 2, endpoint=False))
    corners = (dft_length + 1) * hertz // sample_rate
    ensure(corners[-1] <= count, "its upper edge is past half of the sample rate")
    offsets, widths = np.arange(count)[:, None] - corners[1:-1], np.maximum(np.diff(corners), 1)
    weights = np.maximum(1 - np.abs(offsets) / np.where(offsets < 0, widths[:-1], widths[1:]), 0)
    return Known(scalar.cast(weights, output_datatype), "mel_weights")
