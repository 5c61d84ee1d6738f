"""One sweep over a model, replacing operations by a rule."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from fusec.dialects import scalar
from fusec.dialects.attributes import Tensor
from fusec.dialects.graph import FullOp, TensorOp, WeightOp, model_of
from fusec.dialects.locations import merge_locations
from fusec.dialects.passes import Compilation, Statistics
from fusec.dtypes import Array, DType, Number

Rule = Callable[[TensorOp, "Rewriter"], SSAValue | None]
"""Gives a value to use instead of the operation's result, or builds nothing and gives None."""


def uniform_value(value: SSAValue) -> Number | None:
    """The number that `value` holds everywhere, if it is known to."""
    op = value.owner
    return scalar.as_number(op.value.data, op.tensor.dtype) if isinstance(op, FullOp) else None


class Rewriter:
    """Builds replacements, and erases the operations and weights that they leave unused."""

    def __init__(self, module: ModuleOp, compilation: Compilation) -> None:
        self._block, self._compilation = model_of(module).body.block, compilation
        self._readers = Counter(op.key.data for op in self._block.ops if isinstance(op, WeightOp))
        self._built: list[TensorOp] = []

    def sweep(self, rule: Rule, statistics: Statistics) -> None:
        """Apply `rule` to each operation in order, and to whatever it builds."""
        originals = set(self._block.ops)
        op = self._block.first_op
        while op is not None:
            following = op.next_op
            if isinstance(op, TensorOp) and (value := rule(op, self)) is not None:
                following = next(iter(self._built), following)
                self._replace(op, value)
            op = following
        remaining = set(self._block.ops)
        gone, new = len(originals - remaining), len(remaining - originals)
        # An operation that has a new one in its place is modified, not removed.
        statistics.nodes_modified += min(gone, new)
        statistics.nodes_removed += gone - min(gone, new)

    def data(self, value: SSAValue) -> Array | None:
        """The elements of a weight, if it is one and they are at hand."""
        op = value.owner
        return self._compilation.weights.get(op.key.data) if isinstance(op, WeightOp) else None

    def build(self, op: TensorOp, *sources: Operation) -> SSAValue:
        """Add an operation that does the work of `sources`."""
        op.location = merge_locations(source.location for source in sources)
        self._built.append(op)
        return op.result

    def full(self, value: Number, tensor: Tensor, source: Operation) -> SSAValue:
        number = scalar.as_number(value, tensor.dtype)
        return self.build(FullOp.of((), tensor, value=number), source)

    def weight(self, array: Array, source: Operation) -> SSAValue:
        """Add a weight, named after one that `source` reads."""
        dtype = DType.of(array.dtype)
        assert dtype is not None
        owners = (operand.owner for operand in source.operands)
        hint = next((op.key.data for op in owners if isinstance(op, WeightOp)), "constant")
        key = self._compilation.add_weight(hint.partition("#")[0], np.asarray(array))
        self._readers[key] += 1
        return self.build(WeightOp.of((), Tensor(dtype, array.shape), key=key), source)

    def _replace(self, op: TensorOp, value: SSAValue) -> None:
        self._block.insert_ops_before(self._built, op)
        self._built = []
        op.result.replace_all_uses_with(value)
        unused = [op]
        while unused:
            dead = unused.pop()
            producers = dict.fromkeys(operand.owner for operand in dead.operands)
            self._block.erase_op(dead)
            unused += (p for p in producers if isinstance(p, TensorOp) and not p.result.uses)
            if isinstance(dead, WeightOp):
                self._readers[dead.key.data] -= 1
                if not self._readers[dead.key.data]:
                    self._compilation.weights.pop(dead.key.data, None)
