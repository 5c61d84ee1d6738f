"""A compiled model as plain data: code, weights, memory and launches."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from fusec.dtypes import Array, DType

Size: TypeAlias = int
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
class Launch:
    symbol: str
    buffers: tuple[Buffer, ...]
    tasks: Size
    scratch_bytes: Size


@dataclass(frozen=True)
class Dispatch:
    """A launch on a GPU. The kernel takes buffers, offsets, dims, and a status if it fails."""

    symbol: str
    buffers: tuple[Buffer, ...]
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


@dataclass(frozen=True)
class NativeCode:
    """An object file. Each kernel in it is

    `void symbol(void **buffers, const int64_t *dims, int64_t task, void *scratch, int32_t *status)`

    and reports a failure by storing 1 + its position in `Plan.failures` to `status`.
    """

    triple: str
    features: tuple[str, ...]
    """The instruction sets that it needs, by LLVM's names."""
    object: bytes


@dataclass(frozen=True)
class GpuCode:
    """The source text of all kernels, which the device's driver builds."""

    language: str
    """One of `gpu.platforms.PLATFORMS`."""
    text: str = field(repr=False)
    uses_f64: bool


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
    code: NativeCode | GpuCode
    launches: tuple[Launch | Dispatch, ...]
    failures: tuple[str, ...]
    kernels: tuple[FusedKernel, ...]
    """One for each launch."""
