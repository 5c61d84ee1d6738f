"""What an expression evaluates to, and the scopes in which names stand for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, TypeAlias

from fusec.compiler.builder.core import MAX_RANK, Value
from fusec.compiler.builder.elementwise import Operand
from fusec.compiler.fg import syntax
from fusec.dialects.index import Expr
from fusec.dtypes import DType


@dataclass(frozen=True, eq=False)
class Closure:
    """A `fn`, with the scope of its file."""

    definition: syntax.Function
    scope: Scope
    standard: bool
    """Whether it is from std.fg, whose inside users do not see."""

    @property
    def name(self) -> str:
        return self.definition.name


@dataclass(frozen=True, eq=False)
class Native:
    """A Python function. Its signature gives the names, types and defaults of the parameters."""

    name: str
    function: Callable[..., Any]


@dataclass(frozen=True)
class Slice:
    bounds: tuple[Object, ...]
    """The start, the stop and the step."""


Function: TypeAlias = Closure | Native
_Subscript: TypeAlias = Slice | EllipsisType | None
Object: TypeAlias = Operand | str | DType | Function | tuple["Object", ...] | _Subscript
"""A list is a tuple, and a size that depends on named dimensions is an `Expr`."""


@dataclass(eq=False)
class Scope:
    parent: Scope | None = None
    names: dict[str, Object] = field(default_factory=dict[str, Any])
    constants: set[str] = field(default_factory=set[str])

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def meanings(self, name: str) -> list[Object]:
        """Innermost first."""
        return [scope.names[name] for scope in self.chain() if name in scope.names]

    def visible(self) -> dict[str, Object]:
        return {name: value for scope in self.chain() for name, value in scope.names.items()}


def length(value: Object, limit: int) -> int:
    """The elements and characters in `value` at any depth, counted until they pass `limit`."""
    count, pending = 0, [value]
    while pending and count <= limit:
        if isinstance(item := pending.pop(), tuple | str):
            count += len(item)
            pending += item if isinstance(item, tuple) else ()
    return count


def text_of(value: Object, depth: int = 0) -> str:
    """As it appears when interpolated. A list that no shape could be is cut short."""
    match value:
        case bool():
            return str(value).lower()
        case tuple():
            shown = [text_of(item, depth + 1) for item in value[: MAX_RANK - depth]]
            return f"[{', '.join(shown + ['...'] * (len(shown) < len(value)))}]"
        case Closure() | Native():
            return value.name
        case Slice():
            return ":".join("" if bound is None else text_of(bound) for bound in value.bounds)
        case _:
            return "..." if value is ... else str(value)


def describe(value: Object) -> str:
    """For messages."""
    text = text_of(value)
    text = text if len(text) <= 80 else text[:77] + "..."
    match value:
        case Value():
            return f"the tensor {text}"
        case Expr():
            return f"the run-time size {text}"
        case DType():
            return f"the type {text}"
        case str():
            return f'the string "{text}"'
        case tuple():
            return f"the list {text}"
        case Closure() | Native():
            return f"the function {text}"
        case _:
            return text
