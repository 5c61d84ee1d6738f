"""What a library's functions can report. The numbers are part of its ABI."""

from enum import IntEnum
from typing import NamedTuple

from fusec.exporting.names import printable
from fusec.runtime.host import MAX_THREADS


class Status(IntEnum):
    """As in model.h."""

    ARGUMENT = 1
    SIZE = 2
    REQUIREMENT = 3
    DATA = 4
    MEMORY = 5
    CPU = 6
    FILE = 7
    WEIGHTS = 8


class Problem(NamedTuple):
    status: Status
    format: str
    """For `printf`."""


def literal(text: str) -> str:
    """A format that prints this text."""
    return printable(text).replace("%", "%%")


COMMON = {
    "null": Problem(Status.ARGUMENT, "%s is NULL"),
    "overlap": Problem(Status.ARGUMENT, "%s overlaps %s"),
    "threads": Problem(Status.ARGUMENT, f"threads must be from 0 to {MAX_THREADS}, not %d"),
    "memory": Problem(Status.MEMORY, "out of memory: cannot allocate %llu bytes"),
    "cpu": Problem(Status.CPU, "this CPU lacks %s; export the model again with an older --arch"),
    "unreadable": Problem(Status.FILE, "cannot read %s: %m"),
    "foreign": Problem(Status.WEIGHTS, "cannot load %s: it is not a file of exported weights"),
    "mismatched": Problem(Status.WEIGHTS, "cannot load %s: it was exported with another library"),
    "truncated": Problem(Status.WEIGHTS, "cannot load %s: it is truncated"),
    "damaged": Problem(Status.WEIGHTS, "cannot load %s: it is damaged"),
}
"""The `.ll` files know each as `@problem.NAME`."""
