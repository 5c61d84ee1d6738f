"""What the passes saw and decided, kept beside the IR for `fusec explain`. No pass reads it."""

from collections import defaultdict

from xdsl.ir import Operation

from fusec.dialects.locations import numbers_in
from fusec.dialects.workload import Load


class Journal:
    """Graph operations go by their numbers, which locations carry to whatever they become."""

    def __init__(self) -> None:
        self.unfused: list[tuple[int, Load]] = []
        """Each nest as a kernel of its own, as at `-O0`."""
        self.fuses = True
        self.not_inlined: dict[int, str] = {}
        self.not_staged: dict[int, dict[int, str]] = defaultdict(dict)
        """By a nest, and then by an earlier one that it reads, or that reads the same tensor."""

    def note_stored(self, op: Operation, reason: str) -> None:
        self.not_inlined[_number(op)] = reason

    def note_apart(self, earlier: Operation, later: Operation, reason: str) -> None:
        """Of the nests that one operation became, the first decides."""
        self.not_staged[_number(later)].setdefault(_number(earlier), reason)


def _number(op: Operation) -> int:
    """A nest defines the last of the operations that are inlined into it."""
    return max(numbers_in(op.location), default=-1)
