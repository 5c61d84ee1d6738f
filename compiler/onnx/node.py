"""The table of operators, and how a node's inputs and attributes become their arguments.

An operator is a function. Its positional parameters take the node's inputs, and any parameter
takes the attribute of its name, so one signature serves opsets that moved a value from one to the
other. Its annotations say what must be known at compile time. An attribute that it does not name
is refused.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeAlias, TypeVar, Union, cast, get_args, get_origin

import numpy as np
from onnx import AttributeProto, helper

from fusec.compiler.builder.core import BuildError, Value, ensure
from fusec.compiler.onnx.assuming import AssumingBuilder
from fusec.compiler.onnx.context import Context, Known
from fusec.compiler.onnx.errors import Unsupported
from fusec.compiler.onnx.tensors import element_type, text
from fusec.dialects.index import Expr, Index
from fusec.dtypes import Array, DType

Item: TypeAlias = Value | Known
Result: TypeAlias = Item | Sequence[Item]

Sizes: TypeAlias = tuple[Index, ...]
Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Texts: TypeAlias = tuple[str, ...]

F = TypeVar("F", bound=Callable[..., Result])
OPERATORS: dict[str, Callable[..., Result]] = {}


def operator(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass(frozen=True)
class Node:
    """An operator gets this if its first parameter is called `node`."""

    context: Context
    op_type: str
    version: int
    """The opset that the node is written in."""
    output_count: int
    """Up to the last one that has a name."""
    declared_outputs: int

    @property
    def builder(self) -> AssumingBuilder:
        return self.context.builder

    def call(self, name: str, /, *positional: Any, **named: Any) -> Value:
        """A function of std.fg or formulas.fg."""
        return self.context.library.call(name, *positional, **named)

    def constant(self, values: Any, dtype: DType) -> Value:
        return self.builder.constant(np.asarray(values, dtype.numpy))

    def number(self, x: Value) -> Any:
        """The only element of `x`, if that is a known number or size, or else None."""
        elements = self.context.peek(x) if x.tensor.size == 1 else None
        return None if elements is None else elements.item()


def invoke(
    node: Node, inputs: Sequence[Item | None], attributes: Mapping[str, AttributeProto]
) -> Result:
    function = OPERATORS[node.op_type]
    pending, unused = list(inputs), dict(attributes)
    positional: list[object] = []
    named: dict[str, object] = {}
    for name, parameter in _parameters(function).items():
        kind = _kind(parameter.annotation)
        if parameter.annotation is Node:
            positional.append(node)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            given = [each for each in pending if each is not None]
            positional += [_from_input(node.context, each, kind, name) for each in given]
            pending = []
        elif parameter.kind is parameter.VAR_KEYWORD:
            named |= {key: _from_attribute(node, unused.pop(key), object) for key in list(unused)}
        else:
            by_position = parameter.kind is not parameter.KEYWORD_ONLY
            if by_position and pending and (item := pending.pop(0)) is not None:
                argument = _from_input(node.context, item, kind, name)
            elif name in unused:
                argument = _from_attribute(node, unused.pop(name), kind)
            else:
                ensure(parameter.default is not parameter.empty, f"'{name}' is missing")
                argument = parameter.default
            if by_position:
                positional.append(argument)
            else:
                named[name] = argument
    ensure(not any(pending), f"{len(inputs)} inputs are too many")
    if unused:
        raise Unsupported(f"its attribute '{next(iter(unused))}' is not supported")
    return function(*positional, **named)


@cache
def _parameters(function: Callable[..., Result]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


@cache
def _kind(annotation: Any) -> Any:
    """The annotation without its `| None`."""
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    options = set(get_args(annotation)) - {NoneType}
    return Index if options == {int, Expr} else Item if Known in options else options.pop()


def _from_input(context: Context, item: Item, kind: Any, name: str) -> object:
    if kind is Value:
        return context.tensor(item)
    if kind == Item:
        return item
    elements = context.demand(item, f"input '{name}'", numbers=kind not in (Index, Sizes))
    return elements if kind == Array else _converted(elements.ravel().tolist(), kind, name)


def _from_attribute(node: Node, attribute: AttributeProto, kind: Any) -> object:
    name = text(attribute.name)
    if attribute.type in (attribute.TENSOR, attribute.SPARSE_TENSOR):
        ensure(kind == Array, f"'{name}' cannot be a tensor")
        stored = attribute.t if attribute.type == attribute.TENSOR else attribute.sparse_tensor
        return node.context.model.reader.array(stored)
    value: Any = helper.get_attribute_value(attribute)
    is_list = type(value) is list
    listed = cast(list[Any], value if is_list else [value])
    items = [text(each) if isinstance(each, bytes) else each for each in listed]
    if kind is object:
        return tuple(items) if is_list else items[0]
    if kind is DType:
        return element_type(_converted(items, int, name))
    if kind is Value:
        return node.constant(_converted(items, float, name), DType.F32)
    return _converted(items, kind, name)


def _converted(items: Sequence[Any], kind: Any, name: str) -> Any:
    if get_origin(kind) is tuple:
        return tuple(_converted([item], get_args(kind)[0], name) for item in items)
    ensure(len(items) == 1, f"'{name}' should be one value, but has {len(items)}")
    (item,) = items
    if (kind is str and isinstance(item, str)) or (kind == Index and isinstance(item, Expr)):
        return item
    if kind is not str and isinstance(item, int | float):
        if kind in (float, bool):
            return kind(item)
        if float(item).is_integer():
            return int(item)
    raise BuildError(f"'{name}' cannot be {str(item)[:80]!r}")
