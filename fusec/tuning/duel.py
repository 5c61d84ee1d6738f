"""Decides whether one plan is faster than another, on a machine that may be noisy."""

from collections.abc import Sequence
from math import sqrt
from random import Random
from statistics import geometric_mean, median
from time import perf_counter
from typing import NamedTuple

from fusec.runtime.plan import Plan
from fusec.tuning.bench import Bench

CLEAR_GAIN, NO_LOSS, HOPELESS = 1.03, 0.99, 0.9
"""Speedups."""
STEADY = 1.1
"""The most that the median call takes, on a quiet machine, for each second of the quickest."""
PATIENCE = 2.0
"""The seconds after which noise no longer earns more rounds."""


class _Rounds(NamedTuple):
    steady: int
    noisy: int


TRIAL, REMATCH = _Rounds(5, 12), _Rounds(15, 60)


class Verdict(NamedTuple):
    speedups: Sequence[float] = ()
    """The challenger's, at each size. There are none if it was not timed."""
    wins: bool = False
    fault: str = ""
    """Why it was dropped."""


def duel(benches: Sequence[Bench], champion: Plan, challenger: Plan) -> Verdict:
    """Raises an error if the challenger's result is wrong.

    Of many challengers some are lucky, so each has to win twice. Both plans are loaded anew for the
    rematch, since where their memory happens to lie is luck too.
    """
    races: list[_Race] = []
    for rounds in (TRIAL, REMATCH):
        races = [_Race(bench, champion, challenger, rounds) for bench in benches]
        speedups = [race.speedup for race in races]
        if min(speedups) < NO_LOSS or geometric_mean(speedups) < CLEAR_GAIN:
            return Verdict(speedups)
    return Verdict([race.speedup for race in races], any(race.is_beyond_chance for race in races))


class _Race:
    """The two take turns, so that they meet the same noise, and neither keeps the caches."""

    def __init__(self, bench: Bench, champion: Plan, challenger: Plan, rounds: _Rounds) -> None:
        old, new = bench.load(champion), bench.load(challenger)
        bench.check(new)
        bench.seconds(old)
        self._before, self._after = list[float](), list[float]()
        turns, random = [(old, self._before), (new, self._after)], Random(rounds.steady)
        deadline = perf_counter() + PATIENCE
        for done in range(1, rounds.noisy + 1):
            random.shuffle(turns)  # In a fixed order, the system's time slices may always hit one.
            for runner, times in turns:
                times.append(bench.seconds(runner))
            is_steady = all(median(times) < STEADY * min(times) for _, times in turns)
            if done >= rounds.steady and (is_steady or perf_counter() > deadline):
                break
            if done >= 2 and is_steady and self.speedup < HOPELESS:
                break

    @property
    def _ratios(self) -> list[float]:
        return [old / new for old, new in zip(self._before, self._after, strict=True)]

    @property
    def speedup(self) -> float:
        """Noise only adds time, which spares the quickest calls. Drift spares neighbouring ones."""
        return min(min(self._before) / min(self._after), median(self._ratios))

    @property
    def is_beyond_chance(self) -> bool:
        """Whether the challenger won more rounds than a coin would, by two standard deviations."""
        ratios = self._ratios
        return sum(ratio > 1 for ratio in ratios) > len(ratios) / 2 + sqrt(len(ratios))
