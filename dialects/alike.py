"""Deep models repeat their kernels, so a decision about one is copied to those like it."""

from collections.abc import Callable, Hashable, Iterable

from xdsl.ir import SSAValue

from fusec.dialects.graph import WeightOp
from fusec.dialects.nest import KernelOp


def likeness(kernel: KernelOp) -> Hashable:
    """Equal for kernels that get the same schedule."""
    return kernel.structure(), tuple(isinstance(value.owner, WeightOp) for value in kernel.inputs)


def rewrite_alike(kernels: Iterable[KernelOp], rewrite: Callable[[KernelOp], None]) -> None:
    """`rewrite` may change a kernel's properties and those of its stages, and nothing else.

    Of the rest of the model, it may ask only which inputs are weights.
    """
    firsts: dict[Hashable, tuple[KernelOp, list[SSAValue]]] = {}
    for kernel in kernels:
        values = [*kernel.inputs, *(stage.result for stage in kernel.stages)]
        first, theirs = firsts.setdefault(likeness(kernel), (kernel, values))
        if first is kernel:
            rewrite(kernel)
            continue
        own = dict(zip(theirs, values, strict=True))
        kernel.properties = dict(first.properties)
        for stage, same in zip(kernel.stages, first.stages, strict=True):
            stage.properties = {**same.properties, "saved": stage.saved}
            if (operands := [own[value] for value in same.operands]) != list(stage.operands):
                stage.operands = operands
