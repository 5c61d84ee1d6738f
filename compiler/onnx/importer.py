"""Builds a graph's nodes one by one, and goes on past those that fail, so as to report them all."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from fusec.compiler.builder.core import BuildError, ensure
from fusec.compiler.onnx import definitions
from fusec.compiler.onnx.context import Context, Known
from fusec.compiler.onnx.errors import Undecided, Unsupported
from fusec.compiler.onnx.halves import Halves, read_once
from fusec.compiler.onnx.model import Opsets, domain_of, initializers_of, opsets_of
from fusec.compiler.onnx.node import Item, Node, invoke
from fusec.compiler.onnx.ordering import needed_in_order, subgraphs
from fusec.compiler.onnx.tensors import text
from fusec.dialects.base import Origin
from fusec.errors import FusecError

MAX_NESTING = 32
"""Of functions and branches."""
MAX_NODES = 1_000_000
"""With every function expanded."""


class Missing:
    """Stands for the result of a node that could not be built."""


MISSING = Missing()
Entry: TypeAlias = Item | Missing | None
"""None is an optional input that is left out."""
Problem: TypeAlias = tuple[Origin, FusecError]

_MALFORMED = ArithmeticError, LookupError, TypeError, ValueError
"""What an operator's function raises for a list or a rank that its schema rules out."""


@dataclass(frozen=True)
class Scope:
    names: ChainMap[str, Entry]
    opsets: Opsets
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict[str, AttributeProto])
    """Of the node whose function this is."""
    path: str = ""
    """Before the names of the nodes of a model's own function."""
    origin: Origin | None = None
    """Of every node, in a body that ONNX gives for one of its operators."""
    depth: int = 0


class Importer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._halves = Halves(context)
        self._count = 0
        self.problems: list[Problem] = []

    def run(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Entry]:
        ensure(scope.depth <= MAX_NESTING, f"functions nest deeper than the limit of {MAX_NESTING}")
        nodes = needed_in_order(nodes, outputs)
        single = read_once(nodes, outputs)
        for node in nodes:
            self._count += 1
            if self._count > MAX_NODES:
                raise FusecError(f"the graph is past the limit of {MAX_NODES} nodes")
            name = text(node.name or next(filter(None, node.output)))
            origin = scope.origin or Origin.of_node(text(node.op_type), scope.path + name)
            try:
                results = self._results(node, scope, origin, node.output[0] in single)
            except (BuildError, Undecided) as error:
                self.problems.append((origin, error))
                results = [MISSING] * len(node.output)
            for output, result in zip(node.output, results, strict=False):
                scope.names[text(output)] = result
        return [_look_up(scope, name) for name in outputs]

    def _results(
        self, node: NodeProto, scope: Scope, origin: Origin, is_read_once: bool
    ) -> Sequence[Entry]:
        inputs = [_look_up(scope, name) for name in node.input]
        attributes = _resolved(node.attribute, scope)
        domain, op_type = domain_of(node.domain), text(node.op_type)
        self._context.builder.origin = origin
        if function := self._context.model.functions.get((domain, op_type, text(node.overload))):
            defaults = {text(each.name): each for each in function.attribute_proto}
            inner = replace(scope, attributes=defaults | attributes, path=f"{origin.file}/")
            return self._expand(function, node, inputs, inner)
        version = scope.opsets.get(domain)
        schema = definitions.definition(domain, op_type, version)
        assert version is not None
        items = [each for each in inputs if not isinstance(each, Missing)]
        if len(items) < len(inputs):
            self._survey(subgraphs(node), scope)
            return [MISSING] * len(node.output)
        if schema:
            tensors = [each and self._context.tensor(each) for each in items]
            body = definitions.body_of(schema, version, node, attributes, tensors)
            attributes = definitions.defaults_of(schema) | attributes
            return self._expand(
                body, node, items, replace(scope, attributes=attributes, origin=origin)
            )
        if op_type == "If":
            return self._branch(node, items, attributes, scope)
        used = max(position for position, name in enumerate(node.output, 1) if name)
        call = Node(self._context, op_type, version, used, len(node.output))
        try:
            apply = partial(invoke, call, attributes=attributes)
            result = self._halves.compute(op_type, items, apply, is_read_once=is_read_once)
        except _MALFORMED as error:
            raise BuildError(f"its inputs and attributes do not fit together ({error})") from error
        results = [result] if isinstance(result, Item) else result
        ensure(used <= len(results), f"it has {len(results)} outputs, not {used}")
        pairs = zip(results, node.output, strict=False)
        return [self._settled(each, text(name), scope) for each, name in pairs]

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
        inner = replace(scope, names=ChainMap(names), opsets=opsets, depth=scope.depth + 1)
        return self.run(body.node, wanted, inner)

    def _branch(
        self,
        node: NodeProto,
        inputs: Sequence[Item | None],
        attributes: Mapping[str, AttributeProto],
        scope: Scope,
    ) -> Sequence[Entry]:
        if len(inputs) != 1 or inputs[0] is None:
            raise BuildError("it takes one condition")
        try:
            condition = self._context.demand(inputs[0], "condition", numbers=True)
        except (Unsupported, Undecided):
            self._survey(subgraphs(node), scope)
            raise
        ensure(condition.size == 1, f"its condition has {condition.size} elements")
        chosen = "then_branch" if np.all(condition) else "else_branch"
        ensure(chosen in attributes, f"'{chosen}' is missing")
        graph = attributes[chosen].g
        ensure(len(graph.output) == len(node.output), f"'{chosen}' has other outputs")
        constants = initializers_of(graph, self._context.model.reader)
        names = scope.names.new_child({name: Known(x, name) for name, x in constants.items()})
        inner = replace(scope, names=names, depth=scope.depth + 1)
        return self.run(graph.node, [each.name for each in graph.output], inner)

    def _survey(self, graphs: Iterable[GraphProto], scope: Scope) -> None:
        """Notes the operators that are refused in branches that cannot be built yet."""
        for graph in graphs:
            for node in graph.node:
                domain, op_type = domain_of(node.domain), text(node.op_type)
                try:
                    if (domain, op_type, text(node.overload)) not in self._context.model.functions:
                        definitions.definition(domain, op_type, scope.opsets.get(domain))
                except Unsupported as error:
                    name = scope.path + text(node.name or next(iter(node.output), ""))
                    self.problems.append((scope.origin or Origin.of_node(op_type, name), error))
                self._survey(subgraphs(node), scope)


def _look_up(scope: Scope, name: str) -> Entry:
    if not name:
        return None
    ensure(text(name) in scope.names, f"nothing makes the value '{text(name)}'")
    return scope.names[text(name)]


def _resolved(attributes: Iterable[AttributeProto], scope: Scope) -> dict[str, AttributeProto]:
    """Inside a function, an attribute may stand for one of the caller's."""
    found = (
        (text(each.name), scope.attributes.get(each.ref_attr_name) if each.ref_attr_name else each)
        for each in attributes
    )
    return {name: attribute for name, attribute in found if attribute is not None}
