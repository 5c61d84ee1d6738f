"""A whole program to a model: its weights, its graph and the outputs."""

from collections.abc import Mapping
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp

from fusec.compiler.builder import elementwise
from fusec.compiler.builder.core import Builder, Value
from fusec.compiler.builder.elementwise import Operand
from fusec.compiler.fg import natives, syntax
from fusec.compiler.fg.diagnostics import SourceError
from fusec.compiler.fg.interpreter import Interpreter, Returned
from fusec.compiler.fg.linking import file_scope
from fusec.compiler.fg.objects import Object
from fusec.compiler.fg.signature import declare_inputs
from fusec.compiler.fg.syntax import Source
from fusec.compiler.weights import Weights, WeightSource, open_weights
from fusec.dialects.locations import Origin
from fusec.dtypes import Array
from fusec.errors import FusecError

N = TypeVar("N", bound=syntax.Node)


def build(
    source: Source, dims: Mapping[str, int] | None = None, weights: WeightSource | None = None
) -> tuple[ModuleOp, dict[str, Array]]:
    """The model, and the data of each `graph.weight` in it.

    `dims` fixes named dimensions, and `weights` replaces the file that the source names.
    """
    graph = _only(source, syntax.Graph, "graph")
    if graph is None:
        raise SourceError(source.place, "the file has no graph; write graph NAME(INPUTS) { ... }")
    interpreter = Interpreter(Builder(Origin(graph.name, "", 0, 0)))
    file = file_scope(interpreter, source, _open_weights(source, weights))
    body = declare_inputs(interpreter, graph, file, dims or {})
    returned = interpreter.run(graph.body, body)
    if returned is None:
        raise SourceError(graph.place, f"the graph '{graph.name}' ends without a return")
    outputs = _outputs(interpreter, returned)
    return interpreter.builder.finish(graph.name, outputs), interpreter.builder.weights


def _only(source: Source, kind: type[N], keyword: str) -> N | None:
    found = [each for each in source.declarations if isinstance(each, kind)]
    if len(found) > 1:
        message = f"a file has one '{keyword}' declaration at most"
        raise SourceError(found[1].place, message, [(found[0].place, "the first is here")])
    return found[0] if found else None


def _open_weights(source: Source, override: WeightSource | None) -> Weights | None:
    declared = _only(source, syntax.WeightsFile, "weights")
    if override is not None:
        return open_weights(override)
    if declared is None:
        return None
    try:
        return open_weights(declared.path)
    except FusecError as error:
        raise SourceError(declared.place, str(error)) from error


def _outputs(interpreter: Interpreter, returned: Returned) -> list[tuple[str, Value]]:
    """Lists are flattened. A variable that is returned names its output."""
    statement, builder = returned.statement, interpreter.builder
    results: list[tuple[syntax.Expression, Object]] = []
    pending = [(statement.value, returned.value)]
    while pending:
        node, value = pending.pop()
        if isinstance(value, tuple):
            unnamed = [syntax.Literal(node.place, None)] * len(value)
            items = node.items if isinstance(node, syntax.List) else unnamed
            pending += reversed(list(zip(items, value, strict=True)))
        else:
            results.append((node, value))
    if not results:
        raise SourceError(statement.place, "the graph returns nothing")

    def as_output(value: Object) -> Value:
        return elementwise.literal(builder, natives.convert(builder, value, Operand, "an output"))

    variables = {node.name for node, _ in results if isinstance(node, syntax.Name)}
    outputs: dict[str, Value] = {}
    for position, (node, value) in enumerate(results):
        if isinstance(node, syntax.Name) and node.name not in outputs:
            name = node.name
        else:
            name = f"output{position}"
            while name in variables:
                name += "_"
        outputs[name] = interpreter.perform(node.place, "return", as_output, value)
    return list(outputs.items())
