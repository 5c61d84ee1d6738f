"""Plans one arena for every intermediate tensor."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects.analysis import typical
from fusec.dialects.graph import model_of, outputs_of
from fusec.dialects.kernel import AllocOp, LaunchOp, PythonOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.lowering.occupancy import Occupancy


@dataclass(frozen=True)
class PlanMemory(Pass):
    """Packs tensors at their typical sizes, largest first, each into the lowest gap that fits.

    The plan keeps only which tensor lies above which. That holds for any sizes, so the offsets
    follow from the named dimensions at run time.
    """

    name = "plan-memory"
    takes = "kernel."

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        model = model_of(module)
        block, outputs = model.body.block, set(outputs_of(model).values())
        lifetimes: dict[AllocOp, range] = {}
        for time, step in enumerate(op for op in block.ops if isinstance(op, LaunchOp | PythonOp)):
            for value in step.buffers:
                if isinstance(value.owner, AllocOp) and value not in outputs:
                    born = lifetimes[value.owner].start if value.owner in lifetimes else time
                    lifetimes[value.owner] = range(born, time + 1)

        sizes = {op: typical(op.tensor.bytes) for op in lifetimes}
        occupancy = Occupancy(max((life.stop for life in lifetimes.values()), default=0))
        starts = {
            op: occupancy.take_lowest(lifetimes[op], sizes[op]).start
            for op in sorted(lifetimes, key=lambda op: -sizes[op])
        }

        below: dict[AllocOp, dict[SSAValue, None]] = defaultdict(dict)
        for lower, upper in _neighbours(lifetimes, starts):
            below[upper][lower.result] = None
        for op in sorted(starts, key=starts.__getitem__, reverse=True):
            op.operands = list(below[op])
            op.detach()
            assert block.first_op is not None
            block.insert_op_before(op, block.first_op)
        statistics.nodes_modified += len(starts)


def _neighbours(
    lifetimes: dict[AllocOp, range], starts: dict[AllocOp, int]
) -> Iterator[tuple[AllocOp, AllocOp]]:
    """Tensors that are alive at once with none between them, the lower one first."""
    born: dict[int, list[AllocOp]] = defaultdict(list)
    dead: dict[int, list[AllocOp]] = defaultdict(list)
    for op, life in lifetimes.items():
        born[life.start].append(op)
        dead[life.stop].append(op)

    stack: list[AllocOp] = []

    def place(op: AllocOp) -> int:
        return bisect_left(stack, starts[op], key=starts.__getitem__)

    for time in sorted(born.keys() | dead.keys()):
        for op in dead[time]:
            del stack[place(op)]
        for op in born[time]:
            stack.insert(place(op), op)
        # Only a birth or a death makes new neighbours.
        for at in map(place, (*dead[time], *born[time])):
            yield from pairwise(stack[max(0, at - 1) : at + 2])
