"""The one assembly format of our simple operations, and source origins."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple, Self, cast

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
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
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import BaseAttr, IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from fusec.dialects.attributes import Plain, TensorType

_NUMBER = re.compile("#[0-9]{1,9}")


def check(condition: object, message: str) -> None:
    """For verifiers."""
    if not condition:
        raise VerifyException(message)


def print_type(printer: Printer, type: Attribute) -> None:
    if isinstance(type, TensorType):
        printer.print_string(type.text())
    else:
        printer.print_attribute(type)


def parse_optional_value(parser: Parser) -> SSAValue | None:
    """Our operations do not repeat their operands' types, so an operand must be defined first."""
    if (operand := parser.parse_optional_unresolved_operand()) is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error("this value is not defined yet", operand.span)
    return values[operand.index]


class PlainOp(IRDLOperation):
    """Written `dialect.op(%a, %b) {key = value} : type`, with every property a `Plain`."""

    @classmethod
    def make(
        cls, operands: Sequence[SSAValue], result: Attribute | None = None, **properties: Any
    ) -> Self:
        """Build the operation from the Python values of its properties."""
        return cls.create(
            operands=operands,
            result_types=() if result is None else (result,),
            properties={key: cls._property_class(key)(value) for key, value in properties.items()},
            location=UNKNOWN_LOC,  # xDSL would import it again for each operation
        )

    @classmethod
    @cache
    def _property_class(cls, key: str) -> type[Plain[Any]]:
        constraint = cls.get_irdl_definition().properties[key].constr
        return cast(BaseAttr[Plain[Any]], constraint).attr

    @classmethod
    def parse_result_type(cls, parser: Parser) -> Attribute:
        return parser.parse_type()

    def print(self, printer: Printer) -> None:
        printer.print_operands(self.operands)
        if self.properties:
            entries = (
                f"{key} = {cast(Plain[Any], self.properties[key]).text()}"
                for key in self.get_irdl_definition().properties
                if key in self.properties
            )
            printer.print_string(f" {{{', '.join(entries)}}}")
        for result in self.results:
            printer.print_string(" : ")
            print_type(printer, result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def entry() -> tuple[str, Any]:
            key = parser.parse_keyword_in(cls.get_irdl_definition().properties)
            parser.parse_punctuation("=")
            return key, cls._property_class(key).parse_text(parser)

        def operand() -> SSAValue:
            return parser.expect(lambda: parse_optional_value(parser), "expected an operand")

        operands = parser.parse_comma_separated_list(parser.Delimiter.PAREN, operand)
        entries = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, entry)
        types: list[Attribute] = []
        while parser.parse_optional_punctuation(":"):
            types.append(cls.parse_result_type(parser))
        properties = {key: cls._property_class(key)(value) for key, value in entries or ()}
        return cls.create(operands=operands, result_types=types, properties=properties)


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
