"""Times asynchronous calls. fusec and PyTorch share no device events, so it uses the host clock."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from benchmarks.race import Effort
from benchmarks.results import spread_of

WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class Contender:
    call: Callable[[], object]
    """Queues the work, on data that is already on the device."""
    synchronize: Callable[[], None]


@dataclass(frozen=True)
class Timing:
    seconds: float
    spread: float


def time_in_turns(contenders: Mapping[str, Contender], effort: Effort) -> dict[str, Timing]:
    """Rounds alternate, so that a change in the chip's clock falls on every contender."""
    calls = {name: calls_in(effort.seconds_per_round, each) for name, each in contenders.items()}
    rounds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(effort.rounds):
        for name, contender in contenders.items():
            # The first calls pay for the switch from the other side's context.
            seconds_per_call(contender, max(1, round(calls[name] * WARM_UP_SHARE)))
            rounds[name].append(seconds_per_call(contender, calls[name]))
    return {name: Timing(statistics.median(each), spread_of(each)) for name, each in rounds.items()}


def calls_in(seconds: float, contender: Contender) -> int:
    """How many calls fill `seconds`. Finding out also warms the contender up."""
    seconds_per_call(contender, 1)
    calls = 1
    while (each := seconds_per_call(contender, calls)) * calls < seconds / 2:
        calls *= 2
    return max(1, round(seconds / each))


def seconds_per_call(contender: Contender, calls: int) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        contender.call()
    contender.synchronize()
    return (time.perf_counter() - started) / calls
