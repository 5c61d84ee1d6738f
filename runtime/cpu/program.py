"""A plan, loaded on the CPU."""

from collections.abc import Callable, Sequence
from math import prod
from struct import Struct

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import memory
from fusec.runtime.cpu import jit, pool
from fusec.runtime.memory import address
from fusec.runtime.plan import Buffer, Launch, NativeCode, Plan
from fusec.runtime.sizes import Sizes

# The base addresses of a call: its workspace, null (for weights), its inputs, its outputs.
_WORKSPACE, _ABSOLUTE, _FIRST_INPUT = range(3)


class Program:
    """What all calls of one plan share: code, weights, and memory that no call is using."""

    def __init__(self, plan: Plan, threads: int) -> None:
        assert isinstance(plan.code, NativeCode)
        self.plan, self.threads = plan, threads
        self.launches = [each for each in plan.launches if isinstance(each, Launch)]
        self.library = jit.Library(plan.code, {launch.symbol for launch in self.launches})
        self.outputs = memory.Recycler(most_blocks=2 * len(plan.outputs))
        self.workspaces: list[memory.Block] = []
        """A call takes one and puts it back, so there is one unless calls overlap."""


class Call:
    """A program with its sizes filled in. It never changes, so threads may share it."""

    def __init__(self, program: Program, sizes: Sizes) -> None:
        plan = program.plan
        most_tasks = max((sizes[launch.tasks] for launch in program.launches), default=0)
        threads = min(program.threads, most_tasks)
        scratch = max((sizes[launch.scratch_bytes] for launch in program.launches), default=0)
        stride = memory.round_up(scratch, memory.ALIGNMENT)
        arena_start = threads * stride

        def locate(buffer: Buffer) -> tuple[int, int]:
            match buffer.space:
                case "arena":
                    return _WORKSPACE, arena_start + sizes[buffer.position]
                case "weight":
                    return _ABSOLUTE, address(plan.weights[buffer.position])
                case "input":
                    return _FIRST_INPUT + buffer.position, 0
                case "output":
                    return _FIRST_INPUT + len(plan.inputs) + buffer.position, 0

        self._workspace_bytes = arena_start + sizes[plan.arena_bytes]
        self.output_shapes = [sizes.shape(output) for output in plan.outputs]
        outputs = list(zip(self.output_shapes, (o.dtype.numpy for o in plan.outputs), strict=True))
        output_bytes = sum(prod(shape) * dtype.itemsize for shape, dtype in outputs)
        memory.require(self._workspace_bytes + output_bytes, sizes.description)
        self.allocators: list[Callable[[], Array]] = [
            program.outputs.allocator(shape, dtype) for shape, dtype in outputs
        ]
        """For each output, what makes a new array."""

        launches = [
            pool.NativeLaunch(
                program.library.address(launch.symbol),
                sizes[launch.tasks],
                [locate(buffer) for buffer in launch.buffers],
            )
            for launch in program.launches
        ]
        self._table = pool.launch_table(launches, list(sizes.dims.values()), threads, stride)
        self._pack_bases = Struct(f"{_FIRST_INPUT + len(plan.inputs) + len(plan.outputs)}P").pack
        self._program, self._run = program, pool.runner()

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """The arrays are dense, and have the types and shapes that the plan gives them."""
        workspaces = self._program.workspaces
        try:
            workspace = workspaces.pop()
        except IndexError:
            workspace = None
        if workspace is None or workspace.capacity < self._workspace_bytes:
            workspace = memory.Block(memory.with_headroom(self._workspace_bytes))
        bases = [workspace.start, 0]
        for array in (*inputs, *outputs):
            bases.append(address(array))
        status = self._run(self._table, self._pack_bases(*bases))
        workspaces.append(workspace)
        if status:
            raise FusecError(self._program.plan.failures[status - 1])
