"""A model as it is read: its nodes, its tensors as arrays, and its declared inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import onnx
from google.protobuf.message import DecodeError
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto

from fusec.compiler.onnx import wire
from fusec.compiler.onnx.ordering import subgraphs
from fusec.compiler.onnx.signature import Declared, declarations
from fusec.compiler.onnx.tensors import TensorReader, text
from fusec.compiler.snapshot import Snapshot
from fusec.compiler.weights import refuse_lfs_pointer
from fusec.dialects.memo import cached_property
from fusec.dtypes import Array
from fusec.errors import FusecError

MAX_NESTING = 32
MAX_NODES = 1_000_000
"""With every function expanded."""
MAX_FILE_BYTES = 2**31 - 1
"""Protobuf's limit. A larger model keeps its weights in external data."""

Opsets: TypeAlias = Mapping[str, int]
FunctionKey: TypeAlias = tuple[str, str, str]
"""A domain, a name and an overload."""


@dataclass(frozen=True, eq=False)
class Model:
    label: str
    """For messages."""
    graph: GraphProto
    """Without its initializers."""
    inputs: Mapping[str, Declared]
    """One that has an initializer is a weight, and not among these."""
    initializers: Mapping[str, Array] | None
    """None once they are released."""
    opsets: Opsets
    functions: Mapping[FunctionKey, FunctionProto]
    reader: TensorReader = field(compare=False)
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict[str, Any])
    """Extents of inputs that a call has fixed."""
    values: Mapping[str, Array] = field(default_factory=dict[str, Any])
    """Inputs that a call has fixed. They stay in the signature."""

    @property
    def name(self) -> str:
        return text(self.graph.name) or "model"

    @cached_property
    def outputs(self) -> dict[str, Declared]:
        return declarations(self.graph.output)

    def released(self) -> "Model":
        """Without the weights that its file holds, for a model that may never be built again."""
        return replace(self, initializers=None) if self.reader.model_path else self

    def constants(self) -> Mapping[str, Array]:
        self.reader.files.check_unchanged()
        if self.initializers is not None:
            return self.initializers
        assert self.reader.model_path
        with self.reader.files.reading(self.reader.model_path) as data:
            proto, large = wire.parse(data)
        return initializers_of(proto.graph, self.reader, large)


def read(path: Path, files: Snapshot | None = None) -> Model:
    """From `files`, which maps those that it does not hold yet."""
    files = files or Snapshot()
    files.check_unchanged()
    if len(file := files.map(path)) > MAX_FILE_BYTES:
        raise FusecError(f"{path} is not an ONNX model: it is past protobuf's limit of 2 GiB")
    refuse_lfs_pointer(file.data, path)
    with suppress(DecodeError), files.reading(path) as data:
        proto, large = wire.parse(data)
        if proto.HasField("graph") and proto.opset_import:
            return _model_of(proto, TensorReader(path, files), large)
    # Every writer starts with the first field, which is the small version number of the format.
    starts_well = file[:1].tobytes() == b"\x08" and file[1:2].tobytes() < b"\x40"
    empty = ": it is empty" * (not len(file))
    cause = "is truncated or damaged" if starts_well else f"is not an ONNX model{empty}"
    raise FusecError(f"{path} {cause}")


def from_proto(proto: ModelProto) -> Model:
    """It shares nothing with `proto`, which may be changed or freed."""
    return _model_of(proto, TensorReader(None, Snapshot()), {})


def _model_of(proto: ModelProto, reader: TensorReader, large: Mapping[int, Array]) -> Model:
    label, graph = str(reader.model_path or "the model"), proto.graph
    if not graph.output:
        raise FusecError(f"{label} has no outputs")
    opsets = opsets_of(proto.opset_import)
    newest = onnx.defs.onnx_opset_version()
    if opsets.get("", newest) > newest:
        raise FusecError(
            f"{label} uses opset {opsets['']}, but onnx {onnx.__version__} knows only those up "
            f"to {newest}; upgrade it"
        )
    try:
        initializers = initializers_of(graph, reader, large)
    except FusecError as error:
        raise FusecError(f"{label}: {error}") from error
    light = GraphProto(node=graph.node, input=graph.input, output=graph.output)
    light.name = text(graph.name)
    functions = {
        (domain_of(each.domain), text(each.name), text(each.overload)): each
        for each in ModelProto(functions=proto.functions).functions
    }
    _check_expansion(label, light, functions)
    for body in (light, *functions.values()):
        _map_external_data(body.node, reader)
    inputs = {name: x for name, x in declarations(light.input).items() if name not in initializers}
    return Model(label, light, inputs, initializers, opsets, functions, reader)


def function_key(node: NodeProto) -> FunctionKey:
    return domain_of(node.domain), text(node.op_type), text(node.overload)


def _check_expansion(
    label: str, graph: GraphProto, functions: Mapping[FunctionKey, FunctionProto]
) -> None:
    """A few functions that call one another can stand for any number of nodes."""

    @cache
    def of_function(key: FunctionKey, depth: int) -> int:
        return count(functions[key].node, depth) if key in functions else 1

    def count(nodes: Iterable[NodeProto], depth: int) -> int:
        if depth > MAX_NESTING:
            raise FusecError(
                f"{label}: branches and functions nest deeper than the limit of {MAX_NESTING}"
            )
        return sum(
            of_function(function_key(node), depth + 1)
            + sum(count(inner.node, depth + 1) for inner in subgraphs(node))
            for node in nodes
        )

    if count(graph.node, 0) > MAX_NODES:
        raise FusecError(f"{label} is past the limit of {MAX_NODES:,} nodes")


def _map_external_data(nodes: Iterable[NodeProto], reader: TensorReader) -> None:
    """Now, though only some variant may read it, when the files are gone or on another machine."""
    for node in nodes:
        tensors = [each.t for each in node.attribute if each.HasField("t")]
        sparse = [each.sparse_tensor for each in node.attribute if each.HasField("sparse_tensor")]
        for inner in subgraphs(node):
            tensors += inner.initializer
            sparse += inner.sparse_initializer
            _map_external_data(inner.node, reader)
        for tensor in (*tensors, *(x.values for x in sparse), *(x.indices for x in sparse)):
            if tensor.external_data:
                with suppress(FusecError):  # It is reported if it is needed.
                    reader.array(tensor)


def initializers_of(
    graph: GraphProto, reader: TensorReader, large: Mapping[int, Array] = {}
) -> dict[str, Array]:
    """`large` has, by position, those that are read already."""
    arrays = {
        text(each.name): large[position] if position in large else reader.array(each)
        for position, each in enumerate(graph.initializer)
    }
    return arrays | {
        text(each.values.name): reader.array(each) for each in graph.sparse_initializer
    }


def domain_of(domain: str) -> str:
    return "" if domain == "ai.onnx" else text(domain)


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> Opsets:
    return {domain_of(each.domain): each.version for each in imports}
