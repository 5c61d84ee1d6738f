"""What a kernel's stages share: its buffers, and the way from memory through registers and back."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from fusec.dialects.analysis import offset
from fusec.dialects.attributes import Tensor
from fusec.dialects.index import Axis, Index, Shape, axes_of, ceil_div, product, unflatten
from fusec.dialects.kernel import BufferType
from fusec.dialects.nest import ComputeOp, KernelOp
from fusec.dialects.term import Read, Term
from fusec.lowering.evaluate import Evaluator
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.gpu.names import hint_for, name_of
from fusec.lowering.gpu.runs import Run, guarded_reads
from fusec.lowering.launches import entry_for
from fusec.lowering.points import Place, Point

Held: TypeAlias = Mapping[Term | SSAValue, Place]
"""Terms and whole stages whose values are at hand. Offsets may depend on a run's `lane`."""


class Contents(NamedTuple):
    """What an array of registers holds. Its size and layout follow from this."""

    tensor: SSAValue
    offset: Index
    """As a function of `any_trip` and the lane."""
    conditions: Shape
    trips: int
    lanes: int

    @staticmethod
    def of(tensor: SSAValue, offset: Index, run: Run, trips: int) -> "Contents":
        return Contents(tensor, run.resolve(offset), run.conditions, trips, run.width)


class Frame:
    def __init__(self, kernel: KernelOp, threads: int) -> None:
        tensors = [*kernel.inputs, *kernel.yielded]
        self.kernel, self.entry = kernel, entry_for(tensors)
        self.builder = GpuBuilder(self.entry, threads)
        self.buffers: dict[SSAValue, SSAValue] = dict(zip(tensors, self.entry.args, strict=True))
        for value in kernel.inputs:
            self.buffers[value].name_hint = name_of(value)
        for value, result in zip(kernel.yielded, kernel.results, strict=True):
            self.buffers[value].name_hint = name_of(result) or "out"
            self.builder.written.add(self.buffers[value])
        self.temporaries: list[Tensor] = []
        self.tasks: Index = 1
        self.resident = 0
        """The tasks that must fit a core at once, if the skeleton counts on that."""

    def grid(self, **counts: Index) -> Shape:
        """Have a task for each point of a grid, and give the running one's coordinates."""
        builder, self.tasks = self.builder, product(counts.values())
        task = 0 if self.tasks == 1 else builder.bind(builder.task(), self.tasks, "task")
        digits = zip(unflatten(task, list(counts.values())), counts.items(), strict=True)
        return tuple(builder.name(digit, count, hint) for digit, (hint, count) in digits)

    def spread(self, count: Index) -> Index:
        """Have at least `count` threads, and give the running one's number."""
        threads = self.builder.threads
        (task,) = self.grid(task=ceil_div(count, threads))
        return self.builder.name(task * threads + self.builder.thread, self.tasks * threads, "item")

    def temporary(self, tensor: Tensor, hint: str) -> SSAValue:
        """Global memory that no other kernel sees."""
        buffer = self.entry.insert_arg(BufferType(tensor.dtype), len(self.entry.args))
        buffer.name_hint = hint
        self.temporaries.append(tensor)
        self.builder.written.add(buffer)
        return buffer

    def destination(self, stage: ComputeOp) -> Place:
        return Place(self.buffers[stage.result], stage.tensor.offset(stage.nest.store))

    def evaluator(self, lane: Run, held: Held) -> Evaluator:
        def place(node: Term) -> Place | None:
            if node in held or not isinstance(node, Read):
                return held.get(node)
            return held.get(node.value) or Place(self.buffers[node.value], offset(node))

        return Evaluator(Point(self.builder, lane.axes), place)

    def evaluate(self, root: Term, run: Run, held: Held, into: Place) -> None:
        for lane in run.lanes(self.builder):
            evaluator = self.evaluator(lane, held)
            evaluator.point.store(evaluator.value(root), into)

    def finish(self, stages: Sequence[ComputeOp], run: Run, held: Held) -> None:
        """Evaluate and store stages that have the same axes, and whose reductions are held."""
        held, loaded = dict(held), dict[Contents, SSAValue]()
        for inside in run.entered(self.builder):
            for stage in stages:
                ahead = Ahead(self, stage.nest.body, lambda _, run=inside: run, 1, held, loaded)
                ahead.load()
                result = self.registers(stage, run.width)
                self.evaluate(stage.nest.body, inside, ahead.held(0), result.after(run.lane))
                held[stage.result] = result.after(run.lane)
                if stage.result in self.buffers:
                    inside.store(self.builder, result, self.destination(stage))

    def registers(self, stage: ComputeOp, size: int) -> Place:
        reduction = None if stage.result.name_hint else stage.nest.reduction
        hint = hint_for(stage.result, reduction.kind if reduction else "values")
        return Place(self.builder.array("private", stage.tensor.dtype, size, hint), 0)


class Ahead:
    """A term's reads, loaded into registers before their use, for each of a few runs.

    That makes accesses wide, puts many in flight at once, and lets later stages find them there.
    """

    def __init__(
        self,
        frame: Frame,
        root: Term,
        run_at: Callable[[Index], Run],
        trips: int,
        known: Held,
        loaded: dict[Contents, SSAValue] | None = None,
        everything: bool = False,
    ) -> None:
        """`loaded` has the registers that earlier stages filled, and gains this one's."""
        self.frame, self.run_at, self.trips, self.known = frame, run_at, trips, known
        self.run = sample = run_at(any_trip(trips))
        self.arrays: dict[Read, SSAValue] = {}
        self.missing: dict[Read, Shape] = {}
        loaded = {} if loaded is None else loaded
        for read, conditions in guarded_reads(root).items():
            if read in known or read.value in known:
                continue
            guarded = sample.given(*conditions)
            key = Contents.of(read.value, offset(read), guarded, trips)
            varies = any_trip(trips) in axes_of(sample.resolve(offset(read)))
            if key not in loaded:
                if not (everything or varies or guarded.access_width(offset(read), read.dtype) > 1):
                    continue
                size, hint = trips * sample.width, hint_for(read.value, "lanes")
                loaded[key] = frame.builder.array("private", read.dtype, size, hint)
                self.missing[read] = conditions
            self.arrays[read] = loaded[key]

    def load(self) -> None:
        builder = self.frame.builder
        for trip in builder.unrolled(self.trips if self.missing else 0, "trip"):
            run = self.run_at(trip)
            for read, conditions in self.missing.items():
                memory = Place(self.frame.buffers[read.value], offset(read))
                registers = Place(self.arrays[read], trip * run.width)
                run.given(*conditions).load(builder, memory, registers)

    def held(self, trip: Index) -> Held:
        position = trip * self.run.width + self.run.lane
        return {**self.known, **{read: Place(x, position) for read, x in self.arrays.items()}}


def any_trip(trips: int) -> Index:
    return Axis("trip", trips) if trips > 1 else 0
