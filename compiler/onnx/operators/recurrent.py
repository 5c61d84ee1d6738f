"""RNN, GRU and LSTM, unrolled. The product with the inputs is made for all steps at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fusec.compiler.builder import contractions, elementwise, indexing, views
from fusec.compiler.builder.core import Value, ensure, shape_text
from fusec.compiler.builder.elementwise import apply, cast, widen
from fusec.compiler.onnx.errors import fixed, supported
from fusec.compiler.onnx.node import Floats, Node, Texts, operator
from fusec.compiler.onnx.operators.arithmetic import add, clamp, mul, sub, trailed, where
from fusec.dialects.index import Index

MAX_STEPS = 512

Activation: TypeAlias = Callable[[Value], Value]
State: TypeAlias = tuple[Value, ...]
"""The hidden state, and for LSTM the cell."""

_DIRECTIONS = {"forward": (1,), "reverse": (-1,), "bidirectional": (1, -1)}
_PARAMETERS = {
    "Affine": 2,
    "Elu": 1,
    "HardSigmoid": 2,
    "LeakyRelu": 1,
    "Relu": 0,
    "ScaledTanh": 2,
    "Sigmoid": 0,
    "Softplus": 0,
    "Softsign": 0,
    "Tanh": 0,
    "ThresholdedRelu": 1,
}
"""How many of alpha and beta each activation takes."""


@dataclass(frozen=True)
class _Cell:
    """The recurrent part of one direction."""

    weights: Value
    """[gates * hidden, hidden]"""
    bias: Value
    peepholes: Value | None
    activations: Sequence[Activation]
    clip: float | None
    variant: bool
    """GRU's `linear_before_reset`, or LSTM's `input_forget`."""

    def activate(self, which: int, x: Value) -> Value:
        return self.activations[which](x if self.clip is None else clamp(x, -self.clip, self.clip))


def _linear(x: Value, weights: Value, bias: Value) -> Value:
    return add(contractions.matmul(x, views.transpose(weights)), bias)


def _rnn(cell: _Cell, x: Value, h: Value) -> State:
    return (cell.activate(0, add(x, _linear(h, cell.weights, cell.bias))),)


def _gru(cell: _Cell, x: Value, h: Value) -> State:
    edge = [2 * h.shape[1]]
    x_gates, x_new = views.split(x, edge, 1)
    if cell.variant:
        gates, new = views.split(_linear(h, cell.weights, cell.bias), edge, 1)
        update, reset = views.split(cell.activate(0, add(x_gates, gates)), 2, 1)
        new = mul(reset, new)
    else:
        early, late = zip(*(views.split(y, edge) for y in (cell.weights, cell.bias)), strict=True)
        update, reset = views.split(cell.activate(0, add(x_gates, _linear(h, *early))), 2, 1)
        new = _linear(mul(reset, h), *late)
    return (add(mul(sub(1, update), cell.activate(1, add(x_new, new))), mul(update, h)),)


def _lstm(cell: _Cell, x: Value, h: Value, c: Value) -> State:
    sums = views.split(add(x, _linear(h, cell.weights, cell.bias)), 4, 1)
    peepholes = cell.peepholes and views.split(cell.peepholes, 3)

    def gate(which: int, c: Value) -> Value:
        total = add(sums[which], mul(peepholes[which], c)) if peepholes else sums[which]
        return cell.activate(0, total)

    admit = gate(0, c)
    keep = sub(1, admit) if cell.variant else gate(2, c)
    c = add(mul(keep, c), mul(admit, cell.activate(1, sums[3])))
    return mul(gate(1, c), cell.activations[2](c)), c


class _Kind(NamedTuple):
    step: Callable[..., State]
    gates: int
    states: int
    activations: Texts


_KINDS = {
    "RNN": _Kind(_rnn, 1, 1, ("Tanh",)),
    "GRU": _Kind(_gru, 3, 1, ("Sigmoid", "Tanh")),
    "LSTM": _Kind(_lstm, 4, 2, ("Sigmoid", "Tanh", "Tanh")),
}


@operator(*_KINDS)
def recurrent(
    node: Node,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Texts = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: bool = False,
    layout: bool = False,
    linear_before_reset: bool = False,
) -> list[Value]:
    ensure(direction in _DIRECTIONS, f"the direction '{direction}' is unknown")
    ensure(x.rank == r.rank == 3, f"{x} and {r} should have three axes")
    kind, ways, dtype = _KINDS[node.op_type], _DIRECTIONS[direction], x.dtype
    x = views.swapaxes(widen(x), 0, int(layout))
    steps, batch, hidden = fixed(x.shape[0]), x.shape[1], hidden_size or r.shape[2]
    supported(steps <= MAX_STEPS, f"{steps} steps are past the limit of {MAX_STEPS} to unroll")
    supported(steps, "a sequence of no steps is not supported")
    count, rows = len(kind.activations), kind.gates * hidden
    names = activations or kind.activations * len(ways)
    ensure(len(names) >= count * len(ways), f"it needs {count * len(ways)} activations")
    pending = {"alpha": list(activation_alpha), "beta": list(activation_beta)}
    functions = [_activation(node, name, pending) for name in names]
    if sequence_lens:
        problem = f"the lengths {sequence_lens} do not fit a batch of {batch}"
        sequence_lens = trailed(views.conform(sequence_lens, (batch,), problem), 1)
    initial = [each and views.swapaxes(each, 0, int(layout)) for each in (initial_h, initial_c)]

    def part(whole: Value | None, way: int, *shape: Index) -> Value:
        if whole is None:
            return elementwise.full(node.builder, shape, 0, x.dtype)
        problem = f"{whole} should have the shape {shape_text((len(ways), *shape))}"
        return indexing.take(views.conform(widen(whole), (len(ways), *shape), problem), way, 0)

    results: list[State] = []
    for way, sense in enumerate(ways):
        input_bias, hidden_bias = views.split(part(bias, way, 2 * rows), 2)
        cell = _Cell(
            part(r, way, rows, hidden),
            hidden_bias,
            peepholes and part(peepholes, way, 3 * hidden),
            functions[way * count :],
            clip,
            linear_before_reset or input_forget,
        )
        inputs = _linear(x, part(w, way, rows, x.shape[2]), input_bias)
        state = tuple(part(each, way, batch, hidden) for each in initial[: kind.states])
        times = range(steps)[::sense]
        results.append(_unrolled(partial(kind.step, cell), inputs, state, times, sequence_lens))
    y, *finals = zip(*results, strict=True)
    outputs = [
        views.transpose(views.stack(y, 1), (2, 0, 1, 3) if layout else range(4)),
        *(views.stack(each, int(layout)) for each in finals),
    ]
    return [cast(each, dtype) for each in outputs]


def _unrolled(
    step: Callable[..., State], inputs: Value, state: State, times: range, lengths: Value | None
) -> State:
    """Every hidden state, and then the last state. Past its length, a sequence gives zeros."""
    outputs: dict[int, Value] = {}
    within = lengths and apply(
        "gt",
        lengths,
        trailed(elementwise.arange(inputs.builder, len(times), dtype=lengths.dtype), 2),
    )
    for time in times:
        new = step(_at(inputs, time), *state)
        outputs[time] = new[0]
        if within:
            running = _at(within, time)
            new = tuple(where(running, *pair) for pair in zip(new, state, strict=True))
            outputs[time] = where(running, new[0], 0)
        state = new
    if lengths:
        state = tuple(where(apply("gt", lengths, 0), each, 0) for each in state)
    return views.stack([outputs[time] for time in sorted(times)]), *state


def _at(x: Value, time: int) -> Value:
    """`x[time]`, with the position as data, so that every step can run the same kernels."""
    # One position alone would be folded into the code.
    both_ways = x.builder.constant(np.array([time, time - fixed(x.shape[0])]))
    return indexing.take(indexing.take(x, both_ways, 0), 0, 0)


def _activation(node: Node, name: str, pending: dict[str, list[float]]) -> Activation:
    """Takes the parameters that it needs from the front of the lists in `pending`."""
    name = next((known for known in _PARAMETERS if known.lower() == name.lower()), name)
    ensure(name in _PARAMETERS, f"the activation '{name}' is unknown")
    given = {key: pending[key].pop(0) for key in list(pending)[: _PARAMETERS[name]] if pending[key]}
    if name == "Tanh":
        return partial(apply, "tanh")
    if name not in ("Affine", "ScaledTanh"):
        return partial(node.call, name, **given)
    ensure(len(given) == 2, f"{name} needs an alpha and a beta")
    alpha, beta = given.values()
    if name == "Affine":
        return lambda x: add(mul(x, alpha), beta)
    return lambda x: mul(apply("tanh", mul(x, beta)), alpha)
