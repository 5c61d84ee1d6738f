"""Counted loops, unrolled by writing the body several times."""

from collections.abc import Callable
from typing import TypeAlias

from fusec.lowering.llvm.memory import scaled
from fusec.lowering.llvm.writer import Value, Values

Body: TypeAlias = Callable[[Value, Values], Values]
"""From the index and the state to the next state."""


def counted_loop(
    start: Value, stop: Value, step: Value, *, state: Values, body: Body, unroll: int, name: str
) -> Values:
    """The state after `body` has run for each index of `range(start, stop, step)`."""
    if unroll > 1:

        def unrolled(index: Value, state: Values) -> Values:
            for copy in range(unroll):
                index.function.stem = name
                state = body(_sum(index, scaled(step, copy)), state)
            return state

        last = _sum(stop, scaled(step, 1 - unroll))
        start, *state = _loop(start, last, scaled(step, unroll), state, unrolled, name)
    return _loop(start, stop, step, state, body, name)[1:]


def _loop(start: Value, stop: Value, step: Value, state: Values, body: Body, name: str) -> Values:
    """The first index that did not run, followed by the state."""
    function = start.function

    def iterate(index: Value, *state: Value) -> tuple[Values, Value]:
        following = body(index, state)
        function.stem = name
        index = index.derive(f"add nsw {index}, {step.name}")
        return [index, *following], index < stop

    def run() -> Values:
        return function.repeat([start, *state], iterate, name)

    if start.number is None or stop.number is None or step.number is None:
        return function.branch(start < stop, run, lambda: [start, *state])
    trips = len(range(int(start.number), int(stop.number), int(step.number)))
    final = state if trips == 0 else body(start, state) if trips == 1 else run()[1:]
    return [_sum(start, scaled(step, trips)), *final]


def _sum(a: Value, b: Value) -> Value:
    if a.number is not None and b.number is not None:
        return a.like(a.number + b.number)
    return a if b.number == 0 else a + b
