"""The syntax tree of a `.fg` file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import EllipsisType
from typing import TypeAlias

from fusec.compiler.fg.diagnostics import Place
from fusec.dtypes import Number


@dataclass
class Node:
    place: Place
    """Where an error points: at the operator, the keyword or the name."""


# Expressions


@dataclass
class Name(Node):
    name: str


Target: TypeAlias = Name | list[Name]
"""What is assigned to. A list of names unpacks."""


@dataclass
class Literal(Node):
    value: Number | str | EllipsisType | None


@dataclass
class Interpolation(Node):
    texts: Sequence[str]
    """Before, between and after the values."""
    values: Sequence[Expression]


@dataclass
class List(Node):
    items: Sequence[Expression]


class Tuple(List):
    """A list without square brackets. It differs from one only as a subscript."""


@dataclass
class Range(Node):
    start: Expression
    stop: Expression


@dataclass
class Comprehension(Node):
    item: Expression
    target: Target
    iterable: Expression | Range


@dataclass
class Unary(Node):
    operator: str
    operand: Expression


@dataclass
class Binary(Node):
    operator: str
    left: Expression
    right: Expression


@dataclass
class Conditional(Node):
    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass
class Argument(Node):
    name: str
    value: Expression


@dataclass
class Call(Node):
    callee: Expression
    positional: Sequence[Expression]
    named: Sequence[Argument]


@dataclass
class Slice(Node):
    bounds: Sequence[Expression]
    """The start, the stop and the step."""


@dataclass
class Subscript(Node):
    subject: Expression
    items: Sequence[Expression]


@dataclass
class Attribute(Node):
    subject: Expression
    name: str


Expression: TypeAlias = (
    Name
    | Literal
    | Interpolation
    | List
    | Comprehension
    | Unary
    | Binary
    | Conditional
    | Call
    | Slice
    | Subscript
    | Attribute
)

# Statements


@dataclass
class Assign(Node):
    target: Target
    value: Expression


@dataclass
class Const(Node):
    name: str
    value: Expression


@dataclass
class Return(Node):
    value: Expression


@dataclass
class Assert(Node):
    condition: Expression
    message: Expression


@dataclass
class For(Node):
    target: Target
    iterable: Expression | Range
    body: Sequence[Statement]


@dataclass
class If(Node):
    condition: Expression
    then: Sequence[Statement]
    otherwise: Sequence[Statement]


Statement: TypeAlias = Assign | Const | Return | Assert | For | If

# Declarations


@dataclass
class Parameter(Node):
    name: str
    default: Expression | None


@dataclass
class Function(Node):
    name: str
    parameters: Sequence[Parameter]
    body: Sequence[Statement]


@dataclass
class Input(Node):
    name: str
    dtype: Name
    shape: Sequence[Expression]


@dataclass
class Graph(Node):
    name: str
    inputs: Sequence[Input]
    body: Sequence[Statement]


@dataclass
class Import(Node):
    path: Path


@dataclass
class WeightsFile(Node):
    path: Path


Declaration: TypeAlias = Const | Function | Graph | Import | WeightsFile


@dataclass(frozen=True, eq=False)
class Source:
    """A parsed file, with the files that it imports."""

    place: Place
    declarations: Sequence[Declaration]
    imports: dict[Path, Source]

    def with_imports(self) -> list[Source]:
        """Itself, and then each that it imports at any depth, once."""
        sources: list[Source] = [self]
        for source in sources:
            sources += [x for x in dict.fromkeys(source.imports.values()) if x not in sources]
        return sources

    def named_files(self) -> set[Path]:
        """Its weights file, and its imports at any depth."""
        paths = {each.path for each in self.declarations if isinstance(each, WeightsFile)}
        return paths.union(*(source.imports for source in self.with_imports()))

    def __repr__(self) -> str:
        return f"<fusec source {self.place.file.name}>"
