"""Refuses what no pass could bring within a target's limits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects.analysis import typical
from fusec.dialects.attributes import tensor_of
from fusec.dialects.bindings import binds_little, piece_bytes
from fusec.dialects.graph import RequireOp, WeightOp, inputs_of, model_of, outputs_of
from fusec.dialects.index import Index, at_most
from fusec.dialects.kernel import LaunchOp
from fusec.dialects.locations import origins
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.errors import FusecError

LARGEST_INDEX = (1 << 31) - 1
"""Where there is no i64."""

_SMALLER = "use smaller sizes or another target"
_FIXED = "use smaller sizes, or fix them with --dim"


class _Demand(NamedTuple):
    amount: Index
    refusal: str


@dataclass(frozen=True)
class CheckLimits(Pass):
    """A limit that only some sizes would pass becomes a requirement, which each call must meet."""

    name = "check-limits"
    takes = "kernel."

    def is_for(self, target: Target) -> bool:
        return binds_little(target) or not target.has_i64

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model, target = model_of(module), compilation.target
        launches = [op for op in model.walk() if isinstance(op, LaunchOp)]
        required: list[RequireOp] = []
        if most := piece_bytes(target):
            required += _within(most, _bytes(model, launches, most))
        if not target.has_i64:
            required += _within(LARGEST_INDEX, _indices(launches))
        for op in launches if binds_little(target) else ():
            if len(op.buffers) > target.most_buffers:
                raise too_many_buffers(op, len(op.buffers), target)
        # The model's own requirements come first, since these sizes mean nothing without them.
        end = model.body.block.last_op
        assert end is not None
        Rewriter.insert_op(required, InsertPoint.before(end))
        statistics.nodes_modified += len(required)


def operation_of(op: Operation) -> str:
    """The last source operation that it serves, which is the one that it stores."""
    return str(next(reversed(origins(op.location)), "a copy"))


def too_many_buffers(launch: LaunchOp, needed: int, target: Target) -> FusecError:
    problem = f"it needs {needed} buffers, and this target binds {target.most_buffers} at a time"
    if needed == len(launch.buffers):
        return FusecError(f"{operation_of(launch)}: {problem}; compile for another target")
    largest = max((tensor_of(value) for value in launch.buffers), key=lambda x: typical(x.bytes))
    return FusecError(
        f"{operation_of(launch)}: {problem}, of {piece_bytes(target):,} bytes each, while one of "
        f"its tensors has {typical(largest.bytes):,}; {_SMALLER}"
    )


def _within(limit: int, demands: Iterable[_Demand]) -> list[RequireOp]:
    """Layers repeat their sizes, and one that is never the largest needs no check of its own."""
    distinct: dict[Index, str] = {}
    for amount, refusal in demands:
        distinct.setdefault(amount, refusal)
    kept: dict[Index, str] = {}
    for amount, refusal in distinct.items():
        if at_most(limit + 1, amount):
            raise FusecError(refusal)
        if not any(at_most(amount, other) for other in (limit, *kept)):
            kept[amount] = refusal
    return [RequireOp.make((), nonnegative=limit - x, message=text) for x, text in kept.items()]


def _bytes(model: FuncOp, launches: Sequence[LaunchOp], most: int) -> Iterator[_Demand]:
    """The caller's tensors come first: nothing else would help if those are too large."""
    edges = {value: f"the input '{name}'" for name, value in inputs_of(model).items()}
    edges |= {value: f"the output '{name}'" for name, value in outputs_of(model).items()}
    bound: dict[SSAValue, LaunchOp] = {}
    for op in launches:
        bound.update({value: op for value in op.buffers if value not in bound})
    for value in sorted(bound, key=lambda value: value not in edges):
        tensor, owner = tensor_of(value), value.owner
        if value in edges:
            subject = edges[value]
        elif isinstance(owner, WeightOp):
            subject = f"the weight '{owner.key.data}'"
        else:
            writer = owner if isinstance(owner, Operation) and origins(owner.location) else None
            subject = f"{operation_of(writer or bound[value])}: a tensor that it stores"
        is_fixed = isinstance(tensor.bytes, int)
        size = f"{tensor.bytes:,} bytes, which is" if is_fixed else f"{tensor.bytes} bytes, here"
        yield _Demand(
            tensor.bytes,
            f"{subject} has {size} more than the {most:,} that this target binds as one buffer; "
            + (_SMALLER if is_fixed or value in edges else _FIXED),
        )


def _indices(launches: Sequence[LaunchOp]) -> Iterator[_Demand]:
    for op in launches:
        reach = op.reach.data if op.reach else 0
        yield _Demand(
            reach,
            f"{operation_of(op)}: its kernel has indices past {LARGEST_INDEX:,}, the largest on "
            f"this target; {_SMALLER if isinstance(reach, int) else _FIXED}",
        )
