"""Calls Python functions from `.fg`, checking each argument against its annotation."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import EllipsisType, NoneType, UnionType
from typing import Any, Union, get_args, get_origin
from weakref import WeakKeyDictionary

from fusec.compiler.builder import elementwise
from fusec.compiler.builder.core import MAX_RANK, Builder, BuildError, Value, ensure
from fusec.compiler.fg import habits
from fusec.compiler.fg.diagnostics import suggestion
from fusec.compiler.fg.objects import Native, Object, Slice, describe
from fusec.dialects.index import Expr
from fusec.dtypes import DType, Number

_NOUNS: dict[Any, tuple[str, str]] = {
    Value: ("a tensor", "tensors"),
    float: ("a number", "numbers"),
    int: ("an integer", "integers"),
    Expr: ("a size", "sizes"),
    bool: ("true or false", "truth values"),
    str: ("a string", "strings"),
    DType: ("a type", "types"),
    Slice: ("a slice", "slices"),
    EllipsisType: ("'...'", "'...'"),
    NoneType: ("None", "None"),
    object: ("any value", "values"),
}


def bind(
    name: str,
    required: Mapping[str, bool],
    positional: Sequence[Object],
    named: Mapping[str, Object],
) -> dict[str, Object]:
    """Match arguments to parameters, for natives and for `fn`s. Those left out have defaults."""
    problem = ""
    given = dict(zip(required, positional, strict=False))
    if len(positional) > len(required):
        problem = f"too many arguments ({len(positional)})"
    for key in named:
        if key not in required:
            hint = habits.for_parameter(key, required) or suggestion(key, required)
            raise BuildError(f"there is no parameter '{key}'{hint or _usage(name, required)}")
        if key in given:
            problem = f"'{key}' is given twice"
    given |= named
    if missing := [key for key in required if required[key] and key not in given]:
        problem = problem or f"'{missing[0]}' is missing"
    if problem:
        raise BuildError(problem + _usage(name, required))
    return given


def _usage(name: str, required: Mapping[str, bool]) -> str:
    return f"; call {name}({', '.join(key if required[key] else f'{key}=' for key in required)})"


_SIGNATURES: WeakKeyDictionary[Any, inspect.Signature] = WeakKeyDictionary()
"""Weak, because `weight` is a function that holds one compilation's weights."""


def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    if function not in _SIGNATURES:
        _SIGNATURES[function] = inspect.signature(function)
    return _SIGNATURES[function].parameters


def call(
    native: Native, builder: Builder, positional: Sequence[Object], named: Mapping[str, Object]
) -> Object:
    """A first parameter called `builder` is given one, and a `*rest` gets the extra arguments."""
    parameters = dict(_parameters(native.function))
    leading = [builder] if parameters.pop("builder", None) else []
    rest: list[object] = []
    if (last := next(reversed(parameters.values()))).kind is last.VAR_POSITIONAL:
        del parameters[last.name]
        extra, positional = positional[len(parameters) :], positional[: len(parameters)]
        rest = [
            convert(builder, each, last.annotation, f"each of the {last.name}") for each in extra
        ]
    required = {key: each.default is each.empty for key, each in parameters.items()}
    given = bind(native.name, required, positional, named)
    try:
        arguments = [
            convert(builder, given[key], x.annotation, f"'{key}'") if key in given else x.default
            for key, x in parameters.items()
        ]
    except BuildError as error:
        hint = habits.for_arguments(native.name) if len(positional) == 2 else ""
        raise BuildError(f"{error}{hint}") from None
    return native.function(*leading, *arguments, *rest)


class _Mismatch(Exception):
    pass


def convert(builder: Builder, value: Object, annotation: Any, role: str) -> Any:
    """`value` if it has the annotated type. A list of numbers serves as a tensor."""
    try:
        return _convert(builder, value, annotation)
    except _Mismatch:
        raise BuildError(f"{role} must be {_noun(annotation)}, not {describe(value)}") from None


def _options(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _convert(builder: Builder, value: Object, annotation: Any) -> object:
    options = _options(annotation)
    if not isinstance(value, tuple):
        kind = Expr if isinstance(value, Expr) else type(value)
        if kind in options or object in options:
            return value
        raise _Mismatch
    for option in options:
        if get_origin(option) is Sequence:
            with suppress(_Mismatch):
                return tuple(_convert(builder, item, get_args(option)[0]) for item in value)
    if Value in options:
        return _table(builder, value)
    if object in options:
        return value
    raise _Mismatch


def _table(builder: Builder, rows: tuple[Object, ...]) -> Value:
    shape: list[int] = []
    level: list[Object] = [rows]
    while lists := [each for each in level if isinstance(each, tuple)]:
        regular = len(lists) == len(level) and len(set(map(len, lists))) == 1
        ensure(regular, f"the rows of {describe(rows)} differ in length")
        ensure(len(shape) < MAX_RANK, f"the list nests deeper than the limit of {MAX_RANK}")
        shape.append(len(lists[0]))
        level = [item for each in lists for item in each]
    numbers = [each for each in level if isinstance(each, Number)]
    if len(numbers) != len(level):
        raise _Mismatch
    return elementwise.table(builder, numbers, shape)


def _noun(annotation: Any, plural: bool = False) -> str:
    options = _options(annotation)
    implied = (int, bool, Expr) if float in options else ()
    nouns = [
        f"{'lists' if plural else 'a list'} of {_noun(get_args(option)[0], plural=True)}"
        if get_origin(option) is Sequence
        else _NOUNS[option][plural]
        for option in options
        if option not in implied
    ]
    return " or ".join(filter(None, (", ".join(nouns[:-1]), nouns[-1])))
