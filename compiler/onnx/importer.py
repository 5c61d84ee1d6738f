"""Builds a graph's nodes one by one, and goes on past those that fail, so as to report them all."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from fusec.compiler.builder.core import BuildError, ensure
from fusec.compiler.onnx import definitions
from fusec.compiler.onnx.context import Context, Known
from fusec.compiler.onnx.errors import Undecided, Unsupported, supported
from fusec.compiler.onnx.halves import Halves, read_once
from fusec.compiler.onnx.model import Opsets, domain_of, function_key, initializers_of, opsets_of
from fusec.compiler.onnx.node import Item, Node, invoke
from fusec.compiler.onnx.ordering import needed_in_order, subgraphs
from fusec.compiler.onnx.tensors import text
from fusec.dialects.locations import Origin
from fusec.errors import FusecError


@dataclass(frozen=True)
class Missing:
    """Stands for the result of a node that could not be built."""

    varies: bool = True
    """Whether it depends on the value of an input."""


Entry: TypeAlias = Item | Missing | None
"""None is an optional input that is left out."""
Problem: TypeAlias = tuple[Origin, FusecError]
Attributes: TypeAlias = Mapping[str, AttributeProto]

_MALFORMED = ArithmeticError, LookupError, MemoryError, TypeError, ValueError
"""What an operator's function raises for a list or a rank that its schema rules out."""


@dataclass(frozen=True)
class Scope:
    names: ChainMap[str, Entry]
    opsets: Opsets
    attributes: Attributes = field(default_factory=dict[str, AttributeProto])
    """Of the node whose function this is."""
    path: str = ""
    """Before the names of the nodes of a model's own function."""
    origin: Origin | None = None
    """Of every node, in a body that ONNX gives for one of its operators."""

    def look_up(self, name: str) -> Entry:
        if not name:
            return None
        ensure(text(name) in self.names, f"nothing makes the value '{text(name)}'")
        return self.names[text(name)]

    def resolve(self, attributes: Iterable[AttributeProto]) -> dict[str, AttributeProto]:
        """Inside a function, an attribute may stand for one of the caller's."""
        found = {
            text(x.name): self.attributes.get(x.ref_attr_name) if x.ref_attr_name else x
            for x in attributes
        }
        return {name: attribute for name, attribute in found.items() if attribute is not None}


class Importer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._halves = Halves(context)
        self.problems: list[Problem] = []

    def run(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Entry]:
        nodes = needed_in_order(nodes, outputs)
        single = read_once(nodes, outputs)
        for node in nodes:
            name = text(node.name or next(filter(None, node.output)))
            origin = scope.origin or Origin.of_node(text(node.op_type), scope.path + name)
            self._context.builder.origin = origin
            results = None
            try:
                results = self._build(node, scope, is_read_once=node.output[0] in single)
            except (BuildError, Undecided) as error:
                self.problems.append((origin, error))
            if results is None:
                self._survey(node, scope)
                inputs = (scope.names.get(text(each)) for each in node.input)
                varies = node.op_type not in ("Shape", "Size") and any(map(self._varies, inputs))
                results = [Missing(varies)] * len(node.output)
            scope.names.update(zip(map(text, node.output), results, strict=False))
        return [scope.look_up(name) for name in outputs]

    def _build(self, node: NodeProto, scope: Scope, is_read_once: bool) -> Sequence[Entry] | None:
        """None if an input is missing."""
        inputs = [scope.look_up(name) for name in node.input]
        attributes, origin = scope.resolve(node.attribute), self._context.builder.origin
        if function := self._context.model.functions.get(function_key(node)):
            defaults = {text(each.name): each for each in function.attribute_proto}
            inner = replace(scope, attributes=defaults | attributes, path=f"{origin.file}/")
            return self._expand(function, node, inputs, inner)

        domain, op_type = domain_of(node.domain), text(node.op_type)
        schema = definitions.definition(domain, op_type, scope.opsets.get(domain))
        if op_type in definitions.SELECTORS:
            selector = inputs[definitions.SELECTORS[op_type] :][:1]
            supported(not any(map(self._varies, selector)), definitions.DEPENDS_ON_DATA)
        items = [each for each in inputs if not isinstance(each, Missing)]
        if len(items) < len(inputs):
            return None
        if schema:
            tensors = [each and self._context.tensor(each) for each in items]
            body = definitions.body_of(schema, scope.opsets[domain], node, attributes, tensors)
            attributes = definitions.defaults_of(schema) | attributes
            inner = replace(scope, attributes=attributes, origin=origin)
            return self._expand(body, node, items, inner)
        if op_type == "If":
            return self._branch(node, items, attributes, scope)

        used = max(position for position, name in enumerate(node.output, 1) if name)
        call = Node(self._context, op_type, scope.opsets[domain], used, len(node.output))
        try:
            apply = partial(invoke, call, attributes=attributes)
            result = self._halves.compute(op_type, items, apply, is_read_once=is_read_once)
        except _MALFORMED as error:
            raise BuildError("its inputs and attributes do not fit together") from error
        results = [result] if isinstance(result, Item) else result
        ensure(used <= len(results), f"it has {len(results)} outputs, not {used}")
        pairs = zip(results, node.output, strict=False)
        return [self._settled(each, text(name), scope) for each, name in pairs]

    def _varies(self, entry: Entry) -> bool:
        return entry.varies if isinstance(entry, Missing) else self._context.varies(entry)

    def _settled(self, item: Item, name: str, scope: Scope) -> Item:
        """Shape arithmetic leaves only its result."""
        if isinstance(item, Known):
            return item
        if not item.dtype.is_float and (elements := self._context.peek(item)) is not None:
            return Known(elements, integers=item.dtype)
        if not scope.origin:
            item.suggest_name(name)
        return item

    def _expand(
        self, body: FunctionProto, node: NodeProto, inputs: Sequence[Entry], scope: Scope
    ) -> Sequence[Entry]:
        ensure(len(inputs) <= len(body.input), f"{len(inputs)} inputs are too many")
        ensure(len(node.output) <= len(body.output), f"{len(node.output)} outputs are too many")
        formals = list(map(text, body.input))
        names: dict[str, Entry] = dict.fromkeys(formals) | dict(zip(formals, inputs, strict=False))
        wanted = [a if b else "" for a, b in zip(body.output, node.output, strict=False)]
        opsets = {**scope.opsets, **opsets_of(body.opset_import)}
        return self.run(body.node, wanted, replace(scope, names=ChainMap(names), opsets=opsets))

    def _branch(
        self, node: NodeProto, inputs: Sequence[Item | None], attributes: Attributes, scope: Scope
    ) -> Sequence[Entry]:
        if len(inputs) != 1 or inputs[0] is None:
            raise BuildError("it takes one condition")
        condition = self._context.demand(inputs[0], "condition", numbers=True)
        ensure(condition.size == 1, f"its condition has {condition.size} elements")
        chosen = "then_branch" if np.all(condition) else "else_branch"
        ensure(chosen in attributes, f"'{chosen}' is missing")
        graph = attributes[chosen].g
        ensure(len(graph.output) == len(node.output), f"'{chosen}' has other outputs")
        ensure(not graph.input, f"'{chosen}' has inputs")
        return self._enter(graph, scope)

    def _enter(self, graph: GraphProto, scope: Scope) -> Sequence[Entry]:
        own: dict[str, Entry] = {text(each.name): Missing() for each in graph.input}
        constants = initializers_of(graph, self._context.model.reader)
        own |= {name: Known(array, name) for name, array in constants.items()}
        inner = replace(scope, names=scope.names.new_child(own))
        return self.run(graph.node, [each.name for each in graph.output], inner)

    def _survey(self, node: NodeProto, scope: Scope) -> None:
        """Notes what is refused inside a node that cannot be built, or not yet."""
        scout = Importer(self._context)
        for graph in subgraphs(node):
            with suppress(BuildError):
                scout._enter(graph, scope)
        self.problems += [each for each in scout.problems if isinstance(each[1], Unsupported)]
