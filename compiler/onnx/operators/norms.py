"""Softmax and the norms. ONNX's own bodies for several of them lose digits, so std.fg serves."""

from fusec.compiler.builder import reductions, views
from fusec.compiler.builder.core import Value, ensure
from fusec.compiler.builder.elementwise import apply, cast, widen
from fusec.compiler.onnx.errors import supported
from fusec.compiler.onnx.node import Ints, Node, operator
from fusec.compiler.onnx.operators.arithmetic import along, trailed
from fusec.dtypes import DType


def _from(x: Value, axis: int) -> Ints:
    return tuple(range(x.axis(axis), x.rank))


def _stashed(x: Value, stash_type: DType) -> Value:
    """Statistics are never less precise than f32, or than the input."""
    return cast(x, DType.F64) if stash_type is DType.F64 else widen(x)


def _per_channel(parameter: Value, x: Value) -> Value:
    return views.reshape(cast(parameter, x.dtype), (-1, *[1] * (x.rank - 2)))


@operator("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node, x: Value, *, axis: int | None = None) -> Value:
    """Before opset 13, the axis and all those after it count as one."""
    merges = node.version < 13
    axis = x.axis((1 if merges else -1) if axis is None else axis)
    if x.tensor.size == 0:
        return x
    rows = views.flatten(x, axis) if merges else x
    if node.op_type == "Hardmax":
        best = reductions.arg_extreme("max", rows, axis, keepdims=True)
        y = cast(apply("eq", along(rows, axis, rows.rank), best), x.dtype)
    else:
        y = node.call("softmax" if node.op_type == "Softmax" else "log_softmax", rows, axis)
    return views.reshaped(y, x.shape)


@operator("LayerNormalization")
def layer_norm(
    node: Node,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = DType.F32,
) -> list[Value]:
    wide, axes = _stashed(x, stash_type), _from(x, axis)
    parameters = (each and cast(each, wide.dtype) for each in (scale, bias))
    results = [cast(node.call("layer_norm", wide, *parameters, epsilon, axes), x.dtype)]
    if node.output_count > 1:
        spread = node.call("rsqrt", apply("add", reductions.var(wide, axes, True), epsilon))
        results += [cast(each, stash_type) for each in (reductions.mean(wide, axes, True), spread)]
    return results


@operator("RMSNormalization")
def rms_norm(
    node: Node,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = DType.F32,
) -> Value:
    wide = _stashed(x, stash_type)
    y = node.call("rms_norm", wide, cast(scale, wide.dtype), epsilon, _from(x, axis))
    return cast(y, scale.dtype)


@operator("BatchNormalization")
def batch_norm(
    node: Node,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    var: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: bool = True,
    training_mode: bool = False,
) -> list[Value]:
    supported(training_mode or node.output_count == 1, "training is supported from opset 14")
    wide = widen(x) if x.rank > 1 else views.reshape(widen(x), (-1, 1))
    wide = wide if spatial else views.flatten(wide, 1)
    scale, bias, *statistics = (
        views.conform(
            cast(views.flatten(each), wide.dtype),
            wide.shape[1:2],
            f"{each} does not fit the channels of {x}",
        )
        for each in (scale, bias, mean, var)
    )
    running: list[Value] = []
    if training_mode:
        axes = (0, *range(2, wide.rank))
        seen = [reductions.mean(wide, axes), reductions.var(wide, axes)]
        running = [
            cast(
                apply("add", apply("mul", old, momentum), apply("mul", new, 1 - momentum)),
                mean.dtype,
            )
            for old, new in zip(statistics, seen, strict=True)
        ]
        statistics = seen
    gain = apply("mul", scale, node.call("rsqrt", apply("add", statistics[1], epsilon)))
    # The mean goes first. Merged into the bias, a large one would cancel the digits of `x`.
    y = wide
    for name, parameter in (("sub", statistics[0]), ("mul", gain), ("add", bias)):
        y = apply(name, y, trailed(parameter, wide.rank - 2))
    return [cast(views.reshaped(y, x.shape), x.dtype), *running]


@operator("InstanceNormalization")
def instance_norm(
    node: Node, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> Value:
    wide = widen(x)
    parameters = (_per_channel(each, wide) for each in (scale, bias))
    return cast(node.call("layer_norm", wide, *parameters, epsilon, _from(x, 2)), x.dtype)


@operator("GroupNormalization")
def group_norm(
    node: Node,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: DType = DType.F32,
) -> Value:
    """The parameters are for each channel, or before opset 21 for each group."""
    ensure(x.rank >= 2 and num_groups > 0, f"{x} cannot have {num_groups} groups of channels")
    problem = f"{num_groups} groups do not divide the channels of {x}"
    channels = views.exact_share(x.builder, x.shape[1], num_groups, problem)
    groups = views.reshaped(
        _stashed(x, stash_type), (x.shape[0], num_groups, channels, *x.shape[2:])
    )
    layout = (num_groups, -1, *[1] * (x.rank - 2))
    parameters = (views.reshape(cast(each, groups.dtype), layout) for each in (scale, bias))
    y = node.call("layer_norm", groups, *parameters, epsilon, _from(groups, 2))
    return cast(views.reshaped(y, x.shape), x.dtype)


@operator("MeanVarianceNormalization")
def mean_variance_norm(x: Value, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    wide, over = widen(x), axes or None
    spread = apply("add", apply("sqrt", reductions.var(wide, over, True)), epsilon)
    return cast(
        apply("div", apply("sub", wide, reductions.mean(wide, over, True)), spread), x.dtype
    )


@operator("LpNormalization")
def lp_norm(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    ensure(p in (1, 2), f"p is 1 or 2, not {p}")
    wide = widen(x)
    sizes = apply("abs", wide) if p == 1 else apply("mul", wide, wide)
    norm = reductions.reduce("sum", sizes, axis, keepdims=True)
    norm = norm if p == 1 else apply("sqrt", norm)
    return cast(apply("where", apply("eq", norm, 0), 0, apply("div", wide, norm)), x.dtype)
