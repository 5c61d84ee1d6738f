"""Works out, at compile time, terms that read nothing but a weight."""

import numpy as np
from xdsl.ir import SSAValue

from fusec.dialects import scalar, term
from fusec.dialects.attributes import Tensor
from fusec.dialects.graph import WeightOp
from fusec.dialects.index import Axis, symbols
from fusec.dialects.passes import Compilation
from fusec.dialects.term import Apply, Axes, Cast, Change, Constant, Guard, Read, Reduce, Term, Word
from fusec.dtypes import Array
from fusec.lowering.weights import can_pack, gather, insert_weight, on_grid


def can_tabulate(root: Term) -> bool:
    """A sum or a word may be the root, and the rest is elementwise work on one read."""
    combines = isinstance(root, Word) or (isinstance(root, Reduce) and root.kind == "sum")
    nodes, axes = term.walk(root.children[0] if combines else root), (*root.axes, *root.binds)
    reads = term.reads(root)
    return (
        all(isinstance(node, Read | Apply | Cast | Constant | Guard) for node in nodes)
        and all(symbols(index).issubset(axes) for node in nodes for index in node.indices)
        and all(isinstance(axis.extent, int) for axis in axes)
        and len(reads) == 1
        and can_pack(reads[0], axes)
    )


class Tables:
    def __init__(self, compilation: Compilation, suffix: str) -> None:
        self._compilation, self._suffix = compilation, suffix
        self._made: dict[Term, SSAValue] = {}

    def read(self, root: Term, axes: Axes) -> Read:
        """The term's value, from a new weight that has a dimension for each of its `axes`."""
        plain = {a: Axis(f"d{number}", a.extent) for number, a in enumerate(axes + root.binds)}
        root = Change.renaming(plain).of_term(root)
        if root not in self._made:
            weight, compilation = term.reads(root)[0].value.owner, self._compilation
            assert isinstance(weight, WeightOp)
            name = f"{weight.key.data}.{self._suffix}"
            if (data := compilation.weights.get(weight.key.data)) is not None:
                name = compilation.add_weight(name, _tabulate(root, tuple(plain.values()), data))
            tensor = Tensor(root.dtype, tuple(axis.extent for axis in axes))
            self._made[root] = insert_weight(weight, tensor, name)
        return Read(self._made[root], axes)


def _tabulate(root: Term, axes: Axes, data: Array) -> Array:
    """`axes` ends with those that the root binds."""

    def values(node: Term) -> Array:
        operands = [values(child) for child in node.children]
        match node:
            case Read():
                return gather(data, node.indices, axes)
            case Constant():
                return np.asarray(node.value, node.dtype.numpy)
            case Cast():
                return scalar.cast(operands[0], node.dtype)
            case Apply():
                return scalar.apply(node.op, *operands)
            case Guard():
                inside, outside = operands
                for condition in node.indices:
                    inside = np.where(on_grid(condition, axes) >= 0, inside, outside)
                return inside
            case Word():
                return np.ascontiguousarray(operands[0]).view(node.dtype.numpy)[..., 0]
            case _:
                return operands[0].sum(tuple(range(-len(node.binds), 0)), node.dtype.numpy)

    return np.asarray(values(root))
