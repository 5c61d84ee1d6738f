"""Finds the fastest of several plans. It knows nothing of where they come from."""

import gc
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import zip_longest
from time import perf_counter
from types import TracebackType
from typing import Self

import cbor2

from fusec.errors import FusecError
from fusec.fingerprint import fingerprint
from fusec.options import Tuning
from fusec.runtime import disk_cache
from fusec.runtime.plan import Plan
from fusec.tuning.bench import Agreement, Bench
from fusec.tuning.duel import Verdict, duel
from fusec.tuning.machine import Machine
from fusec.tuning.report import Bar, Standing, count, summary
from fusec.tuning.sizes import Sample, describe

Candidates = Mapping[str, Callable[[], Plan | None]]
"""By label, what builds each plan. None says that it would only repeat an earlier one."""

SECTION = "tuning"
MOST_KEPT_BYTES = 1 << 30
"""Of data and weights that wait for their problem's next turn. The rest is made again."""


class Tuner:
    """Holds the budget and the progress bar of one compilation. Use it in a `with` statement."""

    def __init__(self, machine: Machine, tuning: Tuning, samples: Sequence[Sample]) -> None:
        self._machine, self._tuning, self._samples = machine, tuning, samples
        self._contests: dict[str, _Contest] = {}
        self._start, self._bar = perf_counter(), Bar()
        self._timed = 0
        self.expected = 0
        """How many challengers there will be in all, for the progress bar."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._bar.close()
        standings = [contest.standing for contest in self._contests.values()]
        lines: list[str] = []
        if isinstance(error, KeyboardInterrupt):
            kept = count(self._timed, "new measurement")
            lines.append(f"note: tuning kept {kept} in the cache, and will go on from there")
            error.add_note(lines[0])
        elif error is None:
            where = self._machine.name
            lines += summary(standings, where, self._samples, self._timed, self._elapsed)
        self._machine.spent.append(self._elapsed)
        for line in lines if self._tuning.verbose else ():
            print(line, file=sys.stderr)

    @property
    def is_complete(self) -> bool:
        """Whether every candidate so far has had its turn."""
        return not any(contest.standing.waiting for contest in self._contests.values())

    def fastest(
        self,
        key: str,
        title: str,
        candidates: Candidates,
        agreement: Agreement,
        dims: Collection[str] | None = None,
        is_stored: bool = True,
    ) -> str:
        """The label of the fastest candidate that agrees with the first.

        Each in turn challenges the best so far, and each verdict is cached. So a search can ask
        again with more candidates at the end, and only those are built.

        Args:
            key: With a label, it decides a candidate's plan.
            title: Names the problem for people.
            candidates: Their plans take the same inputs, and give the same outputs.
            dims: The named dimensions that the plans use, if not all of the model's.
            is_stored: False where the key holds only for this compilation.
        """
        if key not in self._contests:
            own = ({n: x[n] for n in x if dims is None or n in dims} for x in self._samples)
            samples = list({describe(sample): sample for sample in own}.values())
            self._contests[key] = _Contest(self._machine, key, samples, agreement, is_stored)
        contest, (first, *challengers) = self._contests[key], candidates
        standing = contest.standing = Standing(title, first)
        for label in challengers:
            pair = standing.winner, label
            if pair not in contest.verdicts and self._spent < self._tuning.seconds:
                self._bar.show(title, self._share_done)
                self._timed += bool(contest.hold(pair, candidates).speedups)
                self._tidy(contest)
            if (verdict := contest.verdicts.get(pair)) is None:
                standing.waiting += 1
            elif verdict.fault:
                standing.faults[label] = verdict.fault
            elif verdict.speedups:
                standing.timed += 1
                if verdict.wins:
                    factors = zip_longest(standing.speedups, verdict.speedups, fillvalue=1.0)
                    standing.winner, standing.speedups = label, [a * b for a, b in factors]
        return standing.winner

    def standing(self, key: str) -> Standing:
        return self._contests[key].standing

    @property
    def _elapsed(self) -> float:
        return perf_counter() - self._start

    @property
    def _spent(self) -> float:
        return self._elapsed + sum(self._machine.spent)

    @property
    def _share_done(self) -> float:
        done = sum(len(contest.verdicts) for contest in self._contests.values())
        return max(self._spent / self._tuning.seconds, done / max(self.expected, done + 1))

    def _tidy(self, latest: "_Contest") -> None:
        if sum(contest.bytes for contest in self._contests.values()) > MOST_KEPT_BYTES:
            latest.release()
        gc.collect(0)  # The pipeline pauses the collector, and each candidate leaves IR behind.


class _Contest:
    """The candidates for one problem."""

    def __init__(
        self,
        machine: Machine,
        key: str,
        samples: Sequence[Sample],
        agreement: Agreement,
        is_stored: bool,
    ) -> None:
        self._machine, self._samples, self._agreement = machine, samples, agreement
        self._key = key, *map(describe, samples), *machine.identity, fingerprint()
        self._is_stored = is_stored
        stored = disk_cache.load(SECTION, self._key) if is_stored else None
        self.verdicts: dict[tuple[str, str], Verdict] = {
            (champion, challenger): Verdict(*verdict)
            for champion, challenger, *verdict in (cbor2.loads(stored) if stored else ())
        }
        self.standing = Standing("", "")
        self._benches: list[Bench] = []
        self._plans: dict[str, Plan] = {}
        self._obstacle = ""

    @property
    def bytes(self) -> int:
        weights = sum(each.nbytes for plan in self._plans.values() for each in plan.weights)
        return weights + sum(bench.bytes for bench in self._benches)

    def release(self) -> None:
        self._benches, self._plans = [], {}

    def hold(self, pair: tuple[str, str], candidates: Candidates) -> Verdict:
        """Holds a duel, and stores its verdict at once. A fault may pass, so it is not stored."""
        try:
            verdict = self._duel(*pair, candidates)
        except Exception as error:  # Whatever is wrong with a candidate, the others can go on.
            verdict = Verdict(fault=_reason(error))
        self.verdicts[pair] = verdict
        if self._is_stored and not verdict.fault:
            entries = [(*pair, *each) for pair, each in self.verdicts.items() if not each.fault]
            disk_cache.store(SECTION, self._key, cbor2.dumps(entries))
        return verdict

    def _duel(self, champion: str, challenger: str, candidates: Candidates) -> Verdict:
        if self._obstacle:
            return Verdict(fault=self._obstacle)
        if (plan := candidates[challenger]()) is None:
            return Verdict()
        try:
            if not self._benches:
                reference = self._plan(next(iter(candidates)), candidates)
                self._benches = [
                    Bench(self._machine, reference, sample, self._agreement)
                    for sample in self._samples
                ]
        except Exception as error:
            self._obstacle = f"the default cannot be measured: {_reason(error)}"
            return Verdict(fault=self._obstacle)
        verdict = duel(self._benches, self._plan(champion, candidates), plan)
        if verdict.wins:
            self._plans = {challenger: plan}
        return verdict

    def _plan(self, label: str, candidates: Candidates) -> Plan:
        if label not in self._plans:
            plan = candidates[label]()
            assert plan is not None
            self._plans = {label: plan}
        return self._plans[label]


def _reason(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return first_line if isinstance(error, FusecError) else f"{type(error).__name__}: {first_line}"
