"""Statements, and the small functions that a program defines when it first calls them."""

import inspect
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager

from fusec.lowering.source.code import call
from fusec.lowering.source.syntax import TYPES, Type
from fusec.lowering.source.values import Program, Value


def braced(header: str, lines: Iterable[str]) -> list[str]:
    return [f"{header} {{", *(f"    {line}" for line in lines), "}"]


def definition(header: str, lines: Iterable[str]) -> str:
    return "\n".join([*braced(header, lines), ""])


def assignment(target: Value, value: Value) -> str:
    return f"{target.code} = {value.code};"


class Body:
    """The statements of a function or of a block."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.lines: list[str] = []

    def let(self, name: str, value: Value) -> Value:
        self.lines.append(self.program.syntax.constant(name, value.type, value.code))
        return self.program.named(name, value.type)

    def variable(self, name: str, value: Value) -> Value:
        self.lines.append(self.program.syntax.variable(name, value.type, value.code))
        return self.program.named(name, value.type)

    def assign(self, variable: Value, value: Value) -> None:
        self.lines.append(assignment(variable, value))

    def return_if(self, condition: Value, value: Value) -> None:
        self.lines += braced(f"if ({condition.code})", [f"return {value.code};"])

    @contextmanager
    def nested(self, header: str) -> Generator["Body"]:
        inner = Body(self.program)
        yield inner
        self.lines += braced(header, inner.lines)


def call_function(
    name: str, formula: Callable[..., Value], *arguments: Value, names: Sequence[str] = ()
) -> Value:
    """`formula` takes a `Body` and the parameters. It returns a value of the type that ends `name`.

    That ending also keeps users' names from hiding the function. The parameters have the `names`,
    or else those of the formula's own.
    """
    program = arguments[0].program
    if name not in program.functions:
        names = names or list(inspect.signature(formula).parameters)[1:]
        parameters = {each: value.type for each, value in zip(names, arguments, strict=True)}
        body = Body(program)
        result = formula(body, *(program.named(*each) for each in parameters.items()))
        header = program.syntax.function(name, parameters, result.type)
        lines = program.syntax.faster(name, [*body.lines, f"return {result.code};"])
        program.functions[name] = definition(header, lines)
    type = TYPES[name.rpartition("_")[2]]
    return Value(program, call(name, *(each.code for each in arguments)), type)


def call_native(name: str, lines: Callable[[], Sequence[str]], **arguments: Value) -> Value:
    """Calls a function whose body each language has its own words for."""
    program, type = next(iter(arguments.values())).program, TYPES[name.rpartition("_")[2]]
    if name not in program.functions:
        parameters = {each: value.type for each, value in arguments.items()}
        program.functions[name] = definition(
            program.syntax.function(name, parameters, type), lines()
        )
    return Value(program, call(name, *(each.code for each in arguments.values())), type)


def outlined(formula: Callable[..., Value]) -> Callable[..., Value]:
    """Makes a formula a function for each type, so that it may use an operand more than once."""
    stem = formula.__name__.strip("_")
    return lambda *operands: call_function(f"{stem}_{operands[0].type}", formula, *operands)


def outlined_as(result: Type) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """`outlined`, for a formula whose result has another type than its first operand."""

    def outline(formula: Callable[..., Value]) -> Callable[..., Value]:
        stem = formula.__name__.strip("_")
        return lambda *x: call_function(f"{stem}_{x[0].type}_{result}", formula, *x)

    return outline
