"""A compiled model as plain data: code, weights, memory and a sequence of fused operations."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Annotated, Any, Literal, Self, TypeAlias

from fusec.dtypes import Array, DType
from fusec.runtime.operation import Context, Fallback, FusedOperation, Unfused

Size: TypeAlias = Annotated[int, "size"]
"""The position of a formula in `Plan.formulas`."""

Formula: TypeAlias = tuple[
    Literal["const", "dim", "add", "mul", "div", "mod", "min", "max"], int, int
]
"""One step of the arithmetic on named dimensions.

`("const", value, 0)` is a number and `("dim", position, 0)` one of `Plan.dims`. The others combine
two earlier formulas. Division rounds down, and by zero gives a quotient and remainder of zero.
"""


ANY_RANK = ("...",)
"""The shape of an ONNX model's input or output whose rank is not declared. No plan has one."""


def describe_shape(shape: tuple[int | str, ...]) -> str:
    return f"[{', '.join(map(str, shape))}]"


@dataclass(frozen=True)
class Argument:
    """An input or an output: contiguous, row-major, and aligned only as its elements are."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...]
    """As users see it. Each of `Plan.dims` stands alone in the shape of some input."""
    sizes: tuple[Size, ...] = field(repr=False)

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{describe_shape(self.shape)}"


@dataclass(frozen=True)
class Requirement:
    nonnegative: Size
    message: str


@dataclass(frozen=True)
class Buffer:
    space: Literal["input", "output", "weight", "arena"]
    position: int
    """Among the plan's inputs, outputs or weights. In the arena, the `Size` of a byte offset."""


@dataclass(frozen=True)
class KernelStep(FusedOperation):
    """A kernel of the plan's code. Neighbouring ones are run together, and not through `run`."""

    has_fallbacks = False
    symbol: str
    buffers: tuple[Buffer, ...]
    num_ops_fused: int = field(default=0, kw_only=True, compare=False)
    dimensions: tuple[str, ...] = field(default=(), kw_only=True, compare=False)

    def run(self, context: Context, fallback: Fallback) -> None:
        context.launch(self)

    def to_state(self) -> dict[str, Any]:
        """Files outlive the names of fields, so every key is spelled out."""
        return {"symbol": self.symbol, "buffers": buffers_state(self.buffers)}


def buffers_state(buffers: Iterable[Buffer]) -> list[tuple[str, int]]:
    return [(buffer.space, buffer.position) for buffer in buffers]


def buffers_from(state: Any) -> tuple[Buffer, ...]:
    return tuple(Buffer(space, position) for space, position in state)


@dataclass(frozen=True)
class Launch(KernelStep):
    name = "fusec.launch"
    tasks: Size
    scratch_bytes: Size

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"tasks": self.tasks, "scratch_bytes": self.scratch_bytes}

    @classmethod
    def from_state(cls, device: str, state: Any) -> Self:
        buffers = buffers_from(state["buffers"])
        return cls(state["symbol"], buffers, state["tasks"], state["scratch_bytes"])


@dataclass(frozen=True)
class TensorMap:
    """How a GPU's copy engine sees a buffer. Dimensions go from the innermost outward.

    It brings boxes into local memory, swizzled as rows of `box[0]` elements, with zeros for what
    lies outside.
    """

    buffer: int
    """A position in the launch's buffers."""
    element_bytes: int
    sizes: tuple[Size, ...]
    strides: tuple[Size, ...]
    """In bytes, of each dimension but the first."""
    box: tuple[int, ...]
    """A length along each dimension or, with windows, the channels and the pixels."""
    lower: tuple[int, ...] = ()
    """With windows (im2col), the first one's position along each spatial dimension."""
    upper: tuple[int, ...] = ()
    """The last one's position, counted from the dimension's last element."""
    steps: tuple[int, ...] = ()
    """From one window to the next."""

    def to_state(self) -> dict[str, Any]:
        return {
            "buffer": self.buffer,
            "element_bytes": self.element_bytes,
            "sizes": self.sizes,
            "strides": self.strides,
            "box": self.box,
            "lower": self.lower,
            "upper": self.upper,
            "steps": self.steps,
        }

    @classmethod
    def from_state(cls, state: Any) -> Self:
        lists = (
            tuple(state[key]) for key in ("sizes", "strides", "box", "lower", "upper", "steps")
        )
        return cls(state["buffer"], state["element_bytes"], *lists)


@dataclass(frozen=True)
class Dispatch(KernelStep):
    """A launch on a GPU. Its kernel takes buffers, offsets, dims, a status if it fails, maps."""

    name = "fusec.dispatch"
    buffer_bytes: tuple[Size, ...]
    offsets: tuple[int, ...]
    """Positions in `buffers`. Each one that lies in the arena is among them."""
    tasks: Size
    """How many work-groups run it."""
    threads: int
    local_bytes: int
    dims: tuple[int, ...]
    """Positions in `Plan.dims`."""
    fails: bool
    reach: Size
    """A bound on the magnitude of its indices."""
    maps: tuple[TensorMap, ...] = ()
    writes: int | None = None
    """How many of the last buffers it writes. Older files do not say."""

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "tasks": self.tasks,
            "threads": self.threads,
            "local_bytes": self.local_bytes,
            "buffer_bytes": self.buffer_bytes,
            "offsets": self.offsets,
            "dims": self.dims,
            "fails": self.fails,
            "reach": self.reach,
            "maps": [each.to_state() for each in self.maps],
            "writes": self.writes,
        }

    @classmethod
    def from_state(cls, device: str, state: Any) -> Self:
        return cls(
            symbol=state["symbol"],
            buffers=buffers_from(state["buffers"]),
            buffer_bytes=tuple(state["buffer_bytes"]),
            offsets=tuple(state["offsets"]),
            tasks=state["tasks"],
            threads=state["threads"],
            local_bytes=state["local_bytes"],
            dims=tuple(state["dims"]),
            fails=state["fails"],
            reach=state["reach"],
            maps=tuple(map(TensorMap.from_state, state.get("maps", ()))),
            writes=state.get("writes"),
        )


@dataclass(frozen=True)
class Invocation(KernelStep):
    """A call of a StableHLO function, and the only step of its plan.

    The function takes the inputs and then the weights, and returns the outputs. If the plan has
    failures, it also returns a `tensor<i32>`: 0, or 1 + the position of the first that occurred.
    """

    name = "fusec.invoke"

    @classmethod
    def from_state(cls, device: str, state: Any) -> Self:
        return cls(state["symbol"], buffers_from(state["buffers"]))


@dataclass(frozen=True)
class PythonStep:
    """A user's operation whose `run` is called, with what that may reach."""

    operation: FusedOperation
    buffers: tuple[Buffer, ...]
    """What it reads, what it writes, and then what its fallbacks pass to one another."""
    tensors: tuple[Argument, ...]
    buffer_bytes: tuple[Size, ...]
    reads: int
    writes: int
    kernel: FusedOperation | None
    fallbacks: tuple[Unfused, ...]

    @property
    def launches(self) -> tuple[FusedOperation, ...]:
        own = () if self.kernel is None else (self.kernel,)
        return *own, *(launch for each in self.fallbacks for launch in each.launches)


Step: TypeAlias = Launch | Dispatch | Invocation | PythonStep


@dataclass(frozen=True)
class SourceOperation:
    name: str
    file: str
    line: int
    column: int

    @property
    def node(self) -> str | None:
        """The name of an ONNX node. It has no line, and is stored in place of a file."""
        return None if self.line else self.file

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.node is None else self.node
        return f"{self.name} ({place})"


@dataclass(frozen=True)
class Boundary:
    """Where a kernel meets an earlier one."""

    kernel: int
    tensors: tuple[str, ...]
    """Those that pass between them, or else those that both read."""
    reason: str
    """Why the two are not fused."""


@dataclass(frozen=True)
class FusedKernel:
    """What one launch does, for people to read."""

    id: int
    name: str
    pattern: str
    operations: tuple[SourceOperation, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    estimated_speedup: float
    memory_savings: int
    platform: str
    code: str = field(repr=False)
    schedule: str | None = None
    """Its tiles and algorithms: a CPU's stages joined by `; `, a GPU's merged kernels by ` + `."""
    declined: tuple[str, ...] = ()
    """Why each algorithm or tile that was tried before that one could not run it."""
    estimated_seconds: float | None = None
    bound: str | None = None
    """What decides that estimate: `arithmetic`, `memory` or `launch`."""
    boundaries: tuple[Boundary, ...] = ()


Effort: TypeAlias = tuple[Size, Size, Size]
"""A launch's instructions, each on one lane of f32, its bytes, and the tasks that share them."""


@dataclass(frozen=True)
class Workload:
    """What one step computes and moves, and the largest tensor that it writes."""

    flops: Size | None
    """Not known of a user's operation."""
    bytes: Size
    dtype: DType
    shape: tuple[Size, ...]
    effort: Effort | None = None
    operations: tuple[int, ...] = ()
    """The graph's operations that it does, by their positions."""
    saved: Size | None = None


@dataclass(frozen=True)
class Roofline:
    """A model of the target. Rates and sizes are those of one core."""

    cores: int
    instructions_per_second: float
    bytes_per_second: float
    cached_bytes_per_second: float
    cache_bytes: int
    launch_seconds: float
    sharing_seconds: float
    """What a launch takes in addition if it uses more than one core."""


@dataclass(frozen=True)
class Workloads:
    """For estimates and profiles. Their sizes have their own formulas, which no call evaluates."""

    formulas: tuple[Formula, ...]
    steps: tuple[Workload, ...]
    unfused: tuple[tuple[int, Effort], ...] = ()
    """The launches of `-O0`, each with the position of its operation in the graph."""
    typical: tuple[int, ...] = ()
    """The size of each named dimension that the cost models assumed."""
    roofline: Roofline | None = None
    """Older files have none, and no efforts."""


@dataclass(frozen=True)
class PoolCode:
    """The thread pool's object file, which spares a process that only runs plans from LLVM."""

    edition: int
    """The CRC-32 of its source."""
    object: bytes


@dataclass(frozen=True)
class NativeCode:
    """An object file. Each kernel in it is

        void symbol(void **buffers, const int64_t *dims, int64_t task, void *scratch,
                    int32_t *status, int64_t previous)

    and reports a failure by storing 1 + its position in `Plan.failures` to `status`. `previous` is
    -1, or the task of this launch that left `scratch` as it is.
    """

    triple: str
    features: tuple[str, ...]
    """The instruction sets that it needs, by LLVM's names."""
    object: bytes
    pool: PoolCode | None = None


@dataclass(frozen=True)
class GpuCode:
    """The source text of all kernels, which the device's driver builds."""

    language: str
    """One of `gpu.platforms.PLATFORMS`."""
    text: str = field(repr=False)
    uses_f64: bool
    needs: str | None = None
    """The NVIDIA chip whose instructions it uses: `sm_80` or any later one, or just `sm_90a`."""


@dataclass(frozen=True)
class StableHloCode:
    """A StableHLO module, with `${N}` for the value of formula N wherever a size is not fixed."""

    text: str = field(repr=False)

    def filled(self, values: Sequence[int]) -> str:
        """The module for these values of `Plan.formulas`, of which some may be negative."""
        return re.sub(r"\$\{(\d+)\}", lambda blank: str(values[int(blank[1])]), self.text)


Code: TypeAlias = NativeCode | GpuCode | StableHloCode


@dataclass(frozen=True)
class Plan:
    name: str
    platform: str
    dims: tuple[str, ...]
    formulas: tuple[Formula, ...]
    requirements: tuple[Requirement, ...]
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    weights: tuple[Array, ...]
    """Contiguous, and laid out as the kernels read them."""
    arena_bytes: Size
    code: Code
    launches: tuple[Step, ...]
    failures: tuple[str, ...]
    kernels: tuple[FusedKernel, ...]
    """One for each launch."""
    workloads: Workloads | None = None
    """Older files have none."""

    @property
    def operations(self) -> tuple[FusedOperation, ...]:
        return tuple(x.operation if isinstance(x, PythonStep) else x for x in self.launches)

    def every_launch(self) -> Iterator[FusedOperation]:
        """With those that only a step in Python starts."""
        for step in self.launches:
            yield from step.launches if isinstance(step, PythonStep) else (step,)

    def stretches(self) -> Iterator[PythonStep | list[KernelStep]]:
        """Its steps, with neighbouring kernels gathered: those need no Python between them."""
        for _, group in groupby(self.launches, type):
            steps = list(group)
            if kernels := [each for each in steps if isinstance(each, KernelStep)]:
                yield [*kernels]
            yield from (each for each in steps if isinstance(each, PythonStep))
