"""Operators on 8-bit integers. A kernel widens them as it reads them."""

from typing import Any

from fusec.compiler.builder import contractions, views
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, cast
from fusec.compiler.onnx.node import Ints, operator
from fusec.compiler.onnx.operators.arithmetic import repeated, trailed
from fusec.compiler.onnx.operators.windows import conv
from fusec.compiler.onnx.tensors import element_type
from fusec.dialects.graph import replaced
from fusec.dtypes import DType


def _spread(parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point for the whole tensor, for each slice of an axis, or for blocks."""
    if parameter.tensor.size == 1 and (parameter.rank <= 1 or block_size):
        return views.reshaped(parameter, ())
    axis = x.axis(axis)
    if not block_size:
        slices = views.conform(
            parameter, [x.shape[axis]], f"{parameter} does not fit axis {axis} of {x}"
        )
        return trailed(slices, x.rank - axis - 1)
    problem = f"{parameter} does not fit {x} in blocks of {block_size}"
    ensure(parameter.rank == x.rank and block_size > 0, problem)
    blocks = parameter.shape[axis]
    x.builder.require(blocks * block_size - x.shape[axis], problem)
    parameter = views.conform(parameter, replaced(x.shape, axis, blocks), problem)
    return views.leading(repeated(parameter, axis, block_size), x.shape)


def _centred(x: Value, zero_point: Value | None, dtype: DType = DType.I32) -> Value:
    x = cast(x, dtype)
    return apply("sub", x, cast(zero_point, dtype)) if zero_point else x


def _saturated(scaled: Value, zero_point: Value | None, dtype: DType) -> Value:
    """A cast from a float saturates."""
    whole = apply("round", cast(scaled, scaled.dtype.arithmetic))
    return cast(apply("add", whole, cast(zero_point, whole.dtype)) if zero_point else whole, dtype)


@operator("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: bool = True,
) -> Value:
    """`saturate` is for 8-bit floats."""
    dtype = (
        zero_point.dtype if zero_point else element_type(output_dtype) if output_dtype else DType.U8
    )
    real = (
        element_type(precision) if precision else scale.dtype if scale.dtype.is_float else DType.F64
    )
    scaled = apply("div", cast(x, real), cast(_spread(scale, x, axis, block_size), real))
    return _saturated(scaled, zero_point and _spread(zero_point, x, axis, block_size), dtype)


@operator("DequantizeLinear")
def dequantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = element_type(output_dtype) if output_dtype else scale.dtype
    centred = _centred(x, zero_point and _spread(zero_point, x, axis, block_size), dtype.arithmetic)
    return cast(
        apply("mul", centred, cast(_spread(scale, x, axis, block_size), centred.dtype)), dtype
    )


def _by_row(parameter: Value, a: Value) -> Value:
    """A vector has one value for each row of `a`. Anything else broadcasts as it is."""
    return _spread(parameter, a, -2) if parameter.rank == 1 else parameter


def _by_column(parameter: Value) -> Value:
    return views.reshaped(parameter, ()) if parameter.shape == (1,) else parameter


@operator("MatMulInteger")
def matmul_integer(
    a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Value:
    return contractions.matmul(
        _centred(a, a_zero_point and _by_row(a_zero_point, a)),
        _centred(b, b_zero_point and _by_column(b_zero_point)),
    )


def _requantised(sums: Value, scales: tuple[Value, Value, Value], zero_point: Value) -> Value:
    first, second, result = (cast(each, DType.F32) for each in scales)
    factor = apply("div", apply("mul", first, second), result)
    return _saturated(apply("mul", cast(sums, DType.F32), factor), zero_point, zero_point.dtype)


@operator("QLinearMatMul")
def quantised_matmul(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    sums = matmul_integer(a, b, a_zero_point, b_zero_point)
    scales = _by_row(a_scale, a), _by_column(b_scale), _by_column(y_scale)
    return _requantised(sums, scales, _by_column(y_zero_point))


@operator("ConvInteger")
def conv_integer(
    x: Value,
    w: Value,
    x_zero_point: Value | None = None,
    w_zero_point: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    x = _centred(x, x_zero_point and views.reshape(x_zero_point, ()))
    w = _centred(w, w_zero_point and _spread(w_zero_point, w, 0))
    return conv(
        x, w, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides
    )


@operator("QLinearConv")
def quantised_conv(
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    w: Value,
    w_scale: Value,
    w_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
    bias: Value | None = None,
    **window: Any,
) -> Value:
    sums = conv_integer(x, w, x_zero_point, w_zero_point, **window)
    sums = apply("add", sums, _spread(bias, sums, 1)) if bias else sums
    scales = views.reshape(x_scale, ()), _spread(w_scale, sums, 1), views.reshape(y_scale, ())
    return _requantised(sums, scales, views.reshape(y_zero_point, ()))
