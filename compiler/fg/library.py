"""Lets another front end call std.fg, and functions of its own that are written in `.fg`."""

from collections.abc import Callable
from typing import Any, TypeVar

from fusec.compiler.builder import elementwise
from fusec.compiler.builder.core import Builder, BuildError, Value
from fusec.compiler.builder.elementwise import Operand
from fusec.compiler.fg import natives
from fusec.compiler.fg.diagnostics import Place
from fusec.compiler.fg.interpreter import Interpreter
from fusec.compiler.fg.linking import file_scope
from fusec.compiler.fg.objects import Function, Object
from fusec.compiler.fg.syntax import Source
from fusec.errors import FusecError

T = TypeVar("T")


class _Guest(Interpreter):
    """Origins, limits and the places of errors are left to the front end that calls."""

    def error(self, place: Place, message: str) -> FusecError:
        return BuildError(message)

    def perform(self, place: Place, name: str, action: Callable[..., T], *arguments: Any) -> T:
        return action(*arguments)

    def _spend(self, place: Place, steps: int) -> None:
        pass


class Library:
    def __init__(self, builder: Builder, source: Source) -> None:
        self._interpreter, self._place = _Guest(builder, names_values=False), source.place
        self._scope = file_scope(self._interpreter, source)

    def call(self, name: str, /, *positional: Object, **named: Object) -> Value:
        function, builder = self._scope.meanings(name)[0], self._interpreter.builder
        assert isinstance(function, Function)
        result = self._interpreter.call(self._place, function, positional, named)
        value = elementwise.literal(builder, natives.convert(builder, result, Operand, "a result"))
        return elementwise.cast(value, value.dtype)  # Its type is now fixed.
