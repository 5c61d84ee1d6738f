"""Plans one arena for every intermediate tensor."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects.analysis import typical
from fusec.dialects.graph import model_of, outputs_of
from fusec.dialects.kernel import AllocOp, LaunchOp
from fusec.dialects.passes import Compilation, Pass, Statistics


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
        for time, launch in enumerate(op for op in block.ops if isinstance(op, LaunchOp)):
            for value in launch.buffers:
                if isinstance(value.owner, AllocOp) and value not in outputs:
                    born = lifetimes[value.owner].start if value.owner in lifetimes else time
                    lifetimes[value.owner] = range(born, time + 1)

        extents: dict[AllocOp, range] = {}
        alive: dict[int, list[AllocOp]] = defaultdict(list)
        for op in sorted(lifetimes, key=lambda op: -typical(op.tensor.bytes)):
            neighbours = {other for time in lifetimes[op] for other in alive[time]}
            extents[op] = _lowest_gap([extents[x] for x in neighbours], typical(op.tensor.bytes))
            for time in lifetimes[op]:
                alive[time].append(op)

        below: dict[AllocOp, dict[SSAValue, None]] = defaultdict(dict)
        for stack in alive.values():
            stack.sort(key=lambda op: extents[op].start)
            for lower, upper in pairwise(stack):
                below[upper][lower.result] = None
        for op in sorted(extents, key=lambda op: extents[op].start, reverse=True):
            op.operands = list(below[op])
            op.detach()
            assert block.first_op is not None
            block.insert_op_before(op, block.first_op)
        statistics.nodes_modified += len(extents)


def _lowest_gap(taken: list[range], size: int) -> range:
    start = 0
    for extent in sorted(taken, key=lambda extent: extent.start):
        if start + size <= extent.start:
            break
        start = max(start, extent.stop)
    return range(start, start + size)
