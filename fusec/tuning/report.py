"""Tells the user how tuning is getting on, and what it found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fusec.tuning.sizes import Sample, describe

LONGEST_TITLE = 40


@dataclass
class Standing:
    """Where the contest for one problem stands."""

    title: str
    winner: str
    speedups: Sequence[float] = ()
    """The winner's over the first candidate, at each size. There are none if that is the winner."""
    timed: int = 0
    faults: dict[str, str] = field(default_factory=dict[str, str])
    """Why candidates were dropped."""
    waiting: int = 0
    """The candidates that the budget left out."""


class Bar:
    """It draws only when told to: a thread that woke up to redraw would disturb the timing."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self._progress = Progress(
            "tuning",
            *columns,
            TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=1)
        self._is_wanted = console.is_terminal

    def show(self, title: str, share: float) -> None:
        if self._is_wanted:
            self._progress.update(self._task, description=title[:LONGEST_TITLE], completed=share)
            self._progress.start()
            self._progress.refresh()

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


def summary(
    standings: Collection[Standing],
    where: str,
    samples: Sequence[Sample],
    fresh: int,
    seconds: float,
) -> Iterator[str]:
    timed, changed = sum(x.timed for x in standings), [x for x in standings if x.speedups]
    yield (
        f"tuned on {where}: {len(changed)} of {count(len(standings), 'distinct kernel')} changed; "
        f"{count(fresh, 'candidate')} timed in {seconds:.1f} s, and {timed - fresh} earlier"
    )
    if any(samples):
        yield f"  at {' and at '.join(map(describe, samples))}"
    for each in changed:
        speedups = " and ".join(f"{speedup:.2f}x" for speedup in each.speedups)
        yield f"  {each.title}: {speedups} as fast with {each.winner}"
    for each in standings:
        for fault in dict.fromkeys(each.faults.values()):
            labels = [label for label, reason in each.faults.items() if reason == fault]
            dropped = labels[0] if len(labels) == 1 else count(len(labels), "candidate")
            yield f"  {each.title}: dropped {dropped}: {fault}"
    if waiting := sum(each.waiting for each in standings):
        yield f"  the budget ran out before {count(waiting, 'candidate')}; tune again to go on"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
