"""A team: the threads that share one row. They exchange values by shuffles or local memory."""

from collections.abc import Iterator

from xdsl.ir import SSAValue

from fusec.dialects import scalar
from fusec.dialects.analysis import volume
from fusec.dialects.index import Index, ceil_div, minimum
from fusec.dialects.schedule import Teams
from fusec.dialects.tensor_cores import WARP
from fusec.dialects.term import Axes
from fusec.dtypes import DType
from fusec.lowering.gpu.frame import Frame
from fusec.lowering.gpu.runs import Run
from fusec.lowering.points import Place

SQUAD = 16
"""The values that one thread combines at each of the two levels of an exchange."""
ELASTIC_SHARE = 8
"""The elements for each member that make an elastic team double."""


def row_lanes(schedule: Teams) -> int:
    return 1 if schedule.along_rows else schedule.lanes


def exchange_elements(schedule: Teams) -> tuple[int, int]:
    """The sizes of the two local arrays that teams need, for each type that they combine."""
    each = schedule.threads * row_lanes(schedule)
    return each, each // min(SQUAD, schedule.team)


def _halvings(schedule: Teams, length: Index) -> tuple[Index, Index]:
    """The squads in an elastic team, and the teams in a work-group."""
    squads, slots = 1, schedule.threads // SQUAD
    sizes: tuple[Index, Index] = squads, slots
    while squads * SQUAD < schedule.team:
        too_small = minimum(1, length // (squads * SQUAD * ELASTIC_SHARE + 1))
        sizes = sizes[0] + too_small * squads, sizes[1] - too_small * (slots // 2)
        squads, slots = 2 * squads, slots // 2
    return sizes


class Team:
    def __init__(self, frame: Frame, schedule: Teams, length: Index = 0) -> None:
        """An elastic team is fitted to rows of `length`."""
        builder = self.builder = frame.builder
        shared, lanes, most = frame.kernel.axes.data, row_lanes(schedule), schedule.team
        self.schedule, self.squad = schedule, min(SQUAD, most)
        squads, slots = most // self.squad, schedule.threads // most
        if schedule.elastic:
            squads, slots = _halvings(schedule, length)
        (task,) = frame.grid(task=ceil_div(volume(shared), slots * lanes))
        self.squads = builder.name(squads, most // self.squad + 1, "squads")
        self.slots = builder.name(slots, schedule.threads + 1, "slots")
        self.size = self.squads * self.squad
        if schedule.along_rows:
            slot, member = builder.thread // self.size, builder.thread % self.size
        else:
            slot, member = builder.thread % self.slots, builder.thread // self.slots
        most_slots = self.slots if isinstance(self.slots, int) else schedule.threads // self.squad
        self.slot = builder.name(slot, most_slots, "slot")
        self.member = builder.name(member, most, "member")
        numbers = volume(shared) + most_slots if schedule.elastic else frame.tasks * most_slots
        self.number = builder.name(task * self.slots + self.slot, numbers, "row")
        self.row = Run().at(shared, self.number, lanes)
        self.lanes = schedule.lanes // lanes
        """Within the row."""
        self._arrays: dict[DType, tuple[SSAValue, SSAValue]] = {}

    def share(self, axes: Axes, hint: str) -> Iterator[Run]:
        """For a `for` statement, whose body runs for this thread's elements of the row."""
        for trip in self.builder.loop(ceil_div(volume(axes), self.size), hint):
            yield from self.row.at(axes, trip * self.size + self.member).lanes(self.builder)

    def _exchange(self, dtype: DType) -> tuple[SSAValue, SSAValue]:
        if dtype not in self._arrays:
            members, squads = exchange_elements(self.schedule)
            self._arrays[dtype] = (
                self.builder.array("local", dtype, members, "by_member"),
                self.builder.array("local", dtype, squads, "by_squad"),
            )
        return self._arrays[dtype]

    def prepare(self, dtype: DType) -> None:
        """Declare the memory for exchanges now, outside the loop that will make them."""
        if self.schedule.team > 1:
            self._exchange(dtype)

    def _entry(self, array: SSAValue, count: Index, number: Index, lane: Index) -> Place:
        """Neighbouring threads get neighbouring entries."""
        if self.schedule.along_rows:
            return Place(array, self.slot * count + number)
        return Place(array, (lane * count + number) * self.slots + self.slot)

    def _total(self, kind: str, first: Place, step: Index, count: Index) -> SSAValue:
        """Combine `count` entries, `step` apart."""
        builder, dtype = self.builder, first.dtype
        start = builder.identity(kind, dtype)

        def add(n: Index, total: SSAValue) -> SSAValue:
            return builder.combine(kind, total, builder.read(first.after(n * step)))

        unroll = count if isinstance(count, int) else 1
        return builder.repeat(count, [start], lambda n, x: [add(n, x[0])], "other", unroll)[0]

    def _publish(self, kind: str, values: Place, consecutive: bool) -> None:
        """Leave each member's and each squad's value in local memory.

        A squad's members are either consecutive, or spread out so that their banks differ.
        """
        builder, width = self.builder, self.row.width
        builder.comment(f"The team's {kind}, by squads of {self.squad}.")
        members, squads = self._exchange(values.dtype)
        for lane in builder.unrolled(width, "lane"):
            builder.copy(values.after(lane), self._entry(members, self.size, self.member, lane), 1)
        builder.barrier()
        first, step = (self.member * self.squad, 1) if consecutive else (self.member, self.squads)
        for _ in builder.when(self.squads - 1 - self.member):
            for lane in builder.unrolled(width, "lane"):
                entry = self._entry(members, self.size, first, lane)
                total = self._total(kind, entry, step * self._step, self.squad)
                builder.write(total, self._entry(squads, self.squads, self.member, lane))
        builder.barrier()

    @property
    def _step(self) -> Index:
        return 1 if self.schedule.along_rows else self.slots

    def combine(self, kind: str, values: Place) -> None:
        """Replace each member's value, in each lane of the row, by the whole team's."""
        if self.schedule.shuffles:
            self._shuffle(kind, values)
        elif self.schedule.team > 1:
            self._publish(kind, values, consecutive=False)
            for lane in self.builder.unrolled(self.row.width, "lane"):
                first = self._entry(self._exchange(values.dtype)[1], self.squads, 0, lane)
                total = self._total(kind, first, self._step, self.squads)
                self.builder.write(total, values.after(lane))

    def _shuffle(self, kind: str, value: Place) -> None:
        """Only one value for each warp goes through local memory, if a team has several."""
        builder, schedule = self.builder, self.schedule
        near = SQUAD if schedule.elastic else min(WARP, schedule.team)
        builder.comment(f"The team's {kind}, by shuffles among {near}.")
        total = builder.across_warp(scalar.REDUCERS[kind], builder.read(value), near)
        if schedule.team > near:
            totals = Place(
                builder.array("local", value.dtype, schedule.threads // near, "by_warp"), 0
            )
            for _ in builder.when(-(builder.thread % near)):
                builder.write(total, totals.after(builder.thread // near))
            builder.barrier()
            count = self.size // near
            total = self._total(kind, totals.after(self.slot * count), 1, count)
        builder.write(total, value)

    def scan(self, kind: str, value: Place) -> tuple[SSAValue, SSAValue]:
        """Combine the values of the members before this one, and those of all."""
        builder, dtype = self.builder, value.dtype
        if self.schedule.team == 1:
            return builder.identity(kind, dtype), builder.read(value)
        self._publish(kind, value, consecutive=True)
        members, squads = self._exchange(dtype)
        squad, place = self.member // self.squad, self.member % self.squad
        totals = self._entry(squads, self.squads, 0, 0)
        own = self._entry(members, self.size, squad * self.squad, 0)
        before = (self._total(kind, x, self._step, n) for x, n in ((totals, squad), (own, place)))
        earlier = builder.combine(kind, *before)
        everyone = self._total(kind, totals, self._step, self.squads)
        builder.barrier()
        return earlier, everyone
