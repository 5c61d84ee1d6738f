"""Says of each pair of launches that meet why they are not one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from fusec.dialects.graph import WeightOp
from fusec.dialects.journal import Journal
from fusec.dialects.kernel import LaunchOp, PythonOp
from fusec.dialects.locations import numbers_in
from fusec.runtime.plan import Boundary

_NOT_TRIED = "only readers that follow one another in the graph are tried together"


class _Side(NamedTuple):
    id: int
    operations: frozenset[int]
    is_users: bool


def boundaries_of(
    launches: Sequence[LaunchOp | PythonOp], journal: Journal, name_of: Callable[[SSAValue], str]
) -> Iterator[tuple[Boundary, ...]]:
    """For each launch, one with each that it reads from. Failing that, one with a neighbour."""
    writers: dict[SSAValue, _Side] = {}
    readers: dict[SSAValue, _Side] = {}
    for position, launch in enumerate(launches):
        side = _Side(position, frozenset(numbers_in(launch.location)), bool(launch.operation))
        read = [value for value in launch.read if not isinstance(value.owner, WeightOp)]
        if producers := _by_side(read, writers, name_of):
            yield tuple(
                Boundary(other.id, names, _why_not_fused(other, side, journal))
                for other, names in producers.items()
            )
        elif siblings := _by_side(read, readers, name_of):
            other = max(siblings)
            reason = "; ".join(_why_not_staged(other, side, journal).values())
            reason = reason or (_NOT_TRIED if journal.fuses else "fusion is off")
            yield (Boundary(other.id, siblings[other], f"both only read it, and {reason}"),)
        else:
            yield (Boundary(position - 1, (), "they share no tensor"),) if position else ()
        writers.update(dict.fromkeys(launch.written, side))
        readers.update(dict.fromkeys(read, side))


def _by_side(
    values: Sequence[SSAValue], sides: dict[SSAValue, _Side], name_of: Callable[[SSAValue], str]
) -> dict[_Side, tuple[str, ...]]:
    names: dict[_Side, tuple[str, ...]] = defaultdict(tuple)
    for value in values:
        if value in sides:
            names[sides[value]] += (name_of(value),)
    return dict(sorted(names.items()))


def _why_not_staged(earlier: _Side, later: _Side, journal: Journal) -> dict[int, str]:
    """By the operation that defines the earlier nest. Its first reader's decides the others'."""
    reasons: dict[int, str] = {}
    for number in sorted(later.operations):
        for source, reason in journal.not_staged.get(number, {}).items():
            if source in earlier.operations:
                reasons.setdefault(source, reason)
    return reasons


def _why_not_fused(producer: _Side, consumer: _Side, journal: Journal) -> str:
    if producer.is_users or consumer.is_users:
        return "a user's operation fuses with nothing"
    if not (producer.operations and consumer.operations):
        return "a copy gives tensor cores the layout that they read"
    if producer.operations == consumer.operations:
        return "they are steps of one operation, cut so that more cores can share it"
    if not (not_staged := _why_not_staged(producer, consumer, journal)):
        return "fusion joined them, and tuning or a lack of buffers parted them later"
    not_inlined = [journal.not_inlined[x] for x in not_staged if x in journal.not_inlined]
    staging = " and ".join(dict.fromkeys(not_staged.values()))
    if not not_inlined:
        return staging
    return f"not inlined, as {' and '.join(dict.fromkeys(not_inlined))}; not staged, as {staging}"
