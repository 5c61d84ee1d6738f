"""Prints a model of the graph dialect as one StableHLO function."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from fusec.dialects import graph
from fusec.dialects.attributes import tensor_of
from fusec.dialects.index import Index
from fusec.dialects.locations import origins
from fusec.dtypes import DType
from fusec.errors import FusecError
from fusec.lowering.escaping import one_line
from fusec.lowering.stablehlo import indexing, reductions, views
from fusec.lowering.stablehlo.casts import cast, widened
from fusec.lowering.stablehlo.convolutions import convolution
from fusec.lowering.stablehlo.einsums import Factor, einsum
from fusec.lowering.stablehlo.elementwise import elementwise
from fusec.lowering.stablehlo.windows import windows_of
from fusec.lowering.stablehlo.writer import Value, Writer, barrier, names, select

SYMBOL = "main"


class Emitted(NamedTuple):
    text: str
    weights: tuple[str, ...]
    """The keys of the arguments that follow the inputs."""
    takes_zero: bool
    """Whether a last argument follows those, a `u32[]` that must be 0."""
    failures: tuple[str, ...]
    """If there are any, the last result is 0, or 1 + the position of the first that occurred."""


def emit(
    module: ModuleOp, formula_of: Callable[[Index], int], *, fuses: bool, allows_tf32: bool
) -> Emitted:
    """A size that is not fixed is written `${N}`, where N is `formula_of` it."""
    model, writer = graph.model_of(module), Writer(formula_of)
    body = _Body(writer, allows_tf32)
    inputs = {name: body.argument(value) for name, value in graph.inputs_of(model).items()}
    weights: dict[str, Value] = {}
    place = ""
    for op in model.body.ops:
        origin = str(next(iter(origins(op.location)), op.name))
        if isinstance(op, graph.FusedOp):
            raise FusecError(
                f"{origin}: the fused operation '{op.operation.data}' cannot run in StableHLO; "
                "have its `match` decline the platform 'stablehlo', or unregister it"
            )
        if isinstance(op, graph.WeightOp):
            if op.key.data not in weights:
                weights[op.key.data] = body.argument(op.result)
            body.values[op.result] = weights[op.key.data]
        elif isinstance(op, graph.TensorOp):
            if origin != place:
                writer.lines.append(_comment(place := origin))
            result = body.lowered(op, origin)
            body.values[op.result] = result if fuses else barrier(result)

    outputs = {name: body.values[value] for name, value in graph.outputs_of(model).items()}
    arguments = [*_labelled("input", inputs), *_labelled("weight", weights)]
    if writer.zero:
        arguments.append(("a weight of 0, which keeps XLA from rewriting arithmetic", writer.zero))
    results = _labelled("output", outputs)
    if body.failures:
        results.append(("status", body.status()))
    returned = [value for _, value in results]
    lines = [
        f"func.func @{SYMBOL}(",
        *_listed((f"{value.name}: {value.type}", label) for label, value in arguments),
        ") -> (",
        *_listed((value.type, label) for label, value in results),
        ") {",
        *(f"  {line}" for line in writer.lines),
        f"  return {names(returned)} : {', '.join(each.type for each in returned)}",
        "}",
    ]
    legend = [f"// {blank} is {_text(str(size))}" for size, blank in writer.blanks.items()]
    text = "\n".join([_comment(model.sym_name.data), *legend, *lines, ""])
    failures = tuple(message for message, _ in body.failures)
    return Emitted(text, tuple(weights), writer.zero is not None, failures)


def _labelled(role: str, values: dict[str, Value]) -> list[tuple[str, Value]]:
    return [(f"{role} {name}", value) for name, value in values.items()]


def _listed(entries: Iterable[tuple[str, str]]) -> list[str]:
    rows = list(entries)
    return [
        f"  {text}{',' * (number < len(rows))}  {_comment(label)}"
        for number, (text, label) in enumerate(rows, 1)
    ]


def _comment(text: str) -> str:
    return f"// {_text(text)}"


def _text(users: str) -> str:
    """One line of ASCII, with nothing that looks like a placeholder."""
    return one_line(users).replace("${", "$ {")


class _Body:
    def __init__(self, writer: Writer, allows_tf32: bool) -> None:
        self._writer, self._allows_tf32 = writer, allows_tf32
        self.values: dict[SSAValue, Value] = {}
        self.failures: list[tuple[str, Value]] = []
        """Each message, and whether it applies."""

    def argument(self, value: SSAValue) -> Value:
        tensor = tensor_of(value)
        self.values[value] = replace(self._writer.value(tensor.dtype, tensor.shape), is_sealed=True)
        return self.values[value]

    def status(self) -> Value:
        status = self._writer.full(0, DType.I32)
        for number, (_, occurs) in reversed(list(enumerate(self.failures, 1))):
            status = select(occurs, number, status)
        return status

    def lowered(self, op: graph.TensorOp, origin: str) -> Value:
        """In the type and with the shape that the graph gives it."""
        dtype, shape = op.tensor.dtype, op.tensor.shape
        if op.tensor.size == 0:
            return self._writer.full(0, dtype, shape)
        result = self._computed(op, [self.values[each] for each in op.operands], origin)
        return views.reshape(cast(result, dtype), shape)

    def _computed(self, op: graph.TensorOp, operands: Sequence[Value], origin: str) -> Value:
        writer, shape = self._writer, op.tensor.shape
        match op, operands:
            case graph.FullOp(), []:
                return writer.full(op.value.data, op.tensor.dtype, shape)
            case graph.SizeOp(), []:
                return writer.extent(op.value.data)
            case graph.IotaOp(), []:
                return writer.iota(shape, 0)
            case graph.MapOp(), _:
                return elementwise(op.op.data, operands, shape)
            case graph.CastOp() | graph.ReshapeOp(), [x]:
                return x
            case graph.TransposeOp(), [x]:
                return views.transpose(x, op.order.data)
            case graph.BroadcastOp(), [x]:
                return views.broadcast(x, shape)
            case graph.SliceOp(), [x]:
                return views.strided(x, op.start.data, op.step.data, shape)
            case graph.PadOp(), [x]:
                return views.pad(x, op.before.data, op.after.data, op.value.data)
            case graph.ConcatOp(), _:
                return views.concat(operands, op.axis.data)
            case graph.TakeOp(), [x, _]:
                return indexing.take(x, self._positions(op, origin), op.axis.data)
            case graph.TakeAlongOp(), [x, _]:
                return indexing.take_along(x, self._positions(op, origin), op.axis.data)
            case graph.ScatterOp(), [x, _, updates]:
                kind, positions = op.combine.data, self._positions(op, origin)
                return indexing.scatter(kind, widened(x), positions, widened(updates), op.axis.data)
            case graph.ReduceOp(), [x]:
                return reductions.reduce(op.kind.data, widened(x), op.axes.data)
            case graph.ScanOp(), [x]:
                return reductions.scan(op.kind.data, widened(x), op.axis.data)
            case graph.ArgsortOp(), [x]:
                descending = op.order.data == "descending"
                return reductions.argsort(widened(x), op.axis.data, descending=descending)
            case graph.PoolOp(), [x]:
                windows = windows_of(op, op.window.data, shape[2:])
                return reductions.pool(op.kind.data, widened(x), windows)
            case graph.EinsumOp(), _:
                left, right, precision = self._factors(op)
                first, second, result = op.labels
                return einsum(Factor(left, first), Factor(right, second), result, precision)
            case graph.ConvolutionOp(), _:
                return convolution(op, *self._factors(op))
            case _:
                raise AssertionError(f"{op.name} has no lowering")

    def _positions(
        self, op: graph.TakeOp | graph.TakeAlongOp | graph.ScatterOp, origin: str
    ) -> Value:
        extent = op.tensors[0].shape[op.axis.data]
        positions, fails = indexing.checked(self.values[op.indices], extent)
        message = f"{origin}: an index is out of range for an axis of extent {extent}"
        self.failures.append((message, fails))
        return positions

    def _factors(self, op: graph.EinsumOp | graph.ConvolutionOp) -> tuple[Value, Value, str]:
        """And their precision. HIGH is TF32 on a GPU, which holds any half, and HIGHEST is f32."""
        left, right = (self.values[_unwidened(each)] for each in op.operands)
        are_halves = left.dtype.is_half and right.dtype.is_half
        is_rounded = self._allows_tf32 and op.tensor.dtype is DType.F32
        return left, right, "HIGH" if are_halves or is_rounded else "HIGHEST"


def _unwidened(value: SSAValue) -> SSAValue:
    """The half tensor that `value` only widens to f32, if there is one."""
    op = value.owner
    if isinstance(op, graph.CastOp) and op.tensor.dtype is DType.F32:
        return op.input if op.tensors[0].dtype.is_half else value
    return value
