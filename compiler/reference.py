"""What the `graph` dialect means, in NumPy. Compiled code is checked against this.

Floats are accumulated in f64 and rounded once. Views give NumPy views.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects import graph, index, scalar
from fusec.dialects.attributes import tensor_of
from fusec.dialects.locations import origins
from fusec.dtypes import Array, DType, Number
from fusec.errors import FusecError

Dims = Mapping[str, int]
Extents = tuple[int, ...]


def evaluate(
    module: ModuleOp, weights: Mapping[str, Array], inputs: Mapping[str, Array]
) -> dict[str, Array]:
    """Run a model. An output may be a view of an input or of a weight."""
    model = graph.model_of(module)
    arguments = graph.inputs_of(model)
    dims = _bind_dims(arguments, inputs)
    ops = list(model.body.block.ops)
    for op in ops:
        if isinstance(op, graph.RequireOp) and index.evaluate(op.nonnegative.data, dims) < 0:
            raise FusecError(op.message.data)

    last_user = {operand: op for op in ops for operand in op.operands}
    values = {argument: np.asarray(inputs[name]) for name, argument in arguments.items()}
    for op in ops:
        if isinstance(op, graph.WeightOp):
            values[op.result] = weights[op.key.data]
        elif isinstance(op, graph.TensorOp):
            values[op.result] = evaluate_op(op, [values[each] for each in op.operands], dims)
            for operand in set(op.operands):
                if last_user[operand] is op:
                    del values[operand]
    return {name: values[value] for name, value in graph.outputs_of(model).items()}


def evaluate_op(op: graph.TensorOp, operands: Sequence[Array], dims: Dims) -> Array:
    """The result of any operation but a weight, given the data of its operands."""
    with np.errstate(all="ignore"):
        return np.asarray(compute(op, operands, dims)).astype(op.tensor.dtype.numpy, copy=False)


def _bind_dims(arguments: Mapping[str, SSAValue], inputs: Mapping[str, Array]) -> Dims:
    if set(inputs) != set(arguments):
        raise FusecError(f"the inputs should be {list(arguments)}, not {list(inputs)}")
    declared = {name: tensor_of(argument) for name, argument in arguments.items()}
    for name, tensor in declared.items():
        if (inputs[name].dtype, inputs[name].ndim) != (tensor.dtype.numpy, tensor.rank):
            raise _mismatch(name, tensor, inputs[name])
    dims = {
        extent.name: actual
        for name, tensor in declared.items()
        for extent, actual in zip(tensor.shape, inputs[name].shape, strict=True)
        if isinstance(extent, index.Dim)
    }
    for name, tensor in declared.items():
        if inputs[name].shape != _numbers(tensor.shape, dims):
            raise _mismatch(name, tensor, inputs[name])
    return dims


def _mismatch(name: str, expected: object, array: Array) -> FusecError:
    given = f"{DType.of(array.dtype) or array.dtype}{list(array.shape)}"
    return FusecError(f"input {name} should be {expected}, not {given}")


def _numbers(sizes: index.Shape, dims: Dims) -> Extents:
    return tuple(index.evaluate(size, dims) for size in sizes)


def compute(op: graph.TensorOp, operands: Sequence[Array], dims: Dims) -> Any:
    """The result before it is rounded to its type."""
    shape, dtype = _numbers(op.tensor.shape, dims), op.tensor.dtype
    match op, operands:
        case graph.FullOp(), []:
            return np.broadcast_to(np.asarray(op.value.data, dtype.numpy), shape)
        case graph.SizeOp(), []:
            return index.evaluate(op.value.data, dims)
        case graph.IotaOp(), []:
            return np.arange(shape[0])
        case graph.MapOp(), _:
            return _expanded(scalar.apply(op.op.data, *operands), shape)
        case graph.CastOp(), [x]:
            return scalar.cast(x, dtype)
        case graph.ReshapeOp(), [x]:
            return x.reshape(shape)
        case graph.TransposeOp(), [x]:
            return x.transpose(op.order.data)
        case graph.BroadcastOp(), [x]:
            return _expanded(x, shape)
        case graph.SliceOp(), [x]:
            return _strided(x, _numbers(op.start.data, dims), op.step.data, shape)
        case graph.PadOp(), [x]:
            return _embedded(x, _numbers(op.before.data, dims), shape, op.value.data)
        case graph.ConcatOp(), _:
            return np.concatenate(operands, op.axis.data)
        case graph.TakeOp(), [x, indices]:
            return np.take(x, _checked(op, indices, x.shape[op.axis.data]), op.axis.data)
        case graph.TakeAlongOp(), [x, indices]:
            return x[_along(op, indices, x.shape)]
        case graph.ScatterOp(), [x, indices, updates]:
            result, places = _wide(x).copy(), _along(op, indices, x.shape)
            if op.combine.data == "replace":
                result[places] = updates
            else:
                _ufunc(op.combine.data).at(result, places, _wide(updates))
            return result
        case graph.ReduceOp(), [x]:
            x, start = _wide(x), scalar.identity(op.kind.data, dtype)
            reduce = _ufunc(op.kind.data).reduce
            return reduce(x, op.axes.data, x.dtype, keepdims=True, initial=start)
        case graph.ScanOp(), [x]:
            x = _wide(x)
            return _ufunc(op.kind.data).accumulate(x, op.axis.data, x.dtype)
        case graph.ArgsortOp(), [x]:
            return _argsort(_wide(x), op.axis.data, descending=op.order.data == "descending")
        case graph.EinsumOp(), [left, right]:
            return np.einsum(op.equation.data, _wide(left), _wide(right), optimize=True)
        case graph.ConvOp(), [x, w]:
            return _conv(op, _wide(x), _wide(w), shape, dims)
        case graph.ConvGradInputOp(), [y, w]:
            return _conv_grad_input(op, _wide(y), _wide(w), shape, dims)
        case graph.ConvGradWeightOp(), [x, y]:
            return _conv_grad_weight(op, _wide(x), _wide(y), shape, dims)
        case graph.PoolOp(), [x]:
            return _pool(op, _wide(x), shape, dims)
        case _:
            raise AssertionError(f"{op.name} has no reference")


def _wide(array: Array) -> Array:
    dtype = DType.of(array.dtype)
    return array.astype(np.float64, copy=False) if dtype and dtype.is_float else array


def _ufunc(reducer: str) -> Any:
    return scalar.SCALAR_OPS[scalar.REDUCERS[reducer]].numpy


def _expanded(x: Array, shape: Extents) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _strided(x: Array, start: Sequence[int], step: Sequence[int], shape: Extents) -> Array:
    """A view of `x[start + i * step]` for each `i` within `shape`."""
    slices = (
        slice(first, None, by) if by else slice(first, first + 1)
        for first, by in zip(start, step, strict=True)
    )
    return _expanded(x[(*slices, ...)][(*map(slice, shape), ...)], shape)


def _embedded(x: Array, start: Sequence[int], shape: Extents, fill: Number) -> Array:
    """An array of `fill`, with `x` in it at `start`."""
    result = np.full(shape, fill, x.dtype)
    _strided(result, start, [1] * x.ndim, x.shape)[...] = x
    return result


def _argsort(x: Array, axis: int, *, descending: bool) -> Array:
    if not descending:
        return np.argsort(x, axis, stable=True)
    # Reversing before and after keeps equal elements in their order.
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


# Indexing by data


def _checked(op: graph.TensorOp, indices: Array, extent: int) -> Array:
    outside = indices[(indices < -extent) | (indices >= extent)]
    if outside.size:
        where = next(iter(origins(op.location)), op.name)
        raise FusecError(f"{where}: index {outside[0]} is out of range for {extent} elements")
    return indices.astype(np.intp)


def _along(
    op: graph.TakeAlongOp | graph.ScatterOp, indices: Array, shape: Extents
) -> tuple[Array, ...]:
    """The coordinates of the elements that `indices` picks along the axis."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[op.axis.data] = _checked(op, indices, shape[op.axis.data])
    return tuple(places)


# Windows


class _Tap(NamedTuple):
    """One position in a window, as indices. No padding is stored, so it may have any width."""

    weights: tuple[Any, ...]
    outputs: tuple[Any, ...]
    """Those for which it lies within the input."""
    inputs: tuple[Any, ...]
    """What it meets for those."""

    def met(self, x: Array, output: Extents, fill: Number = 0) -> Array:
        met = np.full((*x.shape[:2], *output[2:]), fill, x.dtype)
        met[self.outputs] = x[self.inputs]
        return met


def _taps(
    op: graph.WindowOp, input: Extents, window: Extents, output: Extents, dims: Dims
) -> Iterator[_Tap]:
    padding = _numbers(op.padding.data, dims)
    for tap in np.ndindex(window):
        outputs, inputs = list[slice](), list[slice]()
        for axis, stride in enumerate(op.stride.data):
            offset = tap[axis] * op.dilation.data[axis] - padding[axis]
            first = max(0, -(offset // stride))
            end = max(first, min(output[2 + axis], -((offset - input[2 + axis]) // stride)))
            outputs.append(slice(first, end))
            inputs.append(slice(first * stride + offset, end * stride + offset, stride))
        yield _Tap((..., *tap), (..., *outputs), (..., *inputs))


def _grouped(x: Array, groups: int) -> Array:
    """[batch, channels, *space] as [batch, group, channel in the group, position]."""
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, np.prod(x.shape[2:], dtype=int))


def _grouped_tap(w: Array, groups: int) -> Array:
    """[out, in] as [group, out in the group, in], contiguous so that BLAS takes it."""
    return np.ascontiguousarray(w).reshape(groups, w.shape[0] // groups, w.shape[1])


def _conv(op: graph.ConvOp, x: Array, w: Array, shape: Extents, dims: Dims) -> Array:
    groups = op.groups.data
    y = _grouped(np.zeros(shape, x.dtype), groups)
    for tap in _taps(op, x.shape, w.shape[2:], shape, dims):
        y += _grouped_tap(w[tap.weights], groups) @ _grouped(tap.met(x, shape), groups)
    return y.reshape(shape)


def _conv_grad_input(
    op: graph.ConvGradInputOp, y: Array, w: Array, shape: Extents, dims: Dims
) -> Array:
    groups, x = op.groups.data, np.zeros(shape, y.dtype)
    for tap in _taps(op, shape, w.shape[2:], y.shape, dims):
        shares = _grouped_tap(w[tap.weights], groups).mT @ _grouped(y, groups)
        x[tap.inputs] += shares.reshape(*shape[:2], *y.shape[2:])[tap.outputs]
    return x


def _conv_grad_weight(
    op: graph.ConvGradWeightOp, x: Array, y: Array, shape: Extents, dims: Dims
) -> Array:
    groups, w = op.groups.data, np.zeros(shape, x.dtype)
    for tap in _taps(op, x.shape, shape[2:], y.shape, dims):
        products = _grouped(y, groups) @ _grouped(tap.met(x, y.shape), groups).mT
        w[tap.weights] = products.sum(0, x.dtype).reshape(shape[:2])
    return w


def _pool(op: graph.PoolOp, x: Array, shape: Extents, dims: Dims) -> Array:
    start = scalar.identity(op.kind.data, op.tensor.dtype)
    y = np.full(shape, start, x.dtype)
    for tap in _taps(op, x.shape, _numbers(op.window.data, dims), shape, dims):
        _ufunc(op.kind.data)(y, tap.met(x, shape, start), out=y)
    return y
