"""Copies one kernel into a model of its own."""

from collections.abc import Sequence
from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.printer import Printer

from fusec.dialects import syntax
from fusec.dialects.attributes import Size, Tensor, TensorType, tensor_of
from fusec.dialects.graph import WeightOp, make_model
from fusec.dialects.index import Dim, symbols
from fusec.dialects.nest import KernelOp
from fusec.dialects.term import Lookup, Sweep
from fusec.dtypes import Array, DType


def dims_in(kernel: KernelOp) -> list[Dim]:
    indices = [extent for value in kernel.inputs for extent in tensor_of(value).shape]
    for stage in kernel.stages:
        nest = stage.nest
        indices += (*stage.tensor.shape, *nest.store, *(a.extent for a in nest.axes + nest.bound))
        indices += (index for node in nest.nodes for index in node.indices)
    found = {symbol for index in indices for symbol in symbols(index) if isinstance(symbol, Dim)}
    return sorted(found, key=lambda dim: dim.name)


def output_name(position: int) -> str:
    return f"out{position}"


class Surroundings:
    """A block with a stand-in for each input of a kernel, under no name that the model has."""

    def __init__(self, kernel: KernelOp) -> None:
        self.block, self.inputs = Block(), list[SSAValue]()
        for position, value in enumerate(kernel.inputs):
            if isinstance(value.owner, WeightOp):
                self.block.add_op(weight := WeightOp.of((), tensor_of(value), key=str(position)))
                self.inputs.append(weight.result)
            else:
                self.inputs.append(self._argument(tensor_of(value)))
        # A call reads each named dimension off an input in which it stands alone.
        alone = {extent for each in self.block.args for extent in tensor_of(each).shape}
        for dim in dims_in(kernel):
            if dim not in alone:
                self._argument(Tensor(DType.U8, (0, dim)))

    def _argument(self, tensor: Tensor) -> SSAValue:
        return self.block.insert_arg(TensorType(tensor), len(self.block.args))

    def around(self, ops: Sequence[Operation], outputs: Sequence[SSAValue]) -> ModuleOp:
        self.block.add_ops(ops)
        names = [f"in{position}" for position in range(len(self.block.args))]
        named = [(output_name(position), value) for position, value in enumerate(outputs)]
        return make_model("excerpt", self.block, names, named)


def excerpt(kernel: KernelOp) -> tuple[ModuleOp, KernelOp]:
    surroundings = Surroundings(kernel)
    stand_ins = dict(zip(kernel.inputs, surroundings.inputs, strict=True))
    copy = kernel.clone(stand_ins, clone_name_hints=False)
    for stage in copy.stages:
        stage.saved = Size(0)
    return surroundings.around([copy], copy.results), copy


def weights_of(kernel: KernelOp, weights: dict[str, Array]) -> dict[str, Array]:
    """The data of its excerpt's weights."""
    owners = enumerate(value.owner for value in kernel.inputs)
    return {str(n): weights[op.key.data] for n, op in owners if isinstance(op, WeightOp)}


def anonymous_text(kernel: KernelOp) -> str:
    """The same for equal kernels, in any model and any process."""
    stream = StringIO()
    Printer(stream).print_op(excerpt(kernel)[0])
    return without_places(stream.getvalue(), kernel)


def without_places(text: str, kernel: KernelOp) -> str:
    """The message for a bad index says where in the source it is."""
    for node in (node for stage in kernel.stages for node in stage.nest.nodes):
        if isinstance(node, Lookup | Sweep) and node.failure:
            text = text.replace(syntax.quote(node.failure), '""')
    return text
