"""The skeleton for maps and reductions: a team of threads runs every stage on its row.

A stage with axes of its own divides those among the team. One without divides its reduction, and
every member ends up with the result. A map is the case of teams of one.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusec.dialects import scalar
from fusec.dialects.analysis import consumers_of, offset, volume
from fusec.dialects.index import Index, ceil_div, minimum
from fusec.dialects.locations import operation_names
from fusec.dialects.nest import ComputeOp
from fusec.dialects.schedule import Teams
from fusec.dialects.term import Axes, Reduce, Term, reads
from fusec.lowering.gpu.frame import Ahead, Contents, Frame, any_trip
from fusec.lowering.gpu.names import hint_for
from fusec.lowering.gpu.runs import Run, guarded_reads
from fusec.lowering.gpu.stages import divided_axes, longest_stage, own_axes
from fusec.lowering.gpu.team import Team
from fusec.lowering.points import Place
from fusec.lowering.reductions import LONGEST_CHAIN, is_fused, needs_blocks

HELD_ELEMENTS = 32
"""A thread's share of a row stays in registers from stage to stage, up to this size."""
IN_FLIGHT = 4
"""The runs of a longer row that a thread loads at a time."""


def lower_rows(frame: Frame, schedule: Teams) -> None:
    team = Team(frame, schedule, volume(divided_axes(longest_stage(frame.kernel))))
    # With barriers, the threads past the last row have to go along.
    waits = schedule.team > 1 or any(
        own_axes(x) and consumers_of(x.result) for x in frame.kernel.stages
    )
    for row in (team.row,) if waits else team.row.entered(frame.builder):
        rows = _Rows(frame, team, row)
        for stage in frame.kernel.stages:
            if len(frame.kernel.stages) > 1:
                frame.builder.comment(_purpose(stage))
            if own_axes(stage):
                rows.wide(stage)
            else:
                rows.narrow(stage)


def _purpose(stage: ComputeOp) -> str:
    reduction, operations = stage.nest.reduction, operation_names(stage.location)
    return ", ".join(operations or ["copy"]) + (f": a {reduction.kind}" if reduction else "")


@dataclass(frozen=True)
class _Walk:
    """One thread's way through `axes`, in blocks of a few runs."""

    start: Run
    axes: Axes
    threads: Index = 1
    member: Index = 0
    lanes: int = 1

    @property
    def _all_trips(self) -> Index:
        return ceil_div(volume(self.axes), self.threads * self.lanes)

    @property
    def trips(self) -> int:
        """In each block."""
        count = self._all_trips
        otherwise = IN_FLIGHT * (2 if self.lanes * self.start.width == 1 else 1)
        if not isinstance(count, int):
            return otherwise
        if count * self.lanes * self.start.width <= HELD_ELEMENTS:
            return max(1, count)
        return next((n for n in (8, 7, 5, 4, 3) if count % n == 0 and count < 8 * n), otherwise)

    @property
    def blocks(self) -> Index:
        return ceil_div(self._all_trips, self.trips)

    def block(self, number: Index) -> Callable[[Index], Run]:
        first, threads = number * self.trips, self.threads
        return lambda trip: self.start.at(
            self.axes, (first + trip) * threads + self.member, self.lanes
        )


class _Rows:
    def __init__(self, frame: Frame, team: Team, row: Run) -> None:
        self.frame, self.builder, self.team, self.row = frame, frame.builder, team, row
        self.held: dict[Term | SSAValue, Place] = {}
        self.loaded: dict[Contents, SSAValue] = {}

    def _walk(self, stage: ComputeOp) -> _Walk:
        team = self.team
        return _Walk(self.row, divided_axes(stage), team.size, team.member, team.lanes)

    def narrow(self, stage: ComputeOp) -> None:
        """A stage with one value for the row."""
        frame, row, held = self.frame, self.row, dict(self.held)
        if reduction := stage.nest.reduction:
            total = self._reduce(reduction, self._walk(stage), self.loaded)
            self.team.combine(reduction.kind, total)
            held[reduction] = total.after(row.lane)
        ahead = Ahead(frame, stage.nest.body, lambda _: row, 1, held, self.loaded)
        ahead.load()
        result = frame.registers(stage, row.width)
        frame.evaluate(stage.nest.body, row, ahead.held(0), result.after(row.lane))
        self.held[stage.result] = result.after(row.lane)
        if stage.result in frame.buffers:
            row.given(-self.team.member).store(self.builder, result, frame.destination(stage))

    def wide(self, stage: ComputeOp) -> None:
        """Later stages find its values in registers, or else after a barrier in global memory."""
        frame, builder, nest, walk = self.frame, self.builder, stage.nest, self._walk(stage)
        readers = consumers_of(stage.result)
        kept = walk.blocks == 1 and all(self._in_step(stage, each) for each in readers)
        if readers and not kept and stage.result not in frame.buffers:
            hint = hint_for(stage.result, "rows")
            frame.buffers[stage.result] = frame.temporary(stage.tensor, hint)
        for block in builder.loop(walk.blocks, "block"):
            loaded, run_at = self.loaded if walk.blocks == 1 else None, walk.block(block)
            ahead = Ahead(frame, nest.body, run_at, walk.trips, self.held, loaded)
            ahead.load()
            results = frame.registers(stage, walk.trips * ahead.run.width)
            if kept:
                self.loaded[self._contents(stage)] = results.buffer
            for trip in builder.unrolled(walk.trips, "trip"):
                for run in run_at(trip).entered(builder):
                    held, result = dict(ahead.held(trip)), results.after(trip * run.width)
                    if nest.reduction:
                        total = self._reduce(nest.reduction, _Walk(run, nest.reduced), None)
                        held[nest.reduction] = total.after(run.lane)
                    frame.evaluate(nest.body, run, held, result.after(run.lane))
                    if stage.result in frame.buffers:
                        run.store(builder, result, frame.destination(stage))
        if readers and not kept:
            # Even a lone thread needs it: C may reorder accesses of different widths.
            builder.barrier("global")

    def _seen_by(self, stage: ComputeOp, tensor: SSAValue, position: Index) -> Contents:
        walk = self._walk(stage)
        return Contents.of(tensor, position, walk.block(0)(any_trip(walk.trips)), walk.trips)

    def _contents(self, stage: ComputeOp) -> Contents:
        return self._seen_by(stage, stage.result, stage.tensor.offset(stage.nest.store))

    def _in_step(self, stage: ComputeOp, reader: ComputeOp) -> bool:
        """Whether each thread reads back just the elements that it made."""
        nest = reader.nest
        walked = nest.reduction.body if nest.reduction and not own_axes(reader) else nest.body
        ahead, own = guarded_reads(walked), [r for r in nest.reads if r.value is stage.result]
        if own_axes(reader) and nest.reduction and not set(own).isdisjoint(reads(nest.reduction)):
            return False
        return self._walk(reader).blocks == 1 and all(
            ahead.get(read) == ()
            and self._seen_by(reader, read.value, offset(read)) == self._contents(stage)
            for read in own
        )

    def _reduce(
        self, reduction: Reduce, walk: _Walk, loaded: dict[Contents, SSAValue] | None
    ) -> Place:
        """This thread's part of a reduction, for each lane of the run that the walk starts from."""
        builder, width, blocks = self.builder, walk.start.width, walk.blocks
        total = self._accumulators(reduction, width * walk.lanes)
        if needs_blocks(reduction, blocks * walk.trips):
            length = LONGEST_CHAIN // walk.trips
            for number in builder.loop(ceil_div(blocks, length), "part"):
                part = self._accumulators(reduction, width * walk.lanes)
                count = (
                    length if blocks % length == 0 else minimum(length, blocks - number * length)
                )
                for block in builder.loop(count, "block"):
                    self._accumulate(reduction, walk, number * length + block, part, None)
                for lane in builder.unrolled(width * walk.lanes, "lane"):
                    self._add(reduction, total.after(lane), builder.read(part.after(lane)))
        else:
            for block in builder.loop(blocks, "block"):
                self._accumulate(reduction, walk, block, total, loaded if blocks == 1 else None)
        for lane in builder.unrolled(walk.lanes - 1, "lane"):
            self._add(reduction, total, builder.read(total.after(lane + 1)))
        return total

    def _accumulators(self, reduction: Reduce, size: int) -> Place:
        kind, dtype = reduction.kind, reduction.dtype
        place = Place(self.builder.array("private", dtype, size, f"{kind}_lanes"), 0)
        self.builder.fill(place, size, scalar.identity(kind, dtype))
        return place

    def _add(self, reduction: Reduce, total: Place, value: SSAValue) -> None:
        builder = self.builder
        builder.write(builder.combine(reduction.kind, builder.read(total), value), total)

    def _accumulate(
        self,
        reduction: Reduce,
        walk: _Walk,
        block: Index,
        total: Place,
        loaded: dict[Contents, SSAValue] | None,
    ) -> None:
        builder, body, run_at = self.builder, reduction.body, walk.block(block)
        ahead = Ahead(self.frame, body, run_at, walk.trips, self.held, loaded)
        ahead.load()
        for trip in builder.unrolled(walk.trips, "trip"):
            run = run_at(trip)
            for lane in run.lanes(builder):
                inside = self.frame.evaluator(lane, ahead.held(trip))
                own = total.after(lane.resolve(run.lane))
                if is_fused(reduction.kind, body):
                    factors = map(inside.value, body.children)
                    builder.write(builder.apply("fma", *factors, builder.read(own)), own)
                else:
                    self._add(reduction, own, inside.value(body))
