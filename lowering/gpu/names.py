"""Names for a kernel's buffers and arrays, so that its source reads like the model."""

import re

from xdsl.ir import SSAValue

from fusec.dialects.graph import WeightOp
from fusec.dialects.locations import origins
from fusec.dialects.nest import ComputeOp, KernelOp


def hint_for(value: SSAValue, role: str) -> str:
    return f"{name}_{role}" if (name := name_of(value)) else role


def name_of(value: SSAValue) -> str | None:
    """What the source calls a tensor, or else the end of a weight's key or the operation's name."""
    if value.name_hint:
        return value.name_hint
    owner = value.owner
    if isinstance(owner, KernelOp):
        return name_of(owner.yielded[owner.results.index(value)])
    if isinstance(owner, WeightOp):
        words = re.findall("[A-Za-z][A-Za-z0-9]*", owner.key.data)
        return "_".join([word for word in words if word != "packed"][-2:]) or None
    found = origins(owner.location) if isinstance(owner, ComputeOp) else ()
    name = found[-1].name if found else ""
    return name if name.isascii() and name.isalpha() else None
