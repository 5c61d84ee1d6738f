"""Keeps tiles arriving in local memory while earlier ones are multiplied.

A skeleton says which tiles each of its jobs wants, and loops over them. The pipeline decides who
fetches them, and when.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusec.dialects import tensor_cores as ops
from fusec.dialects.index import Index, minimum
from fusec.dialects.schedule import MatrixTiles
from fusec.dialects.tensor_cores import WARP, WARP_GROUP
from fusec.dtypes import DType
from fusec.lowering.gpu.builder import Crew
from fusec.lowering.gpu.frame import Frame
from fusec.lowering.gpu.limits import CORE_REGISTERS
from fusec.lowering.gpu.mma.factors import TILE_ALIGNMENT, Factor, Tile
from fusec.lowering.gpu.mma.fetching import Boxes, ThreadFetches, Wanted
from fusec.lowering.points import Place

MOST_REGISTERS = 248
PRODUCER_REGISTERS = 40
"""Enough to work out the coordinates of boxes."""


@dataclass(frozen=True)
class Job:
    """What one tile of the result needs: some tiles throughout, and others at each step."""

    steps: Index
    streamed: Callable[[Index], Sequence[Wanted]]
    kept: Sequence[Wanted] = ()


def launch_registers(schedule: MatrixTiles) -> int:
    return min(MOST_REGISTERS, CORE_REGISTERS // (schedule.threads * schedule.resident) // 8 * 8)


def consumer_registers(schedule: MatrixTiles) -> int:
    """Producers that only start the copy engine can give theirs away."""
    each = launch_registers(schedule)
    spare = (each - PRODUCER_REGISTERS) * WARP_GROUP if schedule.feed == "tma" else 0
    return min(MOST_REGISTERS, each + spare // schedule.consumers // 8 * 8)


def kept_stages(schedule: MatrixTiles) -> int:
    """With two, the next job's tiles arrive during this one."""
    return 1 if schedule.feed == "simple" else 2


class _Ring:
    """Local memory with room for `stages` tiles of each factor."""

    def __init__(self, frame: Frame, factors: Sequence[Factor], stages: int, least: int) -> None:
        self.factors, self.stages, dtype = factors, stages, factors[0].dtype
        self._sizes = [factor.footprint // dtype.bytes for factor in factors]
        size = max(stages * sum(self._sizes), least // dtype.bytes)
        self.memory = frame.builder.array("local", dtype, size, "tiles", aligned=TILE_ALIGNMENT)

    def tiles(self, turn: Index) -> list[Tile]:
        first = Place(self.memory, turn % self.stages * sum(self._sizes))
        return [Tile(x, first.after(sum(self._sizes[:n]))) for n, x in enumerate(self.factors)]


class Pipeline(ABC):
    """Its loops are for `for` statements, whose bodies run on the threads that multiply."""

    scratch: SSAValue
    """Local memory in f32, which is the skeleton's once a job's steps are over."""

    def __init__(self, frame: Frame, schedule: MatrixTiles) -> None:
        self.frame, self.builder, self.schedule = frame, frame.builder, schedule
        frame.resident = schedule.resident

    @staticmethod
    def of(
        frame: Frame,
        schedule: MatrixTiles,
        streamed: Sequence[Factor],
        kept: Sequence[Factor] = (),
        scratch: int = 0,
    ) -> "Pipeline":
        kind = _Simple if schedule.feed == "simple" else _Specialised
        return kind(frame, schedule, streamed, kept, scratch)

    @abstractmethod
    def jobs(self, count: Index, job: Callable[[Index], Job]) -> Iterator[tuple[Index, list[Tile]]]:
        """The numbers of this task's jobs, each with its kept tiles."""

    @abstractmethod
    def steps(self) -> Iterator[tuple[Index, list[Tile]]]:
        """Of the running job."""

    @abstractmethod
    def release(self, step: Index) -> None:
        """This warp has finished with that step's tiles, if there is such a step."""


class _Simple(Pipeline):
    """A task has one job. Every thread fetches some steps ahead, and multiplies."""

    def __init__(
        self,
        frame: Frame,
        schedule: MatrixTiles,
        streamed: Sequence[Factor],
        kept: Sequence[Factor],
        scratch: int,
    ) -> None:
        super().__init__(frame, schedule)
        self._ring = _Ring(frame, streamed, schedule.stages, scratch * DType.F32.bytes)
        self._kept = _Ring(frame, kept, 1, 0).tiles(0) if kept else []
        self._queues = any(each.fetch.by == "async" for each in (*streamed, *kept))
        self._has_scratch = scratch > 0
        if scratch:
            self.scratch = self.builder.array(
                "local", DType.F32, scratch, "sums", self._ring.memory
            )

    def jobs(self, count: Index, job: Callable[[Index], Job]) -> Iterator[tuple[Index, list[Tile]]]:
        (number,) = self.frame.grid(task=count)
        self._job = job(number)
        for _ in self._fetch(self._kept, self._job.kept, self._job.steps - 1):
            pass
        yield number, self._kept

    def steps(self) -> Iterator[tuple[Index, list[Tile]]]:
        builder, job, lead = self.builder, self._job, self.schedule.stages - 1
        for turn in builder.loop(job.steps + lead, "turn", unroll=0):
            if self._queues:
                builder.emit(ops.DrainOp, queue="copies", pending=lead - 1)
            builder.barrier()
            # Only branches use these, and they run while the step is in range.
            ahead, step = (builder.name(x, job.steps, "step") for x in (turn, turn - lead))
            builder.comment(f"Fetch the tiles {lead} steps ahead, and multiply meanwhile.")
            for _ in self._fetch(
                self._ring.tiles(ahead), job.streamed(ahead), job.steps - 1 - turn
            ):
                if self._queues:
                    builder.emit(ops.CommitOp, queue="copies")
                for _ in builder.when(turn - lead):
                    yield step, self._ring.tiles(step)
        if self._has_scratch:
            builder.barrier()

    def release(self, step: Index) -> None:
        """The next barrier says so."""

    def _fetch(self, tiles: list[Tile], wanted: Sequence[Wanted], needed: Index) -> Iterator[None]:
        """What the body does hides the wait for loads into registers."""
        fetches = ThreadFetches(self.frame, self.builder.crew, tiles, wanted)
        for _ in self.builder.when(needed):
            fetches.load()
            fetches.queue()
        yield
        for _ in self.builder.when(needed) if fetches.computed else ():
            fetches.store()


class _Channel:
    """A ring with two signals for each stage: producers arrive at `full`, consumers at `empty`."""

    def __init__(
        self, frame: Frame, schedule: MatrixTiles, factors: Sequence[Factor], stages: int
    ) -> None:
        self.frame, self.builder, self.schedule = frame, frame.builder, schedule
        self.ring = _Ring(frame, factors, stages, 0)
        self._ways = {factor.fetch.by for factor in factors}
        self._boxes = [Boxes(frame, each) for each in factors if each.fetch.by == "box"]

    def open(self) -> None:
        builder, stages = self.builder, self.ring.stages
        self._full, self._empty = (
            builder.array("local", DType.U64, stages, hint) for hint in ("full", "empty")
        )
        arrivals = 1 if self._boxes else WARP_GROUP * len(self._ways)
        for _ in builder.when(stages - 1 - builder.thread):
            builder.emit(ops.InitSignalOp, Place(self._full, builder.thread), arrivals)
            warps = self.schedule.consumers // WARP
            builder.emit(ops.InitSignalOp, Place(self._empty, builder.thread), warps)

    def fill(self, crew: Crew, turn: Index, wanted: Sequence[Wanted]) -> None:
        builder, stages, tiles = self.builder, self.ring.stages, self.ring.tiles(turn)
        full = Place(self._full, turn % stages)
        fetches = ThreadFetches(self.frame, crew, tiles, wanted)
        fetches.load()
        # In the first round this passes at once, as if an odd phase had just ended.
        builder.emit(ops.AwaitOp, Place(self._empty, turn % stages), (turn // stages + 1) % 2)
        if self._boxes:
            builder.emit(ops.ArriveOp, full, sum(each.bytes for each in self.ring.factors))
            for boxes, tile, each in zip(self._boxes, tiles, wanted, strict=True):
                boxes.copy(tile, each, full)
        if fetches.copied:
            fetches.queue()
            builder.emit(ops.ArriveLaterOp, full)
        if fetches.computed:
            fetches.store()
            builder.emit(ops.ArriveOp, full)

    def take(self, turn: Index) -> list[Tile]:
        stages = self.ring.stages
        self.builder.emit(ops.AwaitOp, Place(self._full, turn % stages), turn // stages % 2)
        if self.schedule.grouped and not self._boxes:
            self.builder.emit(ops.FenceOp, space="local")
        return self.ring.tiles(turn)

    def release(self, turn: Index, *conditions: Index) -> None:
        builder = self.builder
        if not self.schedule.grouped:
            builder.barrier("warp")
        for _ in builder.when(-(builder.thread % WARP), *conditions):
            builder.emit(ops.ArriveOp, Place(self._empty, turn % self.ring.stages))


class _Specialised(Pipeline):
    """The last warp group only fetches, and the others only multiply.

    There are no more tasks than fit the device at once. Each takes many jobs, so the producers are
    fetching the next one while the consumers finish the last.
    """

    def __init__(
        self,
        frame: Frame,
        schedule: MatrixTiles,
        streamed: Sequence[Factor],
        kept: Sequence[Factor],
        scratch: int,
    ) -> None:
        super().__init__(frame, schedule)
        self._streamed = _Channel(frame, schedule, streamed, schedule.stages)
        self._kept = [_Channel(frame, schedule, kept, kept_stages(schedule))] if kept else []
        if scratch:
            self.scratch = self.builder.array("local", DType.F32, scratch, "sums")
        for channel in (self._streamed, *self._kept):
            channel.open()
        if schedule.feed == "tma":
            self.builder.emit(ops.FenceOp, space="local")
        self.builder.barrier()

    def jobs(self, count: Index, job: Callable[[Index], Job]) -> Iterator[tuple[Index, list[Tile]]]:
        builder, schedule = self.builder, self.schedule
        tasks = minimum(count, schedule.tasks)
        (task,) = self.frame.grid(task=tasks)

        def rounds() -> Iterator[tuple[Index, Index]]:
            later = builder.name(count - 1 - task, count, "later_jobs")
            trips = 1 if tasks == count else later // schedule.tasks + 1
            for each in builder.loop(trips, "round", unroll=0):
                yield each, builder.name(each * schedule.tasks + task, count, "job")

        for produces in builder.either((builder.thread - schedule.consumers,)):
            self._trade_registers(produces)
            if produces:
                builder.comment("Producers: fill each stage as soon as it is empty.")
                self._produce(rounds, job)
                continue
            builder.comment("Consumers: multiply each stage as soon as it is full.")
            for each, number in rounds():
                self._steps = job(number).steps
                self._first = each * self._steps
                yield number, [tile for channel in self._kept for tile in channel.take(each)]
                for channel in self._kept:
                    channel.release(each)

    def _trade_registers(self, produces: bool) -> None:
        if (most := consumer_registers(self.schedule)) > launch_registers(self.schedule):
            change, count = ("fewer", PRODUCER_REGISTERS) if produces else ("more", most)
            self.builder.emit(ops.RegistersOp, change=change, count=count)

    def _produce(
        self, rounds: Callable[[], Iterator[tuple[Index, Index]]], job: Callable[[Index], Job]
    ) -> None:
        builder, by_boxes = self.builder, self.schedule.feed == "tma"
        crew = Crew(builder.name(builder.thread % WARP_GROUP, WARP_GROUP, "producer"), WARP_GROUP)
        for _ in builder.when(-crew.member) if by_boxes else builder.when():
            for each, number in rounds():
                own = job(number)
                for channel in self._kept:
                    channel.fill(crew, each, own.kept)
                for step in builder.loop(own.steps, "step", unroll=0):
                    self._streamed.fill(crew, each * own.steps + step, own.streamed(step))
        if not by_boxes:
            # A thread may not end before its copies have landed.
            builder.emit(ops.CommitOp, queue="copies")
            builder.emit(ops.DrainOp, queue="copies", pending=0)

    def steps(self) -> Iterator[tuple[Index, list[Tile]]]:
        for step in self.builder.loop(self._steps, "step", unroll=0):
            yield step, self._streamed.take(self._first + step)

    def release(self, step: Index) -> None:
        turn = self.builder.name(self._first + step, self._first + self._steps, "turn")
        self._streamed.release(turn, step)
