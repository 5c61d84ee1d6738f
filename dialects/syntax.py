"""How numbers and index expressions are written in IR text."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from io import StringIO
from typing import TypeVar

from xdsl.parser import AttrParser
from xdsl.printer import Printer

from fusec.dialects.index import Axis, Dim, Index, LongDim, Symbol, maximum, minimum, render
from fusec.dtypes import DType, Number

T = TypeVar("T")
Scope = Mapping[str, Axis]

_BARE_DIM = re.compile(r"(?!([ijkr]\d+|min|max|mod|floordiv)$)[A-Za-z_]\w*", re.ASCII)


def quote(text: str) -> str:
    stream = StringIO()
    Printer(stream).print_string_literal(text)
    return stream.getvalue()


def parse_string(parser: AttrParser) -> str:
    # xDSL prints non-ASCII text as escaped UTF-8, and lexes that as bytes.
    escaped = parser.parse_optional_bytes_literal()
    return parser.parse_str_literal() if escaped is None else escaped.decode()


def parse_dtype(parser: AttrParser) -> DType:
    return DType(parser.parse_keyword_in([dtype.value for dtype in DType]))


def number_text(number: Number) -> str:
    if isinstance(number, bool):
        return str(number).lower()
    # MLIR's lexer needs a point before an exponent.
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(number))


def parse_number(parser: AttrParser) -> Number:
    if (truth := parser.parse_optional_boolean()) is not None:
        return truth
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if word := parser.parse_optional_keyword_in(("inf", "nan")):
        return math.nan if word == "nan" else sign * math.inf
    return sign * parser.parse_number()


def _symbol_text(symbol: Symbol) -> str:
    bare = isinstance(symbol, Axis) or _BARE_DIM.fullmatch(symbol.name)
    name = symbol.name if bare else quote(symbol.name)
    return f"long({name}, {symbol.scale})" if isinstance(symbol, LongDim) else name


def index_text(index: Index) -> str:
    return render(index, _symbol_text, "floordiv", "mod")


def indices_text(indices: Iterable[Index]) -> str:
    return f"[{', '.join(map(index_text, indices))}]"


def parse_list(parser: AttrParser, item: Callable[[], T]) -> tuple[T, ...]:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, item))


def parse_indices(parser: AttrParser, scope: Scope | None = None) -> tuple[Index, ...]:
    return parse_list(parser, lambda: parse_index(parser, scope))


def parse_index(parser: AttrParser, scope: Scope | None = None) -> Index:
    """Names in `scope` are axes; every other name is a named dimension."""

    def summed() -> Index:
        index = multiplied()
        while True:
            if parser.parse_optional_punctuation("+"):
                index += multiplied()
            elif parser.parse_optional_punctuation("-"):
                index -= multiplied()
            else:
                return index

    def multiplied() -> Index:
        index = factor()
        while True:
            if parser.parse_optional_punctuation("*"):
                index *= factor()
            elif parser.parse_optional_keyword("floordiv"):
                index //= factor()
            elif parser.parse_optional_keyword("mod"):
                index %= factor()
            else:
                return index

    def factor() -> Index:
        if parser.parse_optional_punctuation("-"):
            return -factor()
        if parser.parse_optional_punctuation("("):
            index = summed()
            parser.parse_punctuation(")")
            return index
        if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
            return number
        if (name := parser.parse_optional_identifier()) is None:
            return Dim(parse_string(parser))
        if name in ("min", "max"):
            with parser.in_parens():
                left = summed()
                parser.parse_punctuation(",")
                return (minimum if name == "min" else maximum)(left, summed())
        if name == "long" and parser.parse_optional_punctuation("("):
            dim = factor()
            parser.parse_punctuation(",")
            scale = parser.parse_integer(allow_boolean=False, allow_negative=False)
            parser.parse_punctuation(")")
            return LongDim(str(dim), scale)
        return scope[name] if scope and name in scope else Dim(name)

    return summed()
