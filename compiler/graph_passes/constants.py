"""Computing at compile time what does not depend on the inputs."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.compiler.graph_passes.rewriter import Rewriter, uniform_value
from fusec.compiler.reference import evaluate_op
from fusec.dialects import graph, scalar
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import nonnegative
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dtypes import Array, DType, Number

GROWTH_BYTES = 64 * 1024
"""How much larger than the weights that it is made from a folded constant may be."""
QUANTISED_GROWTH_BYTES = 256
"""The same for 8-bit integers, which were made so to save memory."""

View = graph.ReshapeOp | graph.TransposeOp | graph.SliceOp | graph.BroadcastOp


@dataclass(frozen=True)
class FoldConstants(Pass):
    """Replaces operations on constants by their results, unless those take much more memory.

    So a large mask stays a comparison, and a large `f16` or `i8` weight is widened as it is read.
    """

    name = "fold-constants"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        Rewriter(module, compilation).sweep(_Folder().fold, statistics)
        block = graph.model_of(module).body.block
        for op in block.ops:
            if isinstance(op, graph.RequireOp) and nonnegative(op.nonnegative.data):
                block.erase_op(op)
                statistics.nodes_removed += 1


class _Folder:
    def __init__(self) -> None:
        self._generated: dict[SSAValue, Array] = {}
        """Constants that stay operations, because computing them is cheaper than loading them."""

    def fold(self, op: graph.TensorOp, rewriter: Rewriter) -> SSAValue | None:
        if (number := _uniform_result(op)) is not None:
            return rewriter.full(number, op.tensor, op)
        array = self._evaluate(op, rewriter)
        if array is None:
            return None
        if not isinstance(op, graph.FullOp) and _is_small_and_uniform(array):
            return rewriter.full(array.item(0), op.tensor, op)
        if isinstance(op, graph.WeightOp):
            return None
        if isinstance(op, graph.FullOp | graph.IotaOp | graph.BroadcastOp) or (
            isinstance(op, View) and op.input in self._generated
        ):
            self._generated[op.result] = array
            return None
        return rewriter.weight(array, op)

    def _evaluate(self, op: graph.TensorOp, rewriter: Rewriter) -> Array | None:
        if isinstance(op, graph.WeightOp):
            return rewriter.data(op.result)
        operands: list[Array] = []
        for operand in op.operands:
            array = self._generated.get(operand, rewriter.data(operand))
            if array is None:
                return None
            operands.append(array)
        weights = set(op.operands) - self._generated.keys()
        growth = op.tensor.bytes - sum(tensor_of(weight).bytes for weight in weights)
        static = all(isinstance(size, int) for size in op.sizes)
        allowed = QUANTISED_GROWTH_BYTES if _widens_bytes(op) else GROWTH_BYTES
        if static and isinstance(growth, int) and growth <= allowed:
            return evaluate_op(op, operands, {})
        return None


def _widens_bytes(op: graph.TensorOp) -> bool:
    return isinstance(op, graph.CastOp) and op.tensors[0].dtype in (DType.I8, DType.U8)


def _uniform_result(op: graph.TensorOp) -> Number | None:
    """The one number in the result, where that follows without knowing the shape."""
    if 0 in op.tensor.shape and not isinstance(op, graph.FullOp):
        return 0
    numbers = [uniform_value(operand) for operand in op.operands]
    if None in numbers:
        return None
    arrays = [np.asarray(n, each.dtype.numpy) for n, each in zip(numbers, op.tensors, strict=True)]
    if isinstance(op, graph.MapOp):
        return scalar.apply(op.op.data, *arrays).item()
    if isinstance(op, graph.CastOp):
        return scalar.cast(arrays[0], op.tensor.dtype).item()
    return numbers[0] if isinstance(op, View) else None


def _is_small_and_uniform(array: Array) -> bool:
    """Compares bits, which tell 0.0 from -0.0. Large weights are not read."""
    return array.nbytes <= GROWTH_BYTES and array.tobytes() == array.flat[:1].tobytes() * array.size
