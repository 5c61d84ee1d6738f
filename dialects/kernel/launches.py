"""In the model's function: the tensors that it allocates, and the kernels that it launches."""

from collections.abc import Sequence
from typing import Self

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_region_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from fusec.dialects.attributes import Int, Size, TensorType, Text, Texts
from fusec.dialects.base import PlainOp, check
from fusec.dialects.graph import TensorOp


@irdl_op_definition
class AllocOp(TensorOp):
    """Memory for a tensor: the caller's if the model returns it, and otherwise in the arena.

    There it starts at the first aligned byte past every tensor in `above`.
    """

    name = "kernel.alloc"
    above = var_operand_def(TensorType)


@irdl_op_definition
class LaunchOp(PlainOp):
    """Runs `tasks` tasks of a kernel, each with `scratch` bytes. It writes its last buffers."""

    name = "kernel.launch"
    buffers = var_operand_def(TensorType)
    kernel = prop_def(Text)
    writes = prop_def(Int)
    tasks = prop_def(Size)
    scratch = prop_def(Size)
    pattern = prop_def(Text)
    work = prop_def(Size)
    """Scalar instructions, as the scalar table counts them."""
    saved = prop_def(Size)
    """Bytes of intermediate tensors that fusion kept out of memory."""
    reach = opt_prop_def(Size)
    """On a GPU, a bound on the magnitude of every `index` in the kernel."""
    operation = opt_prop_def(Text)
    """The user's operation that it belongs to."""
    flops = opt_prop_def(Size)
    traffic = opt_prop_def(Size)
    """Bytes read and written. With `flops`, it is what a profile divides by the time."""
    instructions = opt_prop_def(Size)
    """The arithmetic of its algorithm, for estimates."""
    schedule = opt_prop_def(Text)
    declined = opt_prop_def(Texts)
    """Those of the `nest.kernel`, for `fusec explain`."""

    @property
    def read(self) -> Sequence[SSAValue]:
        return self.buffers[: -self.writes.data]

    @property
    def written(self) -> Sequence[SSAValue]:
        return self.buffers[-self.writes.data :]

    def verify_(self) -> None:
        check(0 < self.writes.data <= len(self.buffers), "a kernel writes some of its buffers")


@irdl_op_definition
class ResultsOp(PlainOp):
    """Ends a source operation's launches, with the tensors that they are for."""

    name = "kernel.results"
    tensors = var_operand_def(TensorType)
    traits = traits_def(IsTerminator())


@irdl_op_definition
class PythonOp(PlainOp):
    """Calls a user's `run`, which may start the launches of any region, in any order.

    The first region has the user's own kernel, if any, and each other one a source operation. The
    buffers are those that it reads, those that it writes, and then all others of the regions.
    """

    name = "kernel.python"
    buffers = var_operand_def(TensorType)
    parts = var_region_def("single_block")
    operation = prop_def(Text)
    state = prop_def(Text)
    """CBOR, in hexadecimal."""
    reads = prop_def(Int)
    writes = prop_def(Int)
    work = prop_def(Size)
    saved = prop_def(Size)

    @property
    def read(self) -> Sequence[SSAValue]:
        return self.buffers[: self.reads.data]

    @property
    def written(self) -> Sequence[SSAValue]:
        return self.buffers[self.reads.data :][: self.writes.data]

    def print(self, printer: Printer) -> None:
        super().print(printer)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        while region := parser.parse_optional_region():
            op.add_region(region)
        return op
