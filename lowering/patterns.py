"""Names what a kernel does, for people. Nothing in the compiler depends on these names."""

from fusec.dialects import term
from fusec.dialects.analysis import Contraction
from fusec.dialects.index import Axis, axes_of, substitute
from fusec.dialects.nest import KernelOp, Nest


def _slides(nest: Nest) -> bool:
    """Whether a window moves over some tensor: one index mixes a position and a tap."""
    reduced = set(nest.reduced)
    positions = {axis for axis in nest.axes if not _counts_parts(nest, axis)}
    used = (axes_of(index) for read in nest.reads for index in read.indices)
    return any(axes & reduced and axes & positions for axes in used)


def _counts_parts(nest: Nest, axis: Axis) -> bool:
    """Whether it only says which part of a split reduction is meant."""
    if len(nest.reduced) != 1:
        return False
    (step,), indices = nest.reduced, [index for read in nest.reads for index in read.indices]
    later = {step: step + step.extent}
    return all(substitute(each, later) == substitute(each, {axis: axis + 1}) for each in indices)


def pattern_of(kernel: KernelOp) -> str:
    nests = [stage.nest for stage in kernel.stages]
    products = [nest for nest in nests if Contraction.match(nest)]
    reductions = [nest for nest in nests if nest.reduction and nest not in products]
    if isinstance(sweep := nests[0].body, term.Sweep):
        return sweep.kind
    if len(products) > 1 and reductions:
        if any(map(_slides, reductions)):
            return "convolution chain"
        return "attention" if len(products) == 2 else "matmul chain"
    if products:
        name = "convolution" if any(map(_slides, products)) else "matmul"
        return f"{name} chain" if len(products) > 1 else name
    if reductions:
        return "window" if any(map(_slides, reductions)) else "reduction"
    gathers = any(isinstance(node, term.Lookup) for nest in nests for node in nest.nodes)
    return "gather" if gathers else "elementwise"
