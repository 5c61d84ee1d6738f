"""Windows. Tensors are [batch, channels, *space], and weights [out, in / groups, *window]."""

from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from fusec.dialects.attributes import Int, Ints, Sizes, Tensor, TensorType, Text
from fusec.dialects.base import check
from fusec.dialects.graph.base import TensorOp, check_reducer


class WindowOp(TensorOp):
    """Output position `o` and tap `t` meet input position `o * stride + t * dilation - padding`.

    `padding` is the amount before the input. The output's shape implies the amount after it.
    """

    stride = prop_def(Ints)
    padding = prop_def(Sizes)
    dilation = prop_def(Ints)

    def verify_(self) -> None:
        space = {len(each.data) for each in (self.stride, self.padding, self.dilation)}
        ranks = {each.rank - 2 for each in (*self.tensors, self.tensor)}
        check(len(space | ranks) == 1, "the numbers of spatial dimensions differ")
        check(all(step > 0 for step in self.stride.data + self.dilation.data), "steps are positive")
        for each in self.tensors:
            self.expect(self.tensor.shape, each.dtype)


class ConvolutionOp(WindowOp):
    """Given two of input, weights and output, gives the third or its gradient."""

    left = operand_def(TensorType)
    right = operand_def(TensorType)
    groups = prop_def(Int)

    @property
    def roles(self) -> tuple[Tensor, Tensor, Tensor]:
        """The forward convolution's input, weights and output."""
        raise NotImplementedError

    def verify_(self) -> None:
        WindowOp.verify_(self)
        check_reducer("sum", self.tensor.dtype)
        x, w, y = (each.shape for each in self.roles)
        groups = self.groups.data
        check(groups > 0 and w[0] % groups == 0, "groups do not divide the output channels")
        check((x[0], x[1], y[1]) == (y[0], w[1] * groups, w[0]), "batch or channels differ")


@irdl_op_definition
class ConvOp(ConvolutionOp):
    """(input, weights) -> output"""

    name = "graph.conv"

    @property
    def roles(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.tensors[0], self.tensors[1], self.tensor


@irdl_op_definition
class ConvGradInputOp(ConvolutionOp):
    """(output, weights) -> input. This is also the transposed convolution."""

    name = "graph.conv_grad_input"

    @property
    def roles(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.tensor, self.tensors[1], self.tensors[0]


@irdl_op_definition
class ConvGradWeightOp(ConvolutionOp):
    """(input, output) -> weights"""

    name = "graph.conv_grad_weight"

    @property
    def roles(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.tensors[0], self.tensor, self.tensors[1]


@irdl_op_definition
class PoolOp(WindowOp):
    """Reduces each window. Padding holds the reduction's identity."""

    name = "graph.pool"
    input = operand_def(TensorType)
    kind = prop_def(Text)
    window = prop_def(Sizes)

    def verify_(self) -> None:
        WindowOp.verify_(self)
        check_reducer(self.kind.data, self.tensor.dtype)
        check(len(self.window.data) == len(self.stride.data), "the window has the wrong rank")
        self.expect(self.tensors[0].shape[:2] + self.tensor.shape[2:])
