"""The `graph` dialect: pure operations on whole tensors.

A model is one `func.func` whose `inputs` and `outputs` attributes name its arguments and results.
Each operation states its result type, and its verifier checks that type against the operands.
"""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import Pure

from fusec.dialects.attributes import (
    Int,
    Ints,
    Literal,
    Size,
    Sizes,
    Tensor,
    TensorType,
    Text,
    Texts,
    tensor_of,
)
from fusec.dialects.base import PlainOp, check
from fusec.dialects.index import Index, Shape, at_most, total
from fusec.dialects.scalar import REDUCERS, SCALAR_OPS
from fusec.dtypes import DType


def make_model(
    name: str,
    body: Block,
    inputs: Sequence[str],
    outputs: Sequence[tuple[str, SSAValue]],
) -> ModuleOp:
    """Close `body` with a return of `outputs`, and wrap it up as a model."""
    values = [value for _, value in outputs]
    body.add_op(ReturnOp(*values))
    function = FuncOp(name, (body.arg_types, [value.type for value in values]), Region(body))
    function.attributes["inputs"] = Texts(tuple(inputs))
    function.attributes["outputs"] = Texts(tuple(output for output, _ in outputs))
    return ModuleOp([function])


def model_of(module: ModuleOp) -> FuncOp:
    """The model's function. It is the last one, after any kernels."""
    function = module.body.block.last_op
    check(isinstance(function, FuncOp), "the module does not end with a func.func")
    assert isinstance(function, FuncOp)
    return function


def _named(function: FuncOp, key: str, values: Sequence[SSAValue]) -> dict[str, SSAValue]:
    names = function.attributes.get(key)
    if isinstance(names, Texts):
        return dict(zip(names.data, values, strict=True))
    return {f"{key[:-1]}{position}": value for position, value in enumerate(values)}


def inputs_of(function: FuncOp) -> dict[str, SSAValue]:
    return _named(function, "inputs", function.args)


def outputs_of(function: FuncOp) -> dict[str, SSAValue]:
    terminator = function.body.block.last_op
    assert terminator is not None
    return _named(function, "outputs", terminator.operands)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(extent in (1, goal) for extent, goal in pairs)


@irdl_op_definition
class RequireOp(PlainOp):
    """Refuses a call unless `nonnegative >= 0`. It stays in the model through every level."""

    name = "graph.require"
    nonnegative = prop_def(Size)
    message = prop_def(Text)


class TensorOp(PlainOp):
    """An operation that gives one tensor."""

    result = result_def(TensorType)
    traits = traits_def(Pure())

    @classmethod
    def of(cls, operands: Sequence[SSAValue], tensor: Tensor, **properties: Any) -> Self:
        return cls.make(operands, TensorType(tensor), **properties)

    @classmethod
    def parse_result_type(cls, parser: Parser) -> Attribute:
        return TensorType(TensorType.parse_text(parser))

    @property
    def tensor(self) -> Tensor:
        return tensor_of(self.results[0])

    @property
    def tensors(self) -> list[Tensor]:
        """The types of the operands."""
        return [tensor_of(operand) for operand in self.operands]

    @property
    def sizes(self) -> list[Index]:
        """Every place in the operation where a named dimension could stand."""
        sizes = list(self.tensor.shape)
        for attribute in self.properties.values():
            if isinstance(attribute, Size):
                sizes.append(attribute.data)
            elif isinstance(attribute, Sizes):
                sizes += attribute.data
        return sizes

    def expect(self, shape: Sequence[Index], dtype: DType | None = None) -> None:
        expected = Tensor(dtype or self.tensors[0].dtype, tuple(shape))
        check(self.tensor == expected, f"the result should be {expected}, not {self.tensor}")

    def check_axis(self, axis: int) -> None:
        check(0 <= axis < self.tensors[0].rank, f"{self.tensors[0]} has no axis {axis}")


@irdl_op_definition
class FusedOp(PlainOp):
    """A segment that a user's operation runs. Passes keep its tensors whole and row-major."""

    name = "graph.fused"
    arguments = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    operation = prop_def(Text)
    number = prop_def(Int)

    @classmethod
    def of(
        cls, operands: Sequence[SSAValue], types: Sequence[Attribute], operation: str, number: int
    ) -> Self:
        properties = {"operation": Text(operation), "number": Int(number)}
        return cls.create(operands=operands, result_types=types, properties=properties)

    @classmethod
    def parse_result_type(cls, parser: Parser) -> Attribute:
        return TensorOp.parse_result_type(parser)


# Sources


@irdl_op_definition
class WeightOp(TensorOp):
    """A constant whose data stays outside the IR, under `key`. It stays through every level."""

    name = "graph.weight"
    key = prop_def(Text)


@irdl_op_definition
class FullOp(TensorOp):
    """One number everywhere."""

    name = "graph.full"
    value = prop_def(Literal)


@irdl_op_definition
class SizeOp(TensorOp):
    """An expression of named dimensions, as an `i64[]`."""

    name = "graph.size"
    value = prop_def(Size)

    def verify_(self) -> None:
        self.expect((), DType.I64)


@irdl_op_definition
class IotaOp(TensorOp):
    """0, 1, 2... as an `i64[n]`."""

    name = "graph.iota"

    def verify_(self) -> None:
        check(self.tensor.rank == 1, "the result should have one dimension")
        self.expect(self.tensor.shape, DType.I64)


# Elementwise


@irdl_op_definition
class MapOp(TensorOp):
    """A row of the scalar table. Operands broadcast to the result's shape as in NumPy."""

    name = "graph.map"
    arguments = var_operand_def(TensorType)
    op = prop_def(Text)

    def verify_(self) -> None:
        check(self.op.data in SCALAR_OPS, f"unknown operation {self.op.data}")
        dtype = SCALAR_OPS[self.op.data].result_type([each.dtype for each in self.tensors])
        check(dtype, f"{self.op.data} does not take {', '.join(map(str, self.tensors))}")
        self.expect(self.tensor.shape, dtype)
        for each in self.tensors:
            check(broadcasts_to(each.shape, self.tensor.shape), f"{each} does not broadcast")


@irdl_op_definition
class CastOp(TensorOp):
    name = "graph.cast"
    input = operand_def(TensorType)

    def verify_(self) -> None:
        self.expect(self.tensors[0].shape, self.tensor.dtype)


# Views


@irdl_op_definition
class ReshapeOp(TensorOp):
    """Where the two sizes are not provably equal, a `graph.require` must make them so."""

    name = "graph.reshape"
    input = operand_def(TensorType)

    def verify_(self) -> None:
        self.expect(self.tensor.shape)
        change = self.tensor.size - self.tensors[0].size
        check(not (at_most(1, change) or at_most(change, -1)), "the number of elements changes")


@irdl_op_definition
class TransposeOp(TensorOp):
    name = "graph.transpose"
    input = operand_def(TensorType)
    order = prop_def(Ints)

    def verify_(self) -> None:
        shape = self.tensors[0].shape
        check(sorted(self.order.data) == list(range(len(shape))), "order is not a permutation")
        self.expect([shape[dim] for dim in self.order.data])


@irdl_op_definition
class BroadcastOp(TensorOp):
    name = "graph.broadcast"
    input = operand_def(TensorType)

    def verify_(self) -> None:
        self.expect(self.tensor.shape)
        check(broadcasts_to(self.tensors[0].shape, self.tensor.shape), "does not broadcast")


@irdl_op_definition
class SliceOp(TensorOp):
    """`result[i] = input[start + i * step]` in each dimension, always within bounds."""

    name = "graph.slice"
    input = operand_def(TensorType)
    start = prop_def(Sizes)
    step = prop_def(Ints)

    def verify_(self) -> None:
        self.expect(self.tensor.shape)
        source = self.tensors[0]
        ranks = {source.rank, self.tensor.rank, len(self.start.data), len(self.step.data)}
        check(len(ranks) == 1, "start, step and result need the input's rank")
        for start, step, count, extent in zip(
            self.start.data, self.step.data, self.tensor.shape, source.shape, strict=True
        ):
            for index in (start, start + (count - 1) * step) if at_most(1, count) else ():
                check(not (at_most(index, -1) or at_most(extent, index)), "the slice is outside")


@irdl_op_definition
class PadOp(TensorOp):
    """Adds `before` and `after` elements of `value`, zero or more, in each dimension."""

    name = "graph.pad"
    input = operand_def(TensorType)
    before = prop_def(Sizes)
    after = prop_def(Sizes)
    value = prop_def(Literal)

    def verify_(self) -> None:
        parts = self.before.data, self.tensors[0].shape, self.after.data
        check(len(set(map(len, parts))) == 1, "before and after need the input's rank")
        self.expect([total(extents) for extents in zip(*parts, strict=True)])


@irdl_op_definition
class ConcatOp(TensorOp):
    name = "graph.concat"
    parts = var_operand_def(TensorType)
    axis = prop_def(Int)

    def verify_(self) -> None:
        check(self.parts, "nothing to join")
        axis, first = self.axis.data, self.tensors[0]
        self.check_axis(axis)
        for each in self.tensors:
            check(each.rank == first.rank, "the parts differ in rank")
        joined = total(each.shape[axis] for each in self.tensors)
        for each in self.tensors:
            self.expect(replaced(each.shape, axis, joined), each.dtype)


def replaced(shape: Shape, axis: int, *extents: Index) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


# Indexing by data. An index may count from the end; one out of range fails the call.


@irdl_op_definition
class TakeOp(TensorOp):
    """`numpy.take`."""

    name = "graph.take"
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(Int)

    def verify_(self) -> None:
        source, indices = self.tensors
        self.check_axis(self.axis.data)
        check(indices.dtype.is_integer, "indices must be integers")
        self.expect(replaced(source.shape, self.axis.data, *indices.shape))


def _check_along(op: TensorOp, axis: int) -> None:
    source, indices = op.tensors[:2]
    op.check_axis(axis)
    check(indices.dtype.is_integer, "indices must be integers")
    check(
        replaced(source.shape, axis) == replaced(indices.shape, axis) and indices.rank > axis,
        "input and indices may differ only along the axis",
    )


@irdl_op_definition
class TakeAlongOp(TensorOp):
    """`numpy.take_along_axis`, without broadcasting."""

    name = "graph.take_along"
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(Int)

    def verify_(self) -> None:
        _check_along(self, self.axis.data)
        self.expect(self.tensors[1].shape)


@irdl_op_definition
class ScatterOp(TensorOp):
    """A copy of `input` with `updates` put along `axis`, in order.

    `combine` is "replace", where the last update wins, or a kind of reduction.
    """

    name = "graph.scatter"
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    updates = operand_def(TensorType)
    axis = prop_def(Int)
    combine = prop_def(Text)

    def verify_(self) -> None:
        source, indices, updates = self.tensors
        _check_along(self, self.axis.data)
        check(self.combine.data in ("replace", *REDUCERS), f"cannot combine by {self.combine.data}")
        check(updates == Tensor(source.dtype, indices.shape), "updates do not match the indices")
        self.expect(source.shape)


# Reductions


def _check_reducer(kind: str, dtype: DType) -> None:
    check(kind in REDUCERS, f"unknown reduction {kind}")
    check(dtype in SCALAR_OPS[REDUCERS[kind]].accepts, f"{kind} does not take {dtype}")


@irdl_op_definition
class ReduceOp(TensorOp):
    """Reduces `axes`, which stay in the result with extent 1. Nothing reduces to the identity."""

    name = "graph.reduce"
    input = operand_def(TensorType)
    kind = prop_def(Text)
    axes = prop_def(Ints)

    def verify_(self) -> None:
        source, axes = self.tensors[0], self.axes.data
        _check_reducer(self.kind.data, source.dtype)
        for axis in axes:
            self.check_axis(axis)
        self.expect([1 if dim in axes else extent for dim, extent in enumerate(source.shape)])


@irdl_op_definition
class ScanOp(TensorOp):
    """The running reduction along `axis`, each element included."""

    name = "graph.scan"
    input = operand_def(TensorType)
    kind = prop_def(Text)
    axis = prop_def(Int)

    def verify_(self) -> None:
        _check_reducer(self.kind.data, self.tensor.dtype)
        self.check_axis(self.axis.data)
        self.expect(self.tensors[0].shape)


@irdl_op_definition
class ArgsortOp(TensorOp):
    """A stable sort's positions. `order` is "ascending" or "descending"; NaN is the largest."""

    name = "graph.argsort"
    input = operand_def(TensorType)
    axis = prop_def(Int)
    order = prop_def(Text)

    def verify_(self) -> None:
        self.check_axis(self.axis.data)
        check(self.order.data in ("ascending", "descending"), f"unknown order {self.order.data}")
        self.expect(self.tensors[0].shape, DType.I64)


@irdl_op_definition
class EinsumOp(TensorOp):
    """A sum of products of two tensors, as `numpy.einsum` with an explicit result.

    `equation` has one letter per dimension. A dimension of extent 1 broadcasts.
    """

    name = "graph.einsum"
    left = operand_def(TensorType)
    right = operand_def(TensorType)
    equation = prop_def(Text)

    @property
    def labels(self) -> list[str]:
        """Of the left operand, the right operand and the result."""
        return self.equation.data.replace("->", ",").split(",")

    @property
    def extents(self) -> dict[str, Index]:
        extents: dict[str, Index] = {}
        for labels, each in zip(self.labels, self.tensors, strict=False):
            check(len(labels) == each.rank, f"{labels} does not label {each}")
            for label, extent in zip(labels, each.shape, strict=True):
                if extents.get(label, 1) == 1:
                    extents[label] = extent
                check(extent in (1, extents[label]), f"{label} has two extents")
        return extents

    def verify_(self) -> None:
        check(len(self.labels) == 3, "the equation needs two operands and a result")
        extents, result = self.extents, self.labels[2]
        check(set(result) <= set(extents) and len(set(result)) == len(result), "bad result labels")
        _check_reducer("sum", self.tensor.dtype)
        for each in self.tensors:
            self.expect([extents[label] for label in result], each.dtype)


# Windows. Tensors are [batch, channels, *space], and weights [out, in / groups, *window].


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
        _check_reducer("sum", self.tensor.dtype)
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
        _check_reducer(self.kind.data, self.tensor.dtype)
        check(len(self.window.data) == len(self.stride.data), "the window has the wrong rank")
        self.expect(self.tensors[0].shape[:2] + self.tensor.shape[2:])


Graph = Dialect(
    "graph",
    [
        RequireOp,
        FusedOp,
        WeightOp,
        FullOp,
        SizeOp,
        IotaOp,
        MapOp,
        CastOp,
        ReshapeOp,
        TransposeOp,
        BroadcastOp,
        SliceOp,
        PadOp,
        ConcatOp,
        TakeOp,
        TakeAlongOp,
        ScatterOp,
        ReduceOp,
        ScanOp,
        ArgsortOp,
        EinsumOp,
        ConvOp,
        ConvGradInputOp,
        ConvGradWeightOp,
        PoolOp,
    ],
    [Text, Texts, Int, Ints, Literal, Size, Sizes, TensorType],
)
