"""How a kernel's stages relate to its rows, which are the points of its shared axes."""

from fusec.dialects.analysis import typical, volume
from fusec.dialects.bindings import kernel_bindings
from fusec.dialects.nest import ComputeOp, KernelOp, is_shared
from fusec.dialects.schedule import MatrixSoftmax, OnlineSoftmax
from fusec.dialects.target import Target
from fusec.dialects.term import Axes

LIKELY_LENGTH = 256
"""Of a row with a named length."""


def own_axes(stage: ComputeOp) -> Axes:
    return tuple(axis for axis in stage.nest.axes if not is_shared(axis))


def next_shared_number(kernel: KernelOp) -> int:
    """For naming another axis after its `r0`, `r1` and so on."""
    return max((int(axis.name[1:]) + 1 for axis in kernel.axes.data), default=0)


def divided_axes(stage: ComputeOp) -> Axes:
    """Those that a team shares out."""
    return own_axes(stage) or stage.nest.reduced


def longest_stage(kernel: KernelOp) -> ComputeOp:
    return max(kernel.stages, key=lambda op: typical(volume(divided_axes(op)), LIKELY_LENGTH))


def lone_reduction(kernel: KernelOp) -> ComputeOp | None:
    """The one stage that reduces, if the others are only more of its epilogue."""
    found = [stage for stage in kernel.stages if stage.nest.reduction]
    return found[0] if len(found) == 1 and not any(map(own_axes, kernel.stages)) else None


def spare_bindings(kernel: KernelOp, target: Target) -> int:
    """How many more buffers it could take."""
    streams = isinstance(kernel.schedule, OnlineSoftmax | MatrixSoftmax)
    taken = kernel_bindings(kernel.stages, len(kernel.axes.data), target, streams)
    return target.most_buffers - taken
