"""A plan with its sizes filled in, for one device."""

from functools import cached_property

from fusec.errors import FusecError
from fusec.runtime import memory
from fusec.runtime.gpu.arena import Region, lay_out
from fusec.runtime.gpu.arrays import WIDEST_ACCESS, require_buffer, require_memory
from fusec.runtime.gpu.dependencies import overlapping
from fusec.runtime.gpu.device import Device, MapLayout
from fusec.runtime.gpu.parameters import Parameters
from fusec.runtime.plan import TensorMap
from fusec.runtime.signature import Signature
from fusec.runtime.sizes import Sizes

NARROW_INDEX_LIMIT = 1 << 31
_LONGEST_MAP = (1 << 31) - 1
"""Along any dimension: kernels give the copy engine signed 32-bit coordinates."""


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
        self.running = running = frozenset(tasks for tasks, groups in self.groups.items() if groups)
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
        layout = lay_out((region for region in regions if region.size), device.limits)
        self.banks = layout.banks
        self.places = [layout.places[each] if each.size else None for each in regions]
        """For each of the parameters' regions, a bank and an offset in it, unless it is empty."""
        self._region_bytes = [each.size for each in regions]
        self.layouts = [
            None if running.isdisjoint(uses.tasks) else _layout(mapped.form, sizes)
            for mapped, uses in parameters.maps.items()
        ]
        """For each of the parameters' tensor maps, unless no launch needs it."""

        needs = [*layout.banks, *(tensor.bytes for tensor in self.tensors)]
        require_memory(device, weight_bytes + sum(needs), sizes.description)
        require_buffer(device, max(needs, default=0), f"a tensor of {sizes.description}")

    @cached_property
    def overlaps(self) -> frozenset[tuple[int, int]]:
        """The pairs of the parameters' regions that share bytes."""
        return overlapping(self.places, self._region_bytes)


def _layout(form: TensorMap, sizes: Sizes) -> MapLayout:
    lengths = tuple(sizes[each] or 1 for each in form.sizes)  # A map cannot be empty.
    if max(lengths) > _LONGEST_MAP:
        raise FusecError(
            f"{sizes.description} has a tensor with {max(lengths)} elements along one axis, and a "
            f"tensor map (TMA) allows {_LONGEST_MAP}; use smaller sizes, or compile with "
            "`--algorithm specialised`"
        )
    strides = tuple(sizes[each] for each in form.strides)
    return MapLayout(
        form.element_bytes, lengths, strides, form.box, form.lower, form.upper, form.steps
    )
