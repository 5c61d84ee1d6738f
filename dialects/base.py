"""The one assembly format of our simple operations."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self, cast

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import BaseAttr, IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from fusec.dialects.attributes import Plain, TensorType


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
