"""Defines every graph operation by a term for one of its elements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import graph, scalar, term
from fusec.dialects.analysis import computes_of
from fusec.dialects.attributes import Tensor, tensor_of
from fusec.dialects.graph import TensorOp, replaced
from fusec.dialects.index import Axis, Index, Shape, ceil_div, flatten, unflatten
from fusec.dialects.locations import numbered, numbers_in, origins
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.term import Read, Term, widen
from fusec.dialects.unfused import unfused_loads
from fusec.dtypes import DType


@dataclass(frozen=True)
class GraphToNest(Pass):
    name = "graph-to-nest"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        block = graph.model_of(module).body.block
        for number, op in enumerate(block.ops):
            if not isinstance(op, graph.WeightOp):
                op.location = numbered(op.location, number)
        for op in list(block.ops):
            if isinstance(op, TensorOp) and not isinstance(op, graph.WeightOp):
                value = _define(op)
                value.name_hint = value.name_hint or op.result.name_hint
                Rewriter.replace_op(op, [], [value])
                statistics.nodes_modified += 1
        terminator = block.last_op
        assert terminator is not None
        outputs: dict[SSAValue, None] = {}
        for value in terminator.operands:
            # Each output is memory of its own.
            if not isinstance(value.owner, ComputeOp | graph.FusedOp) or value in outputs:
                at = indices_over(tensor_of(value).shape, "i")
                value = compute(terminator, tensor_of(value), at, element(value, at))
            outputs[value] = None
        terminator.operands = list(outputs)
        for op in reversed(list(block.ops)):
            if op.results and not any(result.uses for result in op.results):
                block.erase_op(op)
                statistics.nodes_removed += 1
        nests = computes_of(module)
        numbers = (max(numbers_in(op.location)) for op in nests)
        compilation.journal.unfused += zip(
            numbers, unfused_loads(nests, compilation.target), strict=True
        )


def indices_over(shape: Sequence[Index], prefix: str) -> Shape:
    return tuple(0 if n == 1 else Axis(f"{prefix}{dim}", n) for dim, n in enumerate(shape))


def axes_among(indices: Shape) -> term.Axes:
    return tuple(index for index in indices if isinstance(index, Axis))


def compute(before: Operation, tensor: Tensor, at: Shape, body: Term) -> SSAValue:
    op = ComputeOp.of(Nest(axes_among(at), at, body), tensor, before.location)
    Rewriter.insert_op(op, InsertPoint.before(before))
    return op.result


def element(value: SSAValue, at: Sequence[Index]) -> Term:
    """One element, with broadcasting. A tensor of one number needs no memory to be read from."""
    tensor = tensor_of(value)
    if tensor.size == 0:
        return term.constant(0, tensor.dtype)
    if isinstance(value.owner, ComputeOp) and isinstance(value.owner.nest.body, term.Constant):
        return value.owner.nest.body
    own = at[len(at) - tensor.rank :]
    return Read(value, tuple(0 if n == 1 else i for i, n in zip(own, tensor.shape, strict=True)))


def bounded(value: SSAValue, at: Shape, outside: Term, *conditions: Index) -> Term:
    """An element where there is one."""
    edges = [x for i, n in zip(at, tensor_of(value).shape, strict=True) for x in (i, n - 1 - i)]
    return term.guard([*conditions, *edges], element(value, at), outside)


def sum_of_products(op: TensorOp, over: Shape, left: Term, right: Term) -> Term:
    product = term.apply("mul", widen(left), widen(right))
    return term.cast(term.reduce("sum", axes_among(over), product), op.tensor.dtype)


def _factor(value: SSAValue) -> SSAValue:
    """The half tensor that `value` only widens, if there is one. Padding is then of halves too."""
    if isinstance(op := value.owner, ComputeOp) and op.tensor.dtype is DType.F32:
        match op.nest.body:
            case term.Cast(children=(Read() as read,)) if read.dtype.is_half:
                if read.indices == op.nest.store and read.tensor.shape == op.tensor.shape:
                    return read.value
            case _:
                pass
    return value


def _padded_factor(value: SSAValue, at: Shape, *conditions: Index) -> Term:
    value = _factor(value)
    return bounded(value, at, term.constant(0, tensor_of(value).dtype), *conditions)


OpT = TypeVar("OpT", bound=TensorOp)
_ELEMENTS: dict[type[TensorOp], Callable[[Any, Shape], Term]] = {}


def defines(kind: type[OpT]) -> Callable[[Callable[[OpT, Shape], Term]], Callable[..., Term]]:
    return lambda function: _ELEMENTS.setdefault(kind, function)


def _define(op: TensorOp) -> SSAValue:
    at = indices_over(op.tensor.shape, "i")
    body = _zero(op) if op.tensor.size == 0 else _ELEMENTS[type(op)](op, at)
    if isinstance(body, Read) and body.indices == at and body.tensor == op.tensor:
        return body.value
    return compute(op, op.tensor, at, body)


@defines(graph.FullOp)
def full(op: graph.FullOp, at: Shape) -> Term:
    return term.constant(op.value.data, op.tensor.dtype)


@defines(graph.SizeOp)
def size(op: graph.SizeOp, at: Shape) -> Term:
    return term.position(op.value.data)


@defines(graph.IotaOp)
def iota(op: graph.IotaOp, at: Shape) -> Term:
    return term.position(at[0])


@defines(graph.MapOp)
def elementwise(op: graph.MapOp, at: Shape) -> Term:
    return term.apply(op.op.data, *(element(argument, at) for argument in op.arguments))


@defines(graph.CastOp)
def cast(op: graph.CastOp, at: Shape) -> Term:
    return term.cast(element(op.input, at), op.tensor.dtype)


@defines(graph.BroadcastOp)
def broadcast(op: graph.BroadcastOp, at: Shape) -> Term:
    return element(op.input, at)


@defines(graph.ReshapeOp)
def reshape(op: graph.ReshapeOp, at: Shape) -> Term:
    return element(op.input, unflatten(flatten(at, op.tensor.shape), op.tensors[0].shape))


@defines(graph.TransposeOp)
def transpose(op: graph.TransposeOp, at: Shape) -> Term:
    return element(op.input, [at[op.order.data.index(dim)] for dim in range(len(at))])


@defines(graph.SliceOp)
def sliced(op: graph.SliceOp, at: Shape) -> Term:
    steps = zip(op.start.data, op.step.data, at, strict=True)
    return element(op.input, [start + index * step for start, step, index in steps])


@defines(graph.PadOp)
def pad(op: graph.PadOp, at: Shape) -> Term:
    inside = tuple(index - before for index, before in zip(at, op.before.data, strict=True))
    return bounded(op.input, inside, term.constant(op.value.data, op.tensor.dtype))


@defines(graph.ConcatOp)
def concat(op: graph.ConcatOp, at: Shape) -> Term:
    axis = op.axis.data
    starts = list(accumulate((each.shape[axis] for each in op.tensors), initial=0))

    def search(first: int, last: int) -> Term:
        if first == last:
            return element(op.parts[first], replaced(at, axis, at[axis] - starts[first]))
        middle = (first + last + 1) // 2
        later = at[axis] - starts[middle]
        return term.guard([later], search(middle, last), search(first, middle - 1))

    return search(0, len(op.parts) - 1)


def _out_of_range(op: TensorOp, extent: Index) -> str:
    origin = next(iter(origins(op.location)), op.name)
    return f"{origin}: an index is out of range for an axis of extent {extent}"


def _look_up(op: graph.TakeOp | graph.TakeAlongOp, key: Term, before: Shape, after: Shape) -> Term:
    extent = op.tensors[0].shape[op.axis.data]
    found = Axis("j", extent)
    body = element(op.input, (*before, found, *after))
    # A bad key becomes 0, which is safe unless the axis is empty.
    body = term.guard([extent - 1], body, term.constant(0, body.dtype))
    return term.Lookup(found, key, body, _out_of_range(op, extent))


@defines(graph.TakeOp)
def take(op: graph.TakeOp, at: Shape) -> Term:
    first, last = op.axis.data, op.axis.data + op.tensors[1].rank
    return _look_up(op, element(op.indices, at[first:last]), at[:first], at[last:])


@defines(graph.TakeAlongOp)
def take_along(op: graph.TakeAlongOp, at: Shape) -> Term:
    return _look_up(op, element(op.indices, at), at[: op.axis.data], at[op.axis.data + 1 :])


def _sweep(
    op: graph.ScanOp | graph.ArgsortOp | graph.ScatterOp, kind: str, mode: str, at: Shape
) -> Term:
    """A sweep is a whole nest, so it gets one here, and the operation reads that."""
    axis, tensor = op.axis.data, op.tensor
    line, step = Axis("line", tensor.shape[axis]), Axis("step", op.tensors[-1].shape[axis])
    own, stepping = replaced(at, axis, line), replaced(at, axis, step)
    operands, failure = (widen(element(op.operands[-1], stepping)),), ""
    if isinstance(op, graph.ScatterOp):
        operands = widen(element(op.input, own)), element(op.indices, stepping), *operands
        failure = _out_of_range(op, line.extent)
    body = term.Sweep(kind, mode, line, step, operands, failure)
    swept = compute(op, replace(tensor, dtype=body.dtype), own, body)
    return term.cast(element(swept, at), tensor.dtype)


@defines(graph.ScanOp)
def scan(op: graph.ScanOp, at: Shape) -> Term:
    return _sweep(op, "scan", op.kind.data, at)


@defines(graph.ArgsortOp)
def argsort(op: graph.ArgsortOp, at: Shape) -> Term:
    return _sweep(op, "argsort", op.order.data, at)


@defines(graph.ScatterOp)
def scatter(op: graph.ScatterOp, at: Shape) -> Term:
    return _sweep(op, "scatter", op.combine.data, at)


@defines(graph.ReduceOp)
def reduce(op: graph.ReduceOp, at: Shape) -> Term:
    along, axes = indices_over(op.tensors[0].shape, "k"), op.axes.data
    value = element(op.input, [along[dim] if dim in axes else at[dim] for dim in range(len(at))])
    over = axes_among(tuple(along[dim] for dim in sorted(set(axes))))
    return term.cast(term.reduce(op.kind.data, over, widen(value)), value.dtype)


@defines(graph.EinsumOp)
def einsum(op: graph.EinsumOp, at: Shape) -> Term:
    left, right, result = op.labels
    summed = {label: extent for label, extent in op.extents.items() if label not in result}
    over = indices_over(list(summed.values()), "k")
    index = dict(zip((*result, *summed), (*at, *over), strict=True))
    return sum_of_products(
        op,
        over,
        element(_factor(op.left), [index[label] for label in left]),
        element(_factor(op.right), [index[label] for label in right]),
    )


def _met(op: graph.WindowOp, outputs: Shape, taps: Shape) -> Shape:
    """The input position where output positions and taps meet."""
    geometry = zip(outputs, op.stride.data, taps, op.dilation.data, op.padding.data, strict=True)
    return tuple(o * stride + t * dilation - pad for o, stride, t, dilation, pad in geometry)


def _input_channel(op: graph.ConvolutionOp, output: Index, within_group: Index) -> Index:
    outputs, inputs = op.roles[1].shape[:2]
    return output // (outputs // op.groups.data) * inputs + within_group


def _zero(op: TensorOp) -> Term:
    return term.constant(0, op.tensor.dtype)


@defines(graph.PoolOp)
def pool(op: graph.PoolOp, at: Shape) -> Term:
    kind, dtype, taps = op.kind.data, op.tensor.dtype, indices_over(op.window.data, "k")
    outside = term.constant(scalar.identity(kind, dtype), dtype)
    value = bounded(op.input, (*at[:2], *_met(op, at[2:], taps)), outside)
    return term.cast(term.reduce(kind, axes_among(taps), widen(value)), dtype)


@defines(graph.ConvOp)
def conv(op: graph.ConvOp, at: Shape) -> Term:
    over = indices_over(op.roles[1].shape[1:], "k")
    source = (at[0], _input_channel(op, at[1], over[0]), *_met(op, at[2:], over[1:]))
    weight = element(_factor(op.right), (at[1], *over))
    return sum_of_products(op, over, _padded_factor(op.left, source), weight)


@defines(graph.ConvGradWeightOp)
def conv_grad_weight(op: graph.ConvGradWeightOp, at: Shape) -> Term:
    over = indices_over(replaced(op.roles[2].shape, 1), "k")
    source = (over[0], _input_channel(op, at[0], at[1]), *_met(op, over[1:], at[2:]))
    gradient = element(_factor(op.right), (over[0], at[0], *over[1:]))
    return sum_of_products(op, over, _padded_factor(op.left, source), gradient)


@defines(graph.ConvGradInputOp)
def conv_grad_input(op: graph.ConvGradInputOp, at: Shape) -> Term:
    """Writes each position as `block * stride + phase`: a phase meets only some of the taps."""
    outputs, inputs, *window = op.roles[1].shape
    strides, per_group = op.stride.data, outputs // op.groups.data
    blocks = [ceil_div(n, stride) for n, stride in zip(op.tensor.shape[2:], strides, strict=True)]
    space = [extent for pair in zip(blocks, strides, strict=True) for extent in pair]
    phased = replace(op.tensor, shape=(*op.tensor.shape[:2], *space))
    own = indices_over(phased.shape, "i")
    periods = [s // math.gcd(s, d) for s, d in zip(strides, op.dilation.data, strict=True)]
    over = indices_over([per_group, *map(ceil_div, window, periods)], "k")

    positions: list[Index] = []
    taps: list[Index] = []
    exists: list[Index] = []
    for dim, (stride, period) in enumerate(zip(strides, periods, strict=True)):
        block, phase = own[2 + 2 * dim], own[3 + 2 * dim] + op.padding.data[dim]
        common, dilation = stride // period, op.dilation.data[dim]
        first = phase // common * pow(dilation // common, -1, period) % period
        taps.append(first + over[1 + dim] * period)
        positions.append(block + (phase - taps[-1] * dilation) // stride)
        exists += [-(phase % common), window[dim] - 1 - taps[-1]]

    output = own[1] // inputs * per_group + over[0]
    gradient = _padded_factor(op.left, (own[0], output, *positions), *exists)
    weight = element(_factor(op.right), (output, own[1] % inputs, *taps))
    weight = term.guard(exists, weight, term.constant(0, weight.dtype))
    by_phase = compute(op, phased, own, sum_of_products(op, over, gradient, weight))
    digits = [
        x for i, stride in zip(at[2:], strides, strict=True) for x in (i // stride, i % stride)
    ]
    return element(by_phase, (*at[:2], *digits))
