"""Reads source files, following their imports."""

import os
import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path

from fusec.compiler.fg import limits, syntax
from fusec.compiler.fg.diagnostics import File, Place, SourceError
from fusec.compiler.fg.parser import Parser
from fusec.compiler.fg.syntax import Source
from fusec.errors import FusecError


def parse(text: str, filename: str = "<string>") -> Source:
    """Parse `.fg` text. Its imports and weights are relative to the current directory."""
    return _Loader().parse(text, filename, Path())


def read(
    path: str | os.PathLike[str], before_reading: Callable[[Path], None] | None = None
) -> Source:
    """Parse a `.fg` file. Its imports and weights are relative to its folder."""
    return _Loader(before_reading).read(Path(path))


@cache
def standard_library() -> Source:
    return parse((files("fusec.compiler.fg") / "std.fg").read_text(encoding="utf-8"), "std.fg")


class _Loader:
    """Reads each file once, however often it is imported."""

    def __init__(self, before_reading: Callable[[Path], None] | None = None) -> None:
        self._before_reading = before_reading
        self._sources: dict[str, Source] = {}
        self._reading: dict[str, Path] = {}

    def read(self, path: Path) -> Source:
        if self._before_reading:
            self._before_reading(path)
        try:
            with path.open(encoding="utf-8") as stream:
                text = stream.read(limits.SOURCE_CHARACTERS + 1)
        except (OSError, ValueError) as error:
            kinds = "" if path.suffix == ".fg" else "; a model is an .fg or an .onnx file"
            reason = getattr(error, "strerror", f"it is not UTF-8 text{kinds}")
            raise FusecError(f"cannot read {path}: {reason}") from error
        identity = os.path.realpath(path)
        if identity in self._reading:
            cycle = list(self._reading.values())[list(self._reading).index(identity) :]
            raise FusecError(f"imports form a cycle: {' -> '.join(map(str, [*cycle, path]))}")
        if len(self._reading) > limits.IMPORT_DEPTH:
            raise FusecError(f"imports nest deeper than the limit of {limits.IMPORT_DEPTH}")
        if identity not in self._sources:
            self._reading[identity] = path
            name = str(path).encode(errors="backslashreplace").decode()  # It goes into the IR.
            self._sources[identity] = self.parse(text, name, path.parent)
            del self._reading[identity]
        return self._sources[identity]

    def parse(self, text: str, filename: str, folder: Path) -> Source:
        too_long = len(text) > limits.SOURCE_CHARACTERS
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        start = Place(File(filename, text.split("\n")), 1, 1)
        if too_long:
            message = (
                f"the source is longer than the limit of {limits.SOURCE_CHARACTERS} characters"
            )
            raise SourceError(start, message)
        source = Source(start, Parser(start, folder).parse(text), {})
        for each in source.declarations:
            if isinstance(each, syntax.Import) and each.path not in source.imports:
                try:
                    source.imports[each.path] = self.read(each.path)
                except SourceError:
                    raise
                except FusecError as error:
                    raise SourceError(each.place, str(error)) from error
        return source
