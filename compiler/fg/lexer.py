"""What the grammar cannot say about tokens: which line ends count, and that brackets match."""

from collections.abc import Callable, Iterable, Iterator

from lark import Token

from fusec.compiler.fg import limits
from fusec.compiler.fg.diagnostics import Place, SourceError

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_DECLARATION_KEYWORDS = ("_GRAPH", "_WEIGHTS")
"""Ordinary names, except at the start of a declaration."""


def significant(tokens: Iterable[Token], place_of: Callable[[Token], Place]) -> Iterator[Token]:
    opened: list[Token] = []
    line_end: Token | None = None
    at_start = True
    for count, token in enumerate(tokens):
        if count == limits.TOKENS:
            message = f"the source is longer than the limit of {limits.TOKENS} tokens"
            raise SourceError(place_of(token), message)
        if token.type == "_END":
            if not opened or opened[-1] == "{":
                line_end, at_start = line_end or token, True
            continue
        if line_end and token not in ("else", "{"):
            yield line_end
        if token.type in _DECLARATION_KEYWORDS and (opened or not at_start):
            token = token.update("NAME")
        if token in _CLOSERS:
            opened.append(token)
            if len(opened) > limits.BRACKET_DEPTH:
                message = f"brackets nest deeper than the limit of {limits.BRACKET_DEPTH}"
                raise SourceError(place_of(token), message)
        elif token in _CLOSERS.values():
            if not opened:
                raise SourceError(place_of(token), f"'{token}' closes nothing")
            if token != _CLOSERS[opened[-1]]:
                raise _unclosed(opened[-1], place_of)
            opened.pop()
        line_end, at_start = None, token == "}"
        yield token
    if opened:
        raise _unclosed(opened[-1], place_of)


def _unclosed(bracket: Token, place_of: Callable[[Token], Place]) -> SourceError:
    return SourceError(place_of(bracket), f"'{bracket}' has no matching '{_CLOSERS[bracket]}'")
