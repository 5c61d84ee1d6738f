"""A plan with its sizes filled in, for one device."""

from fusec.runtime import memory
from fusec.runtime.gpu.arena import Layout, Region
from fusec.runtime.gpu.arrays import WIDEST_ACCESS, require_buffer, require_memory
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.parameters import Parameters
from fusec.runtime.signature import Signature
from fusec.runtime.sizes import Sizes

NARROW_INDEX_LIMIT = 1 << 31


class Call:
    """It holds nothing of the driver's and never changes, so threads may share it."""

    def __init__(
        self,
        sizes: Sizes,
        signature: Signature,
        parameters: Parameters,
        device: Device,
        weight_bytes: int,
    ) -> None:
        self.sizes = sizes
        self.groups = {tasks: sizes[tasks] for tasks in parameters.launches}
        running = {tasks for tasks, groups in self.groups.items() if groups}
        self.dims = list(sizes.dims.values())
        reaches = (sizes[reach] for tasks, reach in parameters.reaches if tasks in running)
        self.is_wide = max((0, *self.dims, *reaches)) >= NARROW_INDEX_LIMIT

        self.tensors = signature.inputs.at(sizes) + signature.outputs.at(sizes)
        regions = [
            Region(0, 0)
            if running.isdisjoint(uses.tasks)
            else Region(sizes[offset], memory.round_up(sizes[size], WIDEST_ACCESS))
            for (offset, size), uses in parameters.regions.items()
        ]
        layout = Layout((region for region in regions if region.size), device.limits)
        self.banks = layout.banks
        self.places = [layout.places[each.offset] if each.size else None for each in regions]
        """For each of the parameters' regions, a bank and an offset in it, unless it is empty."""

        needs = [*layout.banks, *(tensor.bytes for tensor in self.tensors)]
        require_memory(device, weight_bytes + sum(needs), sizes.description)
        require_buffer(device, max(needs, default=0), f"a tensor of {sizes.description}")
