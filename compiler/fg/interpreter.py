"""Runs a program at compile time. Tensor operations that it meets are added to a graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from fusec.compiler.builder.core import Builder, Value
from fusec.compiler.fg import habits, limits, natives, operators, syntax
from fusec.compiler.fg.diagnostics import Place, SourceError, suggestion
from fusec.compiler.fg.objects import (
    Closure,
    Function,
    Native,
    Object,
    Scope,
    Slice,
    describe,
    length,
    text_of,
)
from fusec.dialects.index import Expr
from fusec.dialects.locations import Origin
from fusec.errors import FusecError

T = TypeVar("T")

_ELEMENTS_PER_STEP = 4
_STEPS_PER_OPERATION = 4
_STEPS_PER_BOUND = 50
"""Clamping the bound of a slice takes proofs about named dimensions."""


class Returned(NamedTuple):
    statement: syntax.Return
    value: Object


class _Call(NamedTuple):
    function: Closure
    place: Place


class Interpreter:
    def __init__(self, builder: Builder, *, names_values: bool = True) -> None:
        self.builder = builder
        self._names_values = names_values
        self._calls: list[_Call] = []
        self._library_call: _Call | None = None
        """The user's call into std.fg that is running. Everything in it is reported there."""
        self._steps = 0
        self._depth = 0

    # Errors, origins and limits

    def error(self, place: Place, message: str) -> FusecError:
        if call := self._library_call:
            place, message = call.place, f"{call.function.name}: {message}"
        notes = [
            (call.place, f"in this call of '{call.function.name}'")
            for call in reversed(self._calls)
            if not call.function.standard
        ]
        return SourceError(place, message, notes)

    def perform(self, place: Place, name: str, action: Callable[..., T], *arguments: Any) -> T:
        """Run an action that may emit operations, as the source operation `name`."""
        self._spend(place, _STEPS_PER_OPERATION)
        if call := self._library_call:
            place, name = call.place, call.function.name
        self.builder.origin = Origin(name, place.file.name, place.line, place.column)
        places = (each.place for each in self._calls if not each.function.standard)
        self.builder.calls = tuple((at.file.name, at.line, at.column) for at in places)
        try:
            result = action(*arguments)
        except FusecError as error:
            raise self.error(place, str(error) if call else f"{name}: {error}") from None
        if self.builder.operation_count > limits.OPERATIONS:
            raise self.error(
                place, f"the graph is past the limit of {limits.OPERATIONS} operations"
            )
        return result

    def _spend(self, place: Place, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.STEPS:
            raise self.error(place, f"unrolling is past the limit of {limits.STEPS} steps")

    def _measured(self, place: Place, value: Object) -> Object:
        """Charge for the work of making or reading `value`, and refuse one that is too long."""
        if isinstance(value, Expr):
            self._spend(place, len(str(value)))
        elif isinstance(value, tuple | str):
            count = length(value, limits.LENGTH)
            if count > limits.LENGTH:
                kind = "string" if isinstance(value, str) else "list"
                raise self.error(place, f"the {kind} is longer than the limit of {limits.LENGTH}")
            self._spend(place, count // _ELEMENTS_PER_STEP)
        return value

    def _nested(self, node: syntax.Node, run: Callable[[Any, Scope], T], scope: Scope) -> T:
        self._spend(node.place, 1)
        self._depth += 1
        try:
            if self._depth > limits.EVALUATION_DEPTH:
                raise RecursionError
            return run(node, scope)
        except RecursionError:  # Python's own comes first for a caller that is deep in its stack.
            message = f"the program nests deeper than the limit of {limits.EVALUATION_DEPTH}"
            raise self.error(node.place, message) from None
        finally:
            self._depth -= 1

    # Statements

    def run(self, block: Sequence[syntax.Statement], scope: Scope) -> Returned | None:
        for statement in block:
            if returned := self._nested(statement, self._execute, scope):
                return returned
        return None

    def _execute(self, node: syntax.Statement, scope: Scope) -> Returned | None:
        match node:
            case syntax.Assign():
                self._assign(node.target, self.evaluate(node.value, scope), scope)
            case syntax.Return():
                return Returned(node, self.evaluate(node.value, scope))
            case syntax.If():
                return self.run(
                    node.then if self._holds(node.condition, scope) else node.otherwise, scope
                )
            case syntax.For():
                for _ in self._iterations(node, scope):
                    if returned := self.run(node.body, scope):
                        return returned
            case syntax.Const():
                scope.names[node.name] = self.evaluate(node.value, scope)
                scope.constants.add(node.name)
            case syntax.Assert():
                if not self._holds(node.condition, scope):
                    raise self.error(node.place, text_of(self.evaluate(node.message, scope)))
        return None

    def _assign(self, target: syntax.Target, value: Object, scope: Scope) -> None:
        if isinstance(target, list):
            if not isinstance(value, tuple) or len(value) != len(target):
                message = f"cannot unpack {describe(value)} into {len(target)} names"
                raise self.error(target[0].place, message)
            for name, item in zip(target, value, strict=True):
                self._assign(name, item, scope)
            return
        if target.name in scope.constants:
            raise self.error(target.place, f"'{target.name}' is a const")
        scope.names[target.name] = value
        if isinstance(value, Value) and self._names_values and not self._library_call:
            value.suggest_name(target.name)

    def _iterations(self, loop: syntax.For | syntax.Comprehension, scope: Scope) -> Iterator[None]:
        """Assigns each item in turn to the loop's target."""
        items: Sequence[Object]
        if isinstance(bounds := loop.iterable, syntax.Range):
            start, stop = (self._bound(bound, scope) for bound in (bounds.start, bounds.stop))
            self._spend(bounds.place, max(0, stop - start))
            items = range(start, stop)
        elif isinstance(listed := self.evaluate(bounds, scope), tuple):
            self._spend(bounds.place, len(listed))
            items = listed
        else:
            message = f"a loop runs over a list or over start..stop, not {describe(listed)}"
            raise self.error(bounds.place, message)
        for item in items:
            yield self._assign(loop.target, item, scope)

    def _bound(self, node: syntax.Expression, scope: Scope) -> int:
        if isinstance(bound := self.evaluate(node, scope), int):
            return bound
        hint = "; fix the dimension with --dim" if isinstance(bound, Expr) else ""
        message = f"a loop is unrolled, so its bounds must be integers, not {describe(bound)}"
        raise self.error(node.place, message + hint)

    def _holds(self, node: syntax.Expression, scope: Scope) -> bool:
        return self._truth(node.place, self.evaluate(node, scope))

    def _truth(self, place: Place, value: Object) -> bool:
        if isinstance(value, Value | Expr):
            message = (
                f"this condition must be known at compile time, but it is {describe(value)}; "
                "use where(), & | ~ on tensors, or fix dimensions with --dim"
            )
            raise self.error(place, message)
        return bool(value)

    # Expressions

    def evaluate(self, node: syntax.Expression, scope: Scope) -> Object:
        return self._nested(node, self._evaluate, scope)

    def _each(self, nodes: Sequence[syntax.Expression], scope: Scope) -> tuple[Object, ...]:
        return tuple([self._nested(node, self._evaluate, scope) for node in nodes])

    def _evaluate(self, node: syntax.Expression, scope: Scope) -> Object:
        place, builder = node.place, self.builder
        match node:
            case syntax.Name():
                return self._meanings(node, scope, "name")[0]
            case syntax.Literal():
                return node.value
            case syntax.Binary():
                return self._binary(node, scope)
            case syntax.Call():
                return self._call_expression(node, scope)
            case syntax.List():
                return self._measured(place, self._each(node.items, scope))
            case syntax.Attribute():
                subject = self.evaluate(node.subject, scope)
                name = "transpose" if node.name in ("T", "mT") else "attribute"
                return self.perform(place, name, operators.attribute, subject, node.name)
            case syntax.Subscript():
                parts = self._each((node.subject, *node.items), scope)
                self._measured(place, parts[1:])
                picked = self.perform(place, "index", operators.subscript, builder, *parts)
                return self._measured(place, picked)
            case syntax.Slice():
                bounds = self._each(node.bounds, scope)
                self._spend(place, _STEPS_PER_BOUND * (len(bounds) - bounds.count(None)))
                return Slice(bounds)
            case syntax.Unary(operator="not"):
                return not self._holds(node.operand, scope)
            case syntax.Unary():
                operand = self.evaluate(node.operand, scope)
                return self._operate(place, operators.UNARY[node.operator], operand)
            case syntax.Conditional():
                chosen = node.then if self._holds(node.condition, scope) else node.otherwise
                return self.evaluate(chosen, scope)
            case syntax.Interpolation():
                text = node.texts[0]
                for value, after in zip(
                    self._each(node.values, scope), node.texts[1:], strict=True
                ):
                    text += text_of(value) + after
                    self._measured(place, text)
                return text
            case syntax.Comprehension():
                inner = Scope(scope)
                items = [self.evaluate(node.item, inner) for _ in self._iterations(node, inner)]
                return self._measured(place, tuple(items))

    def _meanings(self, node: syntax.Name, scope: Scope, kind: str) -> list[Object]:
        if meanings := scope.meanings(node.name):
            return meanings
        visible = scope.visible()
        known = [name for name in visible if isinstance(visible[name], Function)]
        if kind == "name":
            known = [*visible, "true", "false", "None"]  # Keywords win over True and False.
        hint = habits.for_name(node.name, is_called=kind == "function")
        hint = hint or suggestion(node.name, known)
        raise self.error(node.place, f"unknown {kind} '{node.name}'{hint}")

    def _binary(self, node: syntax.Binary, scope: Scope) -> Object:
        # A long sum leans left. Walking down it in a loop keeps its length out of the depth.
        spine = [node]
        while isinstance(spine[-1].left, syntax.Binary):
            spine.append(spine[-1].left)
        value = self.evaluate(spine[-1].left, scope)
        for link in reversed(spine):
            if link.operator not in ("and", "or"):
                right = self.evaluate(link.right, scope)
                value = self._operate(link.place, operators.BINARY[link.operator], value, right)
            elif self._truth(link.place, value) == (link.operator == "and"):
                value = self.evaluate(link.right, scope)
        return value

    def _operate(self, place: Place, name: str, *operands: Object) -> Object:
        for operand in operands:
            self._measured(place, operand)
        result = self.perform(place, name, operators.operate, self.builder, name, *operands)
        return self._measured(place, result)

    # Calls

    def _call_expression(self, node: syntax.Call, scope: Scope) -> Object:
        callee = self._callee(node.callee, scope)
        positional = self._each(node.positional, scope)
        named = {each.name: self.evaluate(each.value, scope) for each in node.named}
        return self.call(node.place, callee, positional, named)

    def _callee(self, node: syntax.Expression, scope: Scope) -> Function:
        """A call looks past variables, so `mean = mean(x)` leaves the function usable."""
        if isinstance(node, syntax.Attribute):
            is_function = any(isinstance(each, Function) for each in scope.meanings(node.name))
            hint = habits.for_method(node.name, is_function=is_function)
            raise self.error(node.place, f"there are no methods or modules{hint}")
        by_name = isinstance(node, syntax.Name)
        meanings = (
            self._meanings(node, scope, "function") if by_name else [self.evaluate(node, scope)]
        )
        for meaning in meanings:
            if isinstance(meaning, Function):
                return meaning
        raise self.error(node.place, f"{describe(meanings[0])} is not a function")

    def call(
        self,
        place: Place,
        callee: Function,
        positional: Sequence[Object],
        named: Mapping[str, Object],
    ) -> Object:
        if isinstance(callee, Native):
            for argument in (*positional, *named.values()):
                self._measured(place, argument)
            arguments = callee, self.builder, positional, named
            return self._measured(place, self.perform(place, callee.name, natives.call, *arguments))
        if any(call.function is callee for call in self._calls):
            message = f"'{callee.name}' is recursive, but every call is inlined; use a for loop"
            raise self.error(place, message)
        parameters = callee.definition.parameters
        required = {each.name: each.default is None for each in parameters}
        given = self.perform(
            place, callee.name, natives.bind, callee.name, required, positional, named
        )
        scope, call = Scope(callee.scope, given), _Call(callee, place)
        self._calls.append(call)
        if callee.standard and not self._library_call:
            self._library_call = call
        try:
            for each in parameters:
                if each.default and each.name not in given:
                    scope.names[each.name] = self.evaluate(each.default, scope)
            if returned := self.run(callee.definition.body, scope):
                return returned.value
            raise self.error(callee.definition.place, f"'{callee.name}' ends without a return")
        finally:
            self._calls.pop()
            if self._library_call is call:
                self._library_call = None
