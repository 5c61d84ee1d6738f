"""What locations carry: the source operations behind an operation, and their numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute

_NUMBER = re.compile("#[0-9]{1,9}")


class Origin(NamedTuple):
    """An operation as the user wrote it. It is kept in the MLIR location of what it became."""

    name: str
    file: str
    line: int
    column: int

    @staticmethod
    def of_node(op_type: str, node: str) -> "Origin":
        """An ONNX node has no line, and its name stands in place of a file."""
        return Origin(op_type, node, 0, 0)

    def __str__(self) -> str:
        if not self.line:
            return f"{self.name} at node '{self.file}'" if self.file else self.name
        return f"{self.name} at {self.file}:{self.line}:{self.column}"

    @property
    def location(self) -> LocationAttr:
        return self.called_from(())

    def called_from(self, calls: "Sequence[Call]") -> LocationAttr:
        """Its location inside these calls of functions, the outermost first."""
        places: list[LocationAttr] = [
            FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
            for file, line, column in (*calls, self[1:])
        ]
        return NameLoc(StringAttr(self.name), reduce(lambda a, b: CallSiteLoc(b, a), places))


Call = tuple[str, int, int]
"""A file, a line and a column."""


def _named_locations(location: Attribute) -> Sequence[NameLoc]:
    if isinstance(location, FusedLoc):
        parts = cast(ArrayAttr[Attribute], location.locations)
        return [named for part in parts for named in _named_locations(part)]
    return [location] if isinstance(location, NameLoc) else []


def _origin(named: NameLoc) -> Origin:
    place = named.location.callee if isinstance(named.location, CallSiteLoc) else named.location
    if isinstance(place, FileLineColLoc):
        return Origin(named.desc.data, place.filename.data, place.line.data, place.column.data)
    return Origin(named.desc.data, "", 0, 0)


def _is_number(named: NameLoc) -> bool:
    return isinstance(named.location, NoneAttr) and bool(_NUMBER.fullmatch(named.desc.data))


def origins(location: LocationAttr) -> list[Origin]:
    return [_origin(named) for named in _named_locations(location) if not _is_number(named)]


def lines_in(location: LocationAttr) -> Iterator[tuple[str, int]]:
    """The file and line of each origin, and of each call that led to it."""
    places = [named.location for named in _named_locations(location)]
    for place in places:
        if isinstance(place, CallSiteLoc):
            places += place.callee, place.caller
        elif isinstance(place, FileLineColLoc):
            yield place.filename.data, place.line.data


def numbered(location: LocationAttr, number: int) -> LocationAttr:
    """A line in a loop or a function is the origin of many operations. Numbers tell them apart."""
    mark = NameLoc(StringAttr(f"#{number}"), NoneAttr())
    return FusedLoc(ArrayAttr([*_named_locations(location), mark]), NoneAttr())


def numbers_in(location: LocationAttr) -> list[int]:
    """The positions, in the finished graph, of the operations that are done here."""
    return [int(named.desc.data[1:]) for named in _named_locations(location) if _is_number(named)]


def operation_names(location: LocationAttr) -> list[str]:
    return list(dict.fromkeys(origin.name for origin in origins(location)))


def short_name(location: LocationAttr) -> str:
    """A kernel's name: its first four source operations."""
    return "_".join(operation_names(location)[:4])


def merge_locations(locations: Iterable[LocationAttr]) -> LocationAttr:
    """The location of an operation that does the work of several."""
    parts = {_origin(named): named for each in locations for named in _named_locations(each)}
    if len(parts) > 1:
        return FusedLoc(ArrayAttr(parts.values()), NoneAttr())
    return next(iter(parts.values()), UnknownLoc())
