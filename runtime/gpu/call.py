"""A plan with its sizes filled in, for one device."""

from math import prod
from typing import NamedTuple

from fusec.runtime import memory
from fusec.runtime.gpu.arena import Layout, Region
from fusec.runtime.gpu.arrays import WIDEST_ACCESS, require_buffer, require_memory
from fusec.runtime.gpu.device import Device
from fusec.runtime.plan import Buffer, Dispatch, Plan, Size
from fusec.runtime.sizes import Sizes

NARROW_INDEX_LIMIT = 1 << 31


class Step(NamedTuple):
    position: int
    """Among the plan's launches."""
    dispatch: Dispatch
    groups: int
    buffers: list[Buffer | Region]


class Call:
    """It holds nothing of the driver's and never changes, so threads may share it."""

    def __init__(self, plan: Plan, sizes: Sizes, device: Device) -> None:
        def locate(buffer: Buffer, size: Size) -> Buffer | Region:
            if buffer.space != "arena":
                return buffer
            return Region(sizes[buffer.position], memory.round_up(sizes[size], WIDEST_ACCESS))

        self.steps = [
            Step(position, each, groups, list(map(locate, each.buffers, each.buffer_bytes)))
            for position, each in enumerate(plan.launches)
            if isinstance(each, Dispatch) and (groups := sizes[each.tasks])
        ]
        self.dims = list(sizes.dims.values())
        reaches = (sizes[step.dispatch.reach] for step in self.steps)
        self.is_wide = max((0, *self.dims, *reaches)) >= NARROW_INDEX_LIMIT

        self.tensors = [
            (shape := sizes.shape(each), each.dtype.numpy, prod(shape) * each.dtype.bytes)
            for each in (*plan.inputs, *plan.outputs)
        ]
        """The shape, type and bytes of each input, and then of each output."""
        self.regions = {
            buffer
            for step in self.steps
            for buffer in step.buffers
            if isinstance(buffer, Region) and buffer.size
        }
        self.layout = Layout(self.regions, device.limits)

        needs = [*self.layout.banks, *(size for _, _, size in self.tensors)]
        weights = sum(weight.nbytes for weight in plan.weights)
        require_memory(device, weights + sum(needs), sizes.description)
        require_buffer(device, max(needs, default=0), f"a tensor of {sizes.description}")
