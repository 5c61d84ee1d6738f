"""Names what a kernel does, for people. Nothing in the compiler depends on these names."""

from fusec.dialects import term
from fusec.dialects.analysis import Contraction
from fusec.dialects.index import axes_of
from fusec.dialects.nest import KernelOp, Nest


def _slides(nest: Nest) -> bool:
    """Whether a window moves over some tensor: one index mixes a position and a tap."""
    reduced = set(nest.reduced)
    used = (axes_of(index) for read in nest.reads for index in read.indices)
    return any(axes & reduced and axes & set(nest.axes) for axes in used)


def pattern_of(kernel: KernelOp) -> str:
    nests = [stage.nest for stage in kernel.stages]
    products = [nest for nest in nests if Contraction.match(nest)]
    reductions = [nest for nest in nests if nest.reduction and nest not in products]
    if isinstance(sweep := nests[0].body, term.Sweep):
        return sweep.kind
    if len(products) > 1 and reductions:
        return "attention" if len(products) == 2 else "matmul chain"
    if products:
        name = "convolution" if any(map(_slides, products)) else "matmul"
        return f"{name} chain" if len(products) > 1 else name
    if reductions:
        return "window" if any(map(_slides, reductions)) else "reduction"
    gathers = any(isinstance(node, term.Lookup) for nest in nests for node in nest.nodes)
    return "gather" if gathers else "elementwise"
