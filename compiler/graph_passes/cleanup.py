"""Removing repeated and unused operations.

xDSL's own passes would lose the source locations of a repeat, keep repeated requirements, and
hold on to the data of unused weights.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from fusec.dialects.graph import RequireOp, TensorOp, WeightOp, model_of
from fusec.dialects.locations import merge_locations
from fusec.dialects.passes import Compilation, Pass, Statistics


@dataclass(frozen=True)
class CommonSubexpressions(Pass):
    """Keeps the first of equal operations."""

    name = "cse"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        block = model_of(module).body.block
        equals: dict[Hashable, list[Operation]] = {}
        for op in block.ops:
            if isinstance(op, TensorOp | RequireOp):
                key = (
                    type(op),
                    tuple(op.operands),
                    frozenset(op.properties.items()),
                    op.result_types,
                )
                group = equals.setdefault(key, [])
                group.append(op)
                for result, kept in zip(op.results, group[0].results, strict=True):
                    result.replace_all_uses_with(kept)
        for first, *repeats in equals.values():
            if repeats:
                first.location = merge_locations(op.location for op in (first, *repeats))
            for op in repeats:
                block.erase_op(op)
            statistics.nodes_removed += len(repeats)


@dataclass(frozen=True)
class DeadCode(Pass):
    """Removes what no output depends on, and lets go of unused weights."""

    name = "dce"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        block = model_of(module).body.block
        for op in reversed(block.ops):
            if isinstance(op, TensorOp) and not op.result.uses:
                block.erase_op(op)
                statistics.nodes_removed += 1
        used = {op.key.data for op in block.ops if isinstance(op, WeightOp)}
        for key in compilation.weights.keys() - used:
            del compilation.weights[key]
