"""Algebra that holds for every value, NaN, infinity and signed zero included."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.compiler.graph_passes.rewriter import Rewriter, Rule, uniform_value
from fusec.compiler.graph_passes.softmax import log_of_total
from fusec.dialects import graph, scalar
from fusec.dialects.attributes import Tensor, tensor_of
from fusec.dialects.graph import BroadcastOp, CastOp, MapOp, ReshapeOp, TensorOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dtypes import DType


@dataclass(frozen=True)
class Simplify(Pass):
    """Applies the first of `RULES` that fits to each operation, until none does."""

    name = "simplify"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        Rewriter(module, compilation).sweep(_first_rule, statistics)


def _first_rule(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    return next((value for rule in RULES if (value := rule(op, rewriter)) is not None), None)


# Elementwise


def _is(value: SSAValue, number: float) -> bool:
    """Whether `value` is `number` everywhere. For floats, the sign of zero counts."""
    held = uniform_value(value)
    return held is not None and repr(held) == repr(scalar.as_number(number, tensor_of(value).dtype))


def _passed_through(op: MapOp) -> SSAValue | None:
    """The value that the operation leaves as it is."""
    match op.op.data, tuple(op.operands):
        case "mul" | "div" | "pow", (x, one) if _is(one, 1):
            return x
        case "mul", (one, x) if _is(one, 1):
            return x
        case "sub", (x, zero) if _is(zero, 0.0):
            return x
        case "add", (x, zero) if _is(zero, -0.0):  # -0.0 + 0.0 would be 0.0.
            return x
        case "add", (zero, x) if _is(zero, -0.0):
            return x
        case "neg" | "not", (x,) if isinstance(x.owner, MapOp) and x.owner.op == op.op:
            return x.owner.operands[0]
        case "where", (condition, yes, no) if uniform_value(condition) is not None or yes is no:
            return yes if uniform_value(condition) else no
        case _:
            return None


def drop_identity(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    if not isinstance(op, MapOp) or (x := _passed_through(op)) is None:
        return None
    return x if tensor_of(x) == op.tensor else rewriter.build(BroadcastOp.of([x], op.tensor), op)


def divide_by_power_of_two(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    if not (isinstance(op, MapOp) and op.op.data == "div"):
        return None
    x, divisor, dtype = op.operands[0], uniform_value(op.operands[1]), op.tensor.dtype
    if divisor is None or abs(math.frexp(divisor)[0]) != 0.5:
        return None
    if scalar.as_number(1 / divisor, dtype) * divisor != 1:  # The reciprocal is out of range.
        return None
    if abs(1 / divisor) < np.finfo(dtype.arithmetic.numpy).smallest_normal:  # It may be read as 0.
        return None
    reciprocal = rewriter.full(1 / divisor, Tensor(dtype, ()), op)
    return rewriter.build(MapOp.of([x, reciprocal], op.tensor, op="mul"), op)


def expand_power(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    """The cube and the fourth power round twice, which is still closer than `pow` need be."""
    if not (isinstance(op, MapOp) and op.op.data == "pow"):
        return None
    x, dtype = op.operands[0], op.tensor.dtype

    def apply(name: str, left: SSAValue, right: SSAValue) -> SSAValue:
        return rewriter.build(MapOp.of([left, right], op.tensor, op=name), op)

    match uniform_value(op.operands[1]):
        case 0:
            return rewriter.full(1, op.tensor, op)
        case -1 if dtype.is_float:
            return apply("div", rewriter.full(1, Tensor(dtype, ()), op), x)
        case 2:
            return apply("mul", x, x)
        case 3 | 4 as exponent if not dtype.is_half:
            square = apply("mul", x, x)
            return apply("mul", square, x if exponent == 3 else square)
        case _:
            return None


def _survives(dtype: DType, detour: DType) -> bool:
    """Whether every value comes back from a cast to `detour`."""
    if dtype.is_integer and detour.is_integer:
        return detour.bytes >= dtype.bytes
    return dtype is DType.BOOL or (detour.is_float and detour.bytes > dtype.bytes)


def drop_round_trip(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    if isinstance(op, CastOp) and isinstance(there := op.input.owner, CastOp):
        back = there.tensors[0] == op.tensor
        return there.input if back and _survives(op.tensor.dtype, there.tensor.dtype) else None
    return None


def broadcast_implicitly(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    owners = [operand.owner for operand in op.operands]
    broadcasts = [owner for owner in owners if isinstance(owner, BroadcastOp)]
    if not (isinstance(op, MapOp) and broadcasts):
        return None
    operands = [x.owner.input if isinstance(x.owner, BroadcastOp) else x for x in op.operands]
    return rewriter.build(MapOp.of(operands, op.tensor, op=op.op.data), *broadcasts, op)


def reshape_last(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    """Do elementwise work in the shape that its operand was computed in, where the two can fuse."""
    tensors = {operand for operand in op.operands if tensor_of(operand).rank}
    if not (isinstance(op, MapOp | CastOp) and len(tensors) == 1):
        return None
    reshape = tensors.pop().owner
    if not (
        isinstance(reshape, ReshapeOp)
        and isinstance(reshape.input.owner, _COMPUTED)
        and reshape.tensor.shape == op.tensor.shape
        and all(use.operation is op for use in reshape.result.uses)
    ):
        return None
    operands = [reshape.input if x is reshape.result else x for x in op.operands]
    tensor = Tensor(op.tensor.dtype, reshape.tensors[0].shape)
    properties = {"op": op.op.data} if isinstance(op, MapOp) else {}
    moved = rewriter.build(op.of(operands, tensor, **properties), op)
    return rewriter.build(ReshapeOp.of([moved], op.tensor), reshape)


_COMPUTED = MapOp | CastOp | graph.ReduceOp | graph.EinsumOp | graph.WindowOp


# Views


def drop_idle_view(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    match op:
        case ReshapeOp() | BroadcastOp() | CastOp() | graph.PadOp() | graph.ConcatOp():
            in_order = True
        case graph.TransposeOp():
            in_order = op.order.data == tuple(range(op.tensor.rank))
        case graph.SliceOp():
            in_order = set(op.start.data) <= {0} and set(op.step.data) <= {1}
        case _:
            return None
    return next((x for x in op.operands if in_order and tensor_of(x) == op.tensor), None)


def merge_views(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    inner = op.operands[0].owner if op.operands else None
    match inner, op:
        case (ReshapeOp(), ReshapeOp()) | (BroadcastOp(), BroadcastOp()):
            merged = op.of(inner.operands, op.tensor)
        case graph.TransposeOp(), graph.TransposeOp():
            order = tuple(inner.order.data[dim] for dim in op.order.data)
            merged = op.of(inner.operands, op.tensor, order=order)
        case graph.SliceOp(), graph.SliceOp():
            starts = zip(inner.start.data, inner.step.data, op.start.data, strict=True)
            start = tuple(first + step * skipped for first, step, skipped in starts)
            step = tuple(a * b for a, b in zip(inner.step.data, op.step.data, strict=True))
            merged = op.of(inner.operands, op.tensor, start=start, step=step)
        case _:
            return None
    return rewriter.build(merged, inner, op)


def pad_inside_convolution(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    """Not for pools: explicit zeros can win a maximum, and a pool's own padding cannot."""
    if not (isinstance(op, graph.ConvOp) and isinstance(pad := op.left.owner, graph.PadOp)):
        return None
    if pad.value.data != 0 or pad.tensors[0].shape[:2] != pad.tensor.shape[:2]:
        return None
    padded = graph.ConvOp.of(
        [pad.input, op.right],
        op.tensor,
        stride=op.stride.data,
        padding=tuple(a + b for a, b in zip(op.padding.data, pad.before.data[2:], strict=True)),
        dilation=op.dilation.data,
        groups=op.groups.data,
    )
    return rewriter.build(padded, pad, op)


RULES: tuple[Rule, ...] = (
    drop_idle_view,
    merge_views,
    broadcast_implicitly,
    drop_identity,
    drop_round_trip,
    divide_by_power_of_two,
    expand_power,
    reshape_last,
    pad_inside_convolution,
    log_of_total,
)
