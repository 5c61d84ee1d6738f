"""Works out, at compile time, tensors that are made from constants and shapes.

Operators know nothing of this. They emit their usual graph operations, and those are evaluated
here, on arrays whose elements may be expressions of named dimensions.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from fusec.compiler import reference
from fusec.compiler.onnx.assuming import SMALL, AssumingBuilder
from fusec.compiler.onnx.symbolic import Algebra, Element, Opaque, opaque
from fusec.dialects import graph, scalar
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import Expr
from fusec.dtypes import Array, Number

_MOVES = (
    graph.ReshapeOp
    | graph.TransposeOp
    | graph.BroadcastOp
    | graph.SliceOp
    | graph.PadOp
    | graph.ConcatOp
    | graph.TakeOp
    | graph.TakeAlongOp
)


class Folder:
    def __init__(self, builder: AssumingBuilder, *, assume: bool) -> None:
        self._builder = builder
        self._algebra = Algebra(builder, assume=assume)
        self._known: dict[SSAValue, Array | Opaque] = {}

    def elements(self, value: SSAValue) -> Array | Opaque:
        """Of a tensor that depends on no input's value. Only numbers give a numeric array."""
        pending = [value]
        while pending:
            current = pending[-1]
            if current in self._known:
                pending.pop()
            elif (tensor := tensor_of(current)).size == 0:
                named = [extent for extent in tensor.shape if isinstance(extent, Expr)]
                shape: Any = tensor.shape
                self._known[current] = (
                    opaque(named) if named else np.zeros(shape, tensor.dtype.numpy)
                )
            else:
                op = current.owner
                assert isinstance(op, graph.TensorOp)
                if missing := [operand for operand in op.operands if operand not in self._known]:
                    pending += missing
                else:
                    self._known[current] = self._evaluate(op)
        return self._known[value]

    def _evaluate(self, op: graph.TensorOp) -> Array | Opaque:
        if isinstance(op, graph.WeightOp):
            return self._builder.weights[op.key.data]
        if isinstance(op, graph.SizeOp):
            return _tidied(np.array(op.value.data, object), op)
        operands = [self._known[operand] for operand in op.operands]
        arrays = [each for each in operands if not isinstance(each, Opaque)]
        symbolic = [each for each in arrays if each.dtype == object]
        named = [size for size in op.sizes if isinstance(size, Expr)]
        if not named and len(arrays) == len(operands):
            if not symbolic:
                return reference.evaluate_op(op, arrays, {})
            size = op.tensor.size
            small = isinstance(size, int) and size <= SMALL * SMALL
            if small and (result := self._on_expressions(op, arrays)) is not None:
                return _tidied(np.asarray(result, object), op)
        unknown = [each for each in operands if isinstance(each, Opaque)]
        return opaque([*named, *unknown, *(item for each in symbolic for item in each.flat)])

    def _on_expressions(self, op: graph.TensorOp, arrays: Sequence[Array]) -> Any:
        dtypes = [each.dtype for each in op.tensors]
        if isinstance(op, graph.MapOp):
            return _each(partial(self._algebra.apply, op.op.data, dtypes), arrays)
        if isinstance(op, graph.CastOp):
            return _each(
                partial(self._algebra.cast, source=dtypes[0], goal=op.tensor.dtype), arrays
            )
        if isinstance(op, graph.ReduceOp) and arrays[0].size and op.tensor.size == 1:
            combine = partial(self._algebra.apply, scalar.REDUCERS[op.kind.data], dtypes * 2)
            return np.array(reduce(combine, arrays[0].flat), object, ndmin=op.tensor.rank)
        if isinstance(op, graph.ConcatOp):
            return np.concatenate([each.astype(object) for each in arrays], op.axis.data)
        if isinstance(op, _MOVES) and all(each.dtype != object for each in arrays[1:]):
            return reference.compute(op, arrays, {})
        return None


def _each(function: Callable[..., Element], arrays: Sequence[Array]) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*(each.astype(object) for each in arrays))


def _tidied(elements: Array, op: graph.TensorOp) -> Array:
    numeric = all(isinstance(each, Number) for each in elements.flat)
    return elements.astype(op.tensor.dtype.numpy) if numeric else elements
