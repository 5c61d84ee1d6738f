"""Decides whether one plan is faster than another, on a machine that may be noisy."""

from collections.abc import Sequence
from statistics import geometric_mean, median
from time import perf_counter
from typing import NamedTuple

from fusec.runtime.executable import Runner
from fusec.runtime.plan import Plan
from fusec.tuning.bench import Bench

CLEAR_GAIN = 1.03
NO_LOSS = 0.99
HOPELESS = 0.9
FEWEST_ROUNDS, MOST_ROUNDS = 5, 40
TRIAL_SECONDS, REMATCH_SECONDS = 0.03, 0.12
"""For each size."""


class Verdict(NamedTuple):
    speedups: Sequence[float] = ()
    """The challenger's, at each size. There are none if it was not timed."""
    fault: str = ""
    """Why it was dropped."""

    @property
    def wins(self) -> bool:
        """It gains clearly on the whole, and loses at no size."""
        speedups = self.speedups
        return min(speedups, default=0) >= NO_LOSS and geometric_mean(speedups) >= CLEAR_GAIN


def duel(benches: Sequence[Bench], champion: Plan, challenger: Plan) -> Verdict:
    """Raises an error if the challenger's result is wrong.

    Of many challengers some are lucky, so each has to win twice. Both plans are loaded anew for the
    rematch, since where their memory happens to lie is luck too.
    """

    def match(seconds: float) -> Verdict:
        speedups: list[float] = []
        for bench in benches:
            old, new = bench.load(champion), bench.load(challenger)
            bench.check(new)
            speedups.append(_speedup(bench, old, new, seconds))
        return Verdict(speedups)

    trial = match(TRIAL_SECONDS)
    return match(REMATCH_SECONDS) if trial.wins else trial


def _speedup(bench: Bench, old: Runner, new: Runner, seconds: float) -> float:
    """The two take turns, so that they meet the same noise, and neither keeps the caches."""
    bench.seconds(old)
    before: list[float] = []
    after: list[float] = []
    deadline = perf_counter() + seconds
    while len(after) < FEWEST_ROUNDS or (len(after) < MOST_ROUNDS and perf_counter() < deadline):
        after.append(bench.seconds(new))
        before.append(bench.seconds(old))
        if len(after) >= 3 and min(before) < HOPELESS * min(after):
            break
    # Noise only adds time, which spares the quickest calls. Drift spares neighbouring ones.
    quickest = sorted(before)[len(before) // 5] / sorted(after)[len(after) // 5]
    return min(quickest, median(a / b for a, b in zip(before, after, strict=True)))
