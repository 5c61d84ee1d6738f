"""Each file's scope holds its definitions. Around it are its imports, std.fg and the built-ins."""

from typing import TypeAlias

from fusec.compiler.fg import syntax
from fusec.compiler.fg.builtins import builtin_scope
from fusec.compiler.fg.diagnostics import SourceError
from fusec.compiler.fg.interpreter import Interpreter
from fusec.compiler.fg.loader import standard_library
from fusec.compiler.fg.objects import Closure, Scope
from fusec.compiler.fg.syntax import Source
from fusec.compiler.weights import Weights

_Definitions: TypeAlias = dict[str, tuple[syntax.Node, Scope]]
"""By name, each with the scope of the file that makes it."""


def file_scope(interpreter: Interpreter, source: Source, weights: Weights | None = None) -> Scope:
    """With its `const`s evaluated."""
    return _Files(interpreter, builtin_scope(weights)).scope_of(source)


class _Files:
    def __init__(self, interpreter: Interpreter, builtins: Scope) -> None:
        self._interpreter = interpreter
        self._scopes: dict[Source, Scope] = {}
        self._exports: dict[Source, _Definitions] = {}
        self._library = builtins
        library = self.scope_of(standard_library()).names
        self._library = Scope(builtins, {name: library[name] for name in library if name[0] != "_"})

    def scope_of(self, source: Source) -> Scope:
        if source in self._scopes:
            return self._scopes[source]
        imported = self._imported(source)
        outer = Scope(self._library)
        for name, (_, home) in imported.items():
            outer.names[name] = home.names[name]
            outer.constants |= home.constants & {name}
        scope = Scope(outer)
        own: _Definitions = {}
        for each in source.declarations:
            if isinstance(each, syntax.Function | syntax.Const):
                _define(own, each.name, each, scope)
            if isinstance(each, syntax.Function):
                scope.names[each.name] = Closure(each, scope, source is standard_library())
        constants = [each for each in source.declarations if isinstance(each, syntax.Const)]
        self._interpreter.run(constants, scope)
        self._scopes[source], self._exports[source] = scope, imported | own
        return scope

    def _imported(self, source: Source) -> _Definitions:
        definitions: _Definitions = {}
        for other in source.imports.values():
            self.scope_of(other)
            for name, (node, home) in self._exports[other].items():
                _define(definitions, name, node, home)
        return definitions


def _define(definitions: _Definitions, name: str, node: syntax.Node, home: Scope) -> None:
    first, _ = definitions.setdefault(name, (node, home))
    if first is not node:
        note = first.place, "the first definition is here"
        raise SourceError(node.place, f"'{name}' is defined twice", [note])
