"""Times a call in the process that makes it."""

import statistics
import time
from collections.abc import Callable
from typing import Any

MIN_CALLS = 3
WARM_UP_SHARE = 0.2
IDLE_SECONDS = 0.02

Call = Callable[[], Any]
"""The public call on fixed inputs. It gives one array, or a sequence or a mapping of them."""


def time_round(call: Call, seconds: float) -> float:
    """The median call. The cores are free again when this returns."""
    time_calls(call, seconds * WARM_UP_SHARE, min_calls=1)
    median = statistics.median(time_calls(call, seconds))
    wait_until_idle()
    return median


def time_calls(call: Call, seconds: float, min_calls: int = MIN_CALLS) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < min_calls:
        call()
        times.append(time.perf_counter() - start)
    return times


def wait_until_idle() -> None:
    """Thread pools spin after a call, and would take cores from the next contender."""
    while True:
        used = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - used < IDLE_SECONDS / 20:
            return
