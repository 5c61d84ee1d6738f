"""Merges the equal inner functions of different kernels, as a linker folds identical code.

Layers that differ in their sizes or their epilogues still have many register tiles in common.
"""

import re
from collections.abc import Iterator

_INNER = re.compile(r"^define internal void (@[\w.]+)(\(.*\))( #0 \{\n(?:[^}].*\n)*\}\n)", re.M)
_CALL = re.compile(r"call void (@[\w.]+)")


class Merger:
    """Keeps the first of each, which other modules of the same library may then call."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], str] = {}
        self._declarations: dict[str, str] = {}

    def merged(self, kernel: str) -> str:
        """A kernel's text, without the functions that an earlier one has."""
        symbols: dict[str, str] = {}

        def renamed(text: str) -> str:
            return _CALL.sub(lambda call: f"call void {symbols.get(call[1], call[1])}", text)

        def kept(definition: re.Match[str]) -> str:
            symbol, parameters, body = definition.groups()
            symbols[symbol] = self._first.setdefault((parameters, renamed(body)), symbol)
            if symbols[symbol] != symbol:
                return ""
            self._declarations[symbol] = f"declare hidden void {symbol}{parameters} #0\n"
            return f"define hidden void {symbol}{parameters}{body}"

        return renamed(_INNER.sub(kept, kernel))

    def declarations(self, module: str) -> Iterator[str]:
        """Of what a module calls and an earlier one defines."""
        for symbol in dict.fromkeys(_CALL.findall(module)):
            if symbol in self._declarations and f"\ndefine hidden void {symbol}(" not in module:
                yield self._declarations[symbol]
