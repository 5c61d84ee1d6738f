"""What passes may know of a chip."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A record of capabilities. Passes read it, and never ask for the target's name."""

    vector_bytes: int
    """The width of a vector register; 0 where code stays scalar."""
    registers: int
    """How many of them there are."""
    l1_bytes: int
    l2_bytes: int
    threads: int
    """How many threads the work is divided for. The result runs on any number."""

    def lanes(self, element_bytes: int) -> int:
        return max(1, self.vector_bytes // element_bytes)
