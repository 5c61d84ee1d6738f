"""Which nodes of a graph matter, and an order to build them in."""

from collections.abc import Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from fusec.compiler.builder.core import BuildError


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.type == attribute.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def reads(node: NodeProto) -> list[str]:
    """Its inputs, and the values from outside that its subgraphs read."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {name for inner in graph.node for name in inner.output}
        own |= {each.name for each in (*graph.input, *graph.initializer)}
        read = (name for inner in graph.node for name in reads(inner))
        names += [name for name in (*read, *(x.name for x in graph.output)) if name not in own]
    return names


def needed_in_order(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """The nodes that the outputs depend on: in the file's order, where that is a valid one."""
    nodes = list(nodes)
    makers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if makers.setdefault(name, position) != position:
                raise BuildError(f"two nodes make the value '{name}'")
    sources: dict[int, list[int]] = {}
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        if (position := pending.pop()) not in sources:
            sources[position] = [makers[x] for x in reads(nodes[position]) if x in makers]
            pending += sources[position]

    done: dict[int, None] = {}
    entered: set[int] = set()
    pending = sorted(sources, reverse=True)
    while pending:
        position = pending[-1]
        waiting = [source for source in sources[position] if source not in done]
        if not waiting:
            done[pending.pop()] = None
        elif position in entered:
            raise BuildError(f"the value '{nodes[position].output[0]}' depends on itself")
        else:
            entered.add(position)
            pending += waiting
    return [nodes[position] for position in done]
