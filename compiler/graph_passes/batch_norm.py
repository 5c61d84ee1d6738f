"""Folding a scale and a shift per output channel into a contraction's weights and bias."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.compiler.graph_passes.rewriter import Rewriter, uniform_value
from fusec.dialects.attributes import tensor_of
from fusec.dialects.graph import ConvGradInputOp, ConvOp, EinsumOp, MapOp, TensorOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dtypes import Array, DType

Contraction = ConvOp | ConvGradInputOp | EinsumOp


@dataclass(frozen=True)
class FoldBatchNorm(Pass):
    """Absorbs `+ - * /` by constants into `contraction + bias`, one operation at a time.

    Half types are left alone, as a scaled weight would lose digits or range. So are weights that
    something else reads, which would be stored twice. Their scale fuses as an epilogue instead.
    """

    name = "fold-batch-norm"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        def counted(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
            with np.errstate(all="ignore"):
                folded = _absorb(op, rewriter)
            statistics.nodes_fused += folded is not None
            return folded

        Rewriter(module, compilation).sweep(counted, statistics)


class Affine(NamedTuple):
    """`input * scale + shift`, with both constants in f64 and of the input's rank."""

    input: SSAValue
    scale: Array | None
    shift: Array | None


def _as_affine(op: object, rewriter: Rewriter) -> Affine | None:
    """The operation as an affine step, if it is one and nothing else reads its input."""
    if not isinstance(op, MapOp) or op.tensor.dtype not in (DType.F32, DType.F64):
        return None
    match op.op.data, [_constant(operand, op.tensor.rank, rewriter) for operand in op.operands]:
        case "add" | "mul" as name, [None, np.ndarray() as c] | [np.ndarray() as c, None]:
            scale, shift = (None, c) if name == "add" else (c, None)
        case "sub", [None, np.ndarray() as c]:
            scale, shift = None, -c
        case "div", [None, np.ndarray() as c]:
            scale, shift = 1 / c, None
        case _:
            return None
    x = next(x for x in op.operands if _constant(x, op.tensor.rank, rewriter) is None)
    return Affine(x, scale, shift) if x.has_one_use() and tensor_of(x) == op.tensor else None


def _constant(value: SSAValue, rank: int, rewriter: Rewriter) -> Array | None:
    """A constant that varies along at most one dimension."""
    number = uniform_value(value)
    array = rewriter.data(value) if number is None else np.asarray(number)
    if array is None or array.size != max(array.shape, default=1):
        return None
    return np.array(array, np.float64, ndmin=rank)


def _absorb(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    step = _as_affine(op, rewriter)
    if step is None:
        return None
    contraction, shift, sources = step.input.owner, step.shift, [op]
    if isinstance(contraction, MapOp):
        bias = _as_affine(contraction, rewriter)
        if bias is None or bias.shift is None:
            return None
        shift = bias.shift * step.scale if step.shift is None else bias.shift + step.shift
        contraction, sources = bias.input.owner, [contraction, op]
    elif step.scale is None:
        return None  # It is `contraction + bias` already.
    if not isinstance(contraction, Contraction):
        return None
    if shift is not None:
        shift = shift.astype(op.tensor.dtype.numpy)
        if not np.isfinite(shift).all() or shift.size != max(shift.shape, default=1):
            return None

    result = contraction.result
    if step.scale is not None:
        result = _scaled(contraction, step.scale, op, rewriter)
    if result is None or shift is None:
        return result
    biased = MapOp.of([result, rewriter.weight(shift, sources[0])], op.tensor, op="add")
    return rewriter.build(biased, *sources)


def _scaled(op: Contraction, scale: Array, step: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    """The contraction with its result multiplied by `scale`, if its weights can take that."""
    for position in (1, 0) if isinstance(op, EinsumOp) else (1,):
        weights = rewriter.data(op.operands[position])
        if weights is None or not op.operands[position].has_one_use():
            continue
        factors = _factors(op, position, weights.shape, scale)
        if factors is None:
            continue
        scaled = np.multiply(weights, factors, out=np.empty_like(weights, subok=False))
        if np.isfinite(scaled).all():
            copy = op.clone(clone_name_hints=False)
            copy.operands[position] = rewriter.weight(scaled, op)
            return rewriter.build(copy, op, step)
    return None


def _factors(op: Contraction, position: int, shape: tuple[int, ...], scale: Array) -> Array | None:
    """`scale` arranged to broadcast to the weights, or None if it varies where they do not."""
    if scale.size == 1:
        return scale.reshape(())
    axis, scale, along = int(np.argmax(scale.shape)), scale.ravel(), 0
    if isinstance(op, EinsumOp):
        along = op.labels[position].find(op.labels[2][axis])
        if along < 0 or shape[along] != scale.size:
            return None
    elif axis != 1:
        return None
    elif isinstance(op, ConvGradInputOp):
        # Each group has its own rows of weights, and its result's channels are their columns.
        rows = scale.reshape(op.groups.data, shape[1]).repeat(shape[0] // op.groups.data, axis=0)
        return rows.reshape(rows.shape + (1,) * (len(shape) - 2))
    return scale.reshape([-1 if dim == along else 1 for dim in range(len(shape))])
