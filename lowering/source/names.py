"""Identifiers that stay as near to users' names as is safe."""

import re
import unicodedata
from itertools import count

from fusec.dialects.memo import remembered
from fusec.lowering.source.syntax import TYPES, Syntax
from fusec.lowering.source.values import BUILTINS

_MACRO = re.compile(r"[A-Z]{2}\w*|[A-Z]\d*[A-Z_][A-Z\d_]*")
"""Every compiler has its own macros, so all names that look like one are avoided. `N` is not."""
_FUNCTION = re.compile(rf"\w+_({'|'.join(TYPES)})(x\d+)?")
"""The functions that a program defines."""
_LONGEST_STEM = 200
"""GLSL refuses a name of over 1,024 characters."""


@remembered
def _stem(hint: str) -> str:
    """ASCII, with no underscore at either end or beside another: compilers own those names."""
    letters = (c for c in unicodedata.normalize("NFKD", hint) if not unicodedata.combining(c))
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", "".join(letters)))[:_LONGEST_STEM].rstrip("_")
    return stem if stem[:1].isalpha() and not stem.startswith("gl_") else f"v{stem}"


class Names:
    """The identifiers of one kernel. A name that may mean something else gets an underscore."""

    def __init__(self, syntax: Syntax) -> None:
        self._reserved = syntax.reserved
        self._builtins = {syntax.functions.get(name, name) for name in BUILTINS}
        self._taken: set[str] = set()
        self._repeats: dict[str, int] = {}
        self._temporaries = (f"t{number}" for number in count())

    def claim(self, hint: str | None) -> str:
        if hint is None:
            name = next(each for each in self._temporaries if each not in self._taken)
        else:
            stem = _stem(hint)
            name = self._escape(stem)
            while name in self._taken:
                self._repeats[stem] = self._repeats.get(stem, 1) + 1
                name = self._escape(f"{stem}_{self._repeats[stem]}")
        self._taken.add(name)
        return name

    def release(self, name: str) -> None:
        """Its scope has ended."""
        self._taken.remove(name)
        self._repeats.pop(name.rstrip("_").rpartition("_")[0], None)

    def _escape(self, name: str) -> str:
        patterns = (self._reserved, _MACRO, _FUNCTION)
        clashes = name in self._builtins or any(each.fullmatch(name) for each in patterns)
        return f"{name}_" if clashes else name
