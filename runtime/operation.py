"""The contract of every step of a plan, built in or a user's. See docs/custom.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self, TypeAlias, cast

import numpy as np

from fusec.dtypes import Array

Extent: TypeAlias = Any
"""An `int`, or an expression of named dimensions that takes `+ - * // %` as one does."""


class Operand(Protocol):
    """A tensor at the edge of a segment."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def shape(self) -> tuple[Extent, ...]: ...

    @property
    def value(self) -> Array | None:
        """Its elements, if it is a constant."""
        ...


@dataclass(frozen=True)
class Segment:
    """A part of a model that a pattern matches."""

    platform: str
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    operations: tuple[str, ...]
    """The names of its source operations, in the order that `fallback` counts them."""


@dataclass(frozen=True)
class Kernel:
    """Source in the platform's language that defines `run`, which is called once for each task.

    It takes a pointer for each input and output, the `sizes` and the task's number as 64-bit
    integers, and, if it asks for any, a pointer to scratch memory.
    """

    source: str = field(repr=False)
    tasks: Extent = 1
    sizes: Sequence[Extent] = ()
    threads: int = 1
    """On a GPU, how many run each task together."""
    scratch_bytes: Extent = 0
    """Private to a task. On a GPU it is local memory, and a number."""


class Context(ABC):
    """One call's view of a segment. Its arrays are valid until `run` returns."""

    dims: Mapping[str, int]

    @property
    @abstractmethod
    def inputs(self) -> tuple[Array, ...]:
        """Read-only."""

    @property
    @abstractmethod
    def outputs(self) -> tuple[Array, ...]:
        """To be filled."""

    @abstractmethod
    def results(self, position: int) -> tuple[Array, ...]:
        """What that source operation writes, and those after it read."""

    @abstractmethod
    def launch(self, kernel: "FusedOperation | None" = None) -> None:
        """Run the operation's own kernel. Generated ones pass themselves."""


Fallback: TypeAlias = Callable[[int], "Unfused"]


class FusedOperation:
    """One step of a plan, which does the work of a segment of source operations."""

    name: ClassVar[str]
    """Unique. A saved plan finds the class by it."""
    pattern: ClassVar[str | None] = None
    """`.fg` text, whose last `fn` is what it replaces."""
    example: ClassVar[str | None] = None
    """Parameters that the pattern accepts, such as "x: f32[4, 8], keep: bool[8]"."""
    has_fallbacks: ClassVar[bool] = True
    """False spares compiling them, and the memory for what they pass to one another."""

    # fusec sets these two on each instance in a plan.
    num_ops_fused: int = 0
    dimensions: tuple[str, ...] = ()
    """The named dimensions that it uses."""

    @classmethod
    def match(cls, segment: Segment) -> Self | Sequence[Self] | None:
        """What is to run a segment, if anything. Of several, the tuner picks, or else the first."""
        return cls()

    def kernel(self, segment: Segment) -> Kernel | None:
        return None

    def run(self, context: Context, fallback: Fallback) -> None:
        """Where a user's class leaves this as it is, its kernel runs without Python."""
        context.launch()

    def to_state(self) -> object:
        """Anything that CBOR holds."""
        state = object.__getstate__(self)  # a pair, where the class has slots
        slots = cast(dict[str, object], state[1]) if isinstance(state, tuple) else {}
        return {key: each for key, each in (vars(self) | slots).items() if key not in _PLACEMENT}

    @classmethod
    def from_state(cls, device: str, state: Any) -> Self:
        """`device` is the name of the target."""
        return cls(**state)


_PLACEMENT = "num_ops_fused", "dimensions"


@dataclass(frozen=True)
class Unfused:
    """One source operation of a segment, as generated kernels."""

    name: str
    launches: tuple[FusedOperation, ...] = field(repr=False)
    results: tuple[int, ...] = field(repr=False)
    """Positions among the segment's tensors."""

    def run(self, context: Context) -> None:
        for launch in self.launches:
            launch.run(context, lambda _: self)
