"""The reads and writes of global memory, which decide the way that neighbouring threads go."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fusec.dialects import term
from fusec.dialects.analysis import by_stride, is_window, offset, typical, volume
from fusec.dialects.index import Axis, Index, Shape, axes_of, estimate, stride
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.term import Axes, Term
from fusec.dtypes import DType
from fusec.lowering.gpu.runs import WIDEST_ACCESS, Run, any_run, guarded_reads

MOST_LANES = 8


@dataclass(frozen=True)
class Access:
    offset: Index
    dtype: DType
    conditions: Shape | None
    """None if it cannot be made ahead of its use, and so is never wide."""
    bytes: int
    is_window: bool = False

    def fastest(self, axes: Iterable[Axis]) -> Axis | None:
        """The axis along which it takes the shortest steps. The last wins a tie."""
        moving = [axis for axis in axes if stride(self.offset, axis)]
        return by_stride(moving, self.offset)[-1] if moving else None

    def step(self, axis: Axis) -> float:
        return abs(estimate(stride(self.offset, axis) or 0)) or float("inf")

    def width(self, run: Run) -> int:
        if self.conditions is None:
            return 1
        return run.given(*self.conditions).access_width(self.offset, self.dtype)


def reads_of(root: Term, inner: Sequence[ComputeOp] = ()) -> list[Access]:
    """Those of `inner` stages aside."""
    known = guarded_reads(root)
    for node in term.walk(root):
        if isinstance(node, term.Reduce):
            known |= guarded_reads(node.body)
    return [
        Access(
            offset(read),
            read.dtype,
            known.get(read),
            min(typical(volume(read.axes)), typical(read.tensor.size)) * read.dtype.bytes,
            is_window(read),
        )
        for read in term.reads(root)
        if read.value.owner not in inner
    ]


def store_of(stage: ComputeOp) -> Access:
    tensor = stage.tensor
    return Access(tensor.offset(stage.nest.store), tensor.dtype, (), typical(tensor.bytes))


def accesses_of(stage: ComputeOp, kernel: KernelOp) -> list[Access]:
    stored = [store_of(stage)] if stage.result in kernel.yielded else []
    return stored + reads_of(stage.nest.body, kernel.stages)


def largest(accesses: Iterable[Access], over: Iterable[Axis] | None = None) -> Access | None:
    """Among those that move with some axis of `over`, if that is given."""
    axes = None if over is None else set(over)
    moving = (each for each in accesses if axes is None or axes & axes_of(each.offset))
    return max(moving, key=lambda each: each.bytes, default=None)


def in_order(axes: Axes, access: Access | None) -> Axes:
    return by_stride(axes, access.offset) if access else axes


def best_lanes(accesses: Sequence[Access], axes: Axes, most: int = MOST_LANES) -> int:
    """The widest access that any sizeable operand allows along `axes`."""
    lead = largest(accesses, axes)
    sizeable = [each for each in accesses if lead and 8 * each.bytes >= lead.bytes]
    lanes = min(most, WIDEST_ACCESS // min((each.dtype.bytes for each in sizeable), default=16))
    while lanes > 1 and all(each.width(any_run(axes, lanes)) < lanes for each in sizeable):
        lanes //= 2
    return lanes
