"""A plan, loaded on the CPU."""

from collections.abc import Mapping, Sequence
from struct import Struct

from fusec.dtypes import Array
from fusec.runtime import memory
from fusec.runtime.cpu import jit, pool
from fusec.runtime.cpu.context import CpuContext
from fusec.runtime.cpu.table import FIRST_INPUT, Table
from fusec.runtime.failures import failure
from fusec.runtime.memory import address
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import Argument, Buffer, Launch, NativeCode, Plan, PythonStep
from fusec.runtime.signature import Signature
from fusec.runtime.sizes import Shape


class Program:
    """What all calls of one plan share: code, weights, and memory that no call is using."""

    def __init__(self, plan: Plan, threads: int, linked: Mapping[str, int] = {}) -> None:
        """`linked` has the addresses of kernels that are not in the plan's code."""
        assert isinstance(plan.code, NativeCode)
        self.plan, self.threads = plan, threads
        launches = [each for each in plan.every_launch() if isinstance(each, Launch)]
        own = {launch.symbol for launch in launches} - linked.keys()
        self.library = jit.Library(plan.code, own)
        addresses = {symbol: self.library.address(symbol) for symbol in own} | dict(linked)
        self.run = pool.runner(plan.code)
        self.signature = Signature(plan)

        def table(steps: Sequence[object]) -> Table:
            return Table(plan, [x for x in steps if isinstance(x, Launch)], addresses.__getitem__)

        self.stretches = [x if isinstance(x, PythonStep) else table(x) for x in plan.stretches()]
        python = (each for each in self.stretches if isinstance(each, PythonStep))
        self.on_demand = {launch: table([launch]) for step in python for launch in step.launches}
        self.task_counts = {launch.tasks for launch in launches}
        self.scratch_sizes = {launch.scratch_bytes for launch in launches}
        self.pack_bases = Struct(f"{FIRST_INPUT + len(plan.inputs) + len(plan.outputs)}P").pack
        self.outputs = memory.Recycler(most_blocks=2 * len(plan.outputs))
        self.workspaces: list[memory.Block] = []
        """A call takes one and puts it back, so there is one unless calls overlap."""


class Call:
    """A program with its sizes filled in. It never changes, so threads may share it.

    A decoder has new sizes at every step, so the work here is for each distinct size, and not for
    each launch or output.
    """

    def __init__(self, program: Program, shapes: Sequence[Shape]) -> None:
        sizes = program.signature.sizes_for(shapes)
        most_tasks = max((sizes[each] for each in program.task_counts), default=0)
        threads = min(program.threads, most_tasks)
        scratch = max((sizes[each] for each in program.scratch_sizes), default=0)
        stride = memory.round_up(scratch, memory.ALIGNMENT)
        self._workspace_bytes = threads * stride + sizes[program.plan.arena_bytes]

        outputs = program.signature.outputs.at(sizes)
        memory.require(self._workspace_bytes + sum(x.bytes for x in outputs), sizes.description)
        self.output_shapes = [form.shape for form in outputs]
        makers = {x: program.outputs.allocator(x.shape, x.dtype) for x in set(outputs)}
        self.allocators = [makers[form] for form in outputs]
        """For each output, what makes a new array."""

        self._stretches = [
            each.filled(sizes, threads, stride) if isinstance(each, Table) else each
            for each in program.stretches
        ]
        self._on_demand = {
            x: y.filled(sizes, threads, stride) for x, y in program.on_demand.items()
        }
        self._sizes, self._arena_start = sizes, threads * stride
        self._program, self._pack_bases, self._run = program, program.pack_bases, program.run

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """The arrays are dense, and have the types and shapes that the plan gives them."""
        workspaces = self._program.workspaces
        try:
            workspace = workspaces.pop()
        except IndexError:
            workspace = None
        if workspace is None or workspace.capacity < self._workspace_bytes:
            workspace = memory.Block.growing_from(self._workspace_bytes)
        bases = [workspace.start, 0]
        for array in (*inputs, *outputs):
            bases.append(address(array))
        packed = self._pack_bases(*bases)
        try:
            for stretch in self._stretches:
                if not isinstance(stretch, bytes):
                    self._run_python(stretch, workspace, packed, inputs, outputs)
                elif status := self._run(stretch, packed):
                    raise failure(self._program.plan.failures, status)
        finally:
            workspaces.append(workspace)

    def _run_python(
        self,
        step: PythonStep,
        workspace: memory.Block,
        bases: bytes,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
    ) -> None:
        plan, sizes = self._program.plan, self._sizes
        spaces = {"input": inputs, "output": outputs, "weight": plan.weights}

        def view(buffer: Buffer, tensor: Argument) -> Array:
            if buffer.space != "arena":
                return spaces[buffer.space][buffer.position].reshape(sizes.shape(tensor))
            offset = self._arena_start + sizes[buffer.position]
            return workspace.array(sizes.shape(tensor), tensor.dtype.numpy, offset)

        def launch(kernel: FusedOperation) -> None:
            if status := self._run(self._on_demand[kernel], bases):
                raise failure(plan.failures, status)

        CpuContext(step, sizes, view, launch).run()
