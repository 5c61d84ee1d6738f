"""Writes data as constants of LLVM IR. Users' text enters the IR only through `quoted`."""

from collections.abc import Iterable, Sequence

from fusec.exporting.names import printable
from fusec.exporting.problems import Problem


class Constants:
    """Each method that defines one returns its name in the IR."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def define(self, name: str | None, value: str) -> str:
        name = f"@{name or f'unnamed.{len(self.lines)}'}"
        self.lines.append(f"{name} = private constant {value}")
        return name

    def array(self, name: str, element: str, values: Iterable[object]) -> None:
        """With its length in `@NAME.count`."""
        typed = [f"{element} {value}" for value in values]
        self.define(name, f"[{len(typed)} x {element}] [{', '.join(typed)}]")
        self.define(f"{name}.count", f"i64 {len(typed)}")

    def records(self, name: str, types: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        fields = ((f"{t} {x}" for t, x in zip(types, row, strict=True)) for row in rows)
        self.array(name, _braced(types), map(_braced, fields))

    def bytes(self, name: str | None, data: bytes) -> str:
        return self.define(name, f"[{len(data)} x i8] c{quoted(data)}")

    def text(self, text: str) -> str:
        return self.bytes(None, printable(text).encode() + b"\0")

    def problem(self, problem: Problem, name: str | None = None) -> str:
        """`%Problem` of system.ll."""
        text = problem.format.encode() + b"\0"
        array = f"[{len(text)} x i8]"
        value = f"{{ i32, {array} }} {{ i32 {problem.status:d}, {array} c{quoted(text)} }}"
        return self.define(name and f"problem.{name}", value)


def quoted(data: bytes) -> str:
    plain = (chr(x) if 32 <= x < 127 and chr(x) not in '"\\' else f"\\{x:02X}" for x in data)
    return f'"{"".join(plain)}"'


def _braced(parts: Iterable[str]) -> str:
    return f"{{ {', '.join(parts)} }}"
