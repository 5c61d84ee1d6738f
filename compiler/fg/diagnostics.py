"""Places in source text, and errors that point at them."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from fusec.errors import FusecError

_SHOWN_COLUMNS = 160
_SHOWN_NOTES = 8
_SHOWN_NAMES = 12


class File(NamedTuple):
    name: str
    lines: Sequence[str]


class Place(NamedTuple):
    file: File
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line}:{self.column}"

    def report(self, severity: str, message: str) -> str:
        """The message, then the line with a caret under this place."""
        skipped = max(0, self.column - _SHOWN_COLUMNS * 3 // 4)
        line = self.file.lines[self.line - 1][skipped : skipped + _SHOWN_COLUMNS]
        line = "".join(each if each.isprintable() or each == "\t" else " " for each in line)
        indent = re.sub(r"[^\t]", " ", line[: self.column - 1 - skipped])
        return f"{self}: {severity}: {message}\n{line}\n{indent}^"


class SourceError(FusecError):
    """An error at a place, with notes on how it was reached."""

    def __init__(self, place: Place, message: str, notes: Sequence[tuple[Place, str]] = ()) -> None:
        if len(notes) > _SHOWN_NOTES:
            notes = [*notes[: _SHOWN_NOTES - 1], notes[-1]]
        reports = (where.report("note", note) for where, note in notes)
        super().__init__("\n".join((place.report("error", message), *reports)))

    def __reduce__(self) -> tuple[type[FusecError], tuple[str]]:
        return FusecError, (str(self),)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    by_lower_case = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(name.lower()[:200], by_lower_case, n=1)
    return f"; did you mean '{by_lower_case[matches[0]]}'?" if matches else ""


def alternatives(name: str, known: Collection[str]) -> str:
    """The same, but with the known names if none is near."""
    more = f" and {len(known) - _SHOWN_NAMES} more" if len(known) > _SHOWN_NAMES else ""
    listed = ", ".join(list(known)[:_SHOWN_NAMES]) or "none"
    return suggestion(name, known) or f"; it has {listed}{more}"
