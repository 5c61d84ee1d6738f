"""The text of expressions, with the parentheses that C's relatives need or warn without."""

from enum import IntEnum, auto
from typing import NamedTuple


class Level(IntEnum):
    """How tightly an expression holds together."""

    CHOICE = auto()
    LOGIC = auto()
    BITS = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    PREFIX = auto()
    ATOM = auto()


class Code(NamedTuple):
    text: str
    level: Level = Level.ATOM
    operator: str = ""
    """The outermost one."""

    def __str__(self) -> str:
        return self.text

    def at(self, level: Level) -> str:
        """The text for a place that needs at least this level."""
        return self.text if self.level >= level else f"({self.text})"


_INFIX = {
    symbol: levels
    for symbols, *levels in (
        # Its own level, and the level that it needs on the left and on the right.
        ("* / %", Level.PRODUCT, Level.PRODUCT, Level.PREFIX),
        ("+ -", Level.SUM, Level.SUM, Level.PRODUCT),
        ("== != < <= > >=", Level.COMPARISON, Level.SUM, Level.SUM),
        ("& | ^ << >>", Level.BITS, Level.PREFIX, Level.PREFIX),
        ("&& ||", Level.LOGIC, Level.COMPARISON, Level.COMPARISON),
    )
    for symbol in symbols.split()
}
_CHAINS = ("&", "|", "^", "&&", "||")


def infix(left: Code, symbol: str, right: Code) -> Code:
    level, left_level, right_level = _INFIX[symbol]
    if left.operator == symbol and symbol in _CHAINS:
        left_level = level
    elif left.operator == "!" and level is Level.COMPARISON:
        left_level = Level.ATOM
    return Code(f"{left.at(left_level)} {symbol} {right.at(right_level)}", level, symbol)


def prefix(symbol: str, operand: Code) -> Code:
    doubled = operand.text.startswith(symbol) and symbol == "-"
    return Code(symbol + operand.at(Level.ATOM if doubled else Level.PREFIX), Level.PREFIX, symbol)


def choice(condition: Code, then: Code, otherwise: Code) -> Code:
    return Code(f"{condition.at(Level.LOGIC)} ? {then.at(Level.LOGIC)} : {otherwise}", Level.CHOICE)


def call(function: str, *arguments: Code) -> Code:
    return Code(f"{function}({', '.join(argument.text for argument in arguments)})")


def element(array: str, offset: Code) -> Code:
    return Code(f"{array}[{offset}]")
