"""Rules for what is written around a softmax, by std.fg or by an exporter."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from fusec.compiler.graph_passes.rewriter import Rewriter
from fusec.dialects.attributes import Tensor, tensor_of
from fusec.dialects.graph import CastOp, MapOp, ReduceOp, TensorOp
from fusec.dtypes import DType


def _operands(value: SSAValue, name: str) -> tuple[SSAValue, ...]:
    """Those of the elementwise operation `name`, if that is what makes `value`."""
    op = value.owner
    return tuple(op.operands) if isinstance(op, MapOp) and op.op.data == name else ()


def _holds(wide: DType, dtype: DType) -> bool:
    return wide is dtype or wide.bytes > dtype.bytes


def _uncast(value: SSAValue, harmless: Callable[[DType, DType], bool] = _holds) -> SSAValue:
    """Goes back through casts between floats. `harmless` judges their result and operand types."""
    while isinstance(op := value.owner, CastOp):
        types = op.tensor.dtype, op.tensors[0].dtype
        if not (all(each.is_float for each in types) and harmless(*types)):
            break
        value = op.input
    return value


def _shifted_by_maximum(total: SSAValue) -> SSAValue | None:
    """`x - max(x)`, if `total` is the sum of its exponentials over the same axes."""
    if not (isinstance(summed := total.owner, ReduceOp) and summed.kind.data == "sum"):
        return None
    shifted = next(iter(_operands(summed.input, "exp")), None)
    # However the differences are rounded, the largest stays 0. The maximum itself must be exact.
    if shifted is None or not (operands := _operands(_uncast(shifted, lambda _, __: True), "sub")):
        return None
    x = _uncast(operands[0])
    peak = _uncast(operands[1], lambda result, _: _holds(result, tensor_of(x).dtype)).owner
    if not (isinstance(peak, ReduceOp) and peak.kind.data == "max" and peak.axes == summed.axes):
        return None
    fits = _uncast(peak.input) is x and peak.tensors[0].shape == summed.tensors[0].shape
    return shifted if fits else None


def log_of_total(op: TensorOp, rewriter: Rewriter) -> SSAValue | None:
    """`log(sum(exp(x - max(x))))` as `log1p` of the sum without one of its ones.

    Otherwise the log-probability of a confident prediction would round to zero.
    """
    if not _operands(op.result, "log") or (shifted := _shifted_by_maximum(op.operands[0])) is None:
        return None
    summed = op.operands[0].owner
    assert isinstance(summed, ReduceOp)
    terms, total = summed.tensors[0], summed.tensor

    def apply(name: str, tensor: Tensor, *operands: SSAValue) -> SSAValue:
        return rewriter.build(MapOp.of(operands, tensor, op=name), op)

    def add_up(values: SSAValue) -> SSAValue:
        return rewriter.build(
            ReduceOp.of([values], total, kind="sum", axes=summed.axes.data), summed
        )

    zero, one = (rewriter.full(n, Tensor(total.dtype, ()), op) for n in (0, 1))
    is_top = apply("eq", Tensor(DType.BOOL, terms.shape), shifted, zero)
    rest = add_up(apply("where", terms, is_top, zero, summed.input))
    ties = apply("sub", total, add_up(apply("where", terms, is_top, one, zero)), one)
    return apply("log1p", op.tensor, apply("add", total, rest, ties))
