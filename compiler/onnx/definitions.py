"""How each operator is defined: by a function of ours, by a body of other nodes, or not at all."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper

from fusec.compiler.builder.core import BuildError, Value
from fusec.compiler.onnx.errors import Unsupported
from fusec.compiler.onnx.operators import OPERATORS

Schema: TypeAlias = Any
"""An `onnx.defs.OpSchema`. Its type stub lacks the members that give bodies."""

OLDEST_OPSET, NEWEST_OPSET = 7, 29
"""Our functions follow the definitions in these opsets. Any other definition could differ."""

DEPENDS_ON_DATA = "the shape of its result depends on data"
SELECTORS = {"Compress": 1, "NonZero": 0}
"""These have a shape only where the input at this position is a constant."""

_REASONS = {
    "loops are not supported": "LinearAttention LogCumSumExp Loop Scan",
    "sequences are not supported": "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty "
    "SequenceErase SequenceInsert SequenceLength SequenceMap SplitToSequence",
    "optional values are not supported": "Optional",
    "strings are not supported": "RegexFullMatch StringConcat StringNormalizer StringSplit "
    "TfIdfVectorizer",
    DEPENDS_ON_DATA: "ImageDecoder NonMaxSuppression Unique",
    "random numbers are not supported": "Bernoulli Multinomial RandomNormal RandomNormalLike "
    "RandomUniform RandomUniformLike",
}
REFUSALS = {name: reason for reason, names in _REASONS.items() for name in names.split()}


@cache
def definition(domain: str, op_type: str, version: int | None) -> Schema | None:
    """The schema that holds an operator's body, or None if we define it."""
    if version is None:
        raise Unsupported(f"the model imports no opset for its domain '{domain}'")
    if not domain and op_type in REFUSALS:
        raise Unsupported(REFUSALS[op_type])
    if not defs.has(op_type, version, domain):
        where = f"the domain '{domain}'" if domain else f"opset {version}"
        if domain == "com.microsoft":
            where += "; use the model from before ONNX Runtime optimised it, or its QDQ form"
        raise Unsupported(f"it is not an operator that fusec knows in {where}")
    schema: Schema = defs.get_schema(op_type, version, domain)
    if (
        not domain
        and schema.since_version
        != defs.get_schema(op_type, max(version, OLDEST_OPSET)).since_version
    ):
        raise Unsupported(
            f"its definition in opset {version} is older than opset {OLDEST_OPSET}; "
            "convert the model with onnx.version_converter"
        )
    ours = not domain and (op_type in OPERATORS or op_type == "If")
    if ours and schema.since_version <= NEWEST_OPSET:
        return None
    if not (schema.has_function or schema.has_context_dependent_function):
        newer = f" as opset {schema.since_version} defines it" if ours else ""
        raise Unsupported(f"it is not implemented{newer}")
    return schema


def defaults_of(schema: Schema) -> dict[str, AttributeProto]:
    attributes = schema.attributes.items()
    return {name: each.default_value for name, each in attributes if each.default_value.type}


def body_of(
    schema: Schema,
    version: int,
    node: NodeProto,
    attributes: Mapping[str, AttributeProto],
    inputs: Sequence[Value | None],
) -> FunctionProto:
    """Some bodies are made for the node's attributes and for the types of its inputs."""
    made_to_fit = schema.has_context_dependent_function
    versions: list[int] = (
        schema.context_dependent_function_opset_versions
        if made_to_fit
        else schema.function_opset_versions
    )
    chosen = max((each for each in versions if each <= version), default=min(versions))
    if not made_to_fit:
        return FunctionProto.FromString(schema.get_function_with_opset_version(chosen))
    resolved = NodeProto(op_type=node.op_type, domain=schema.domain)
    resolved.input.extend("" if x is None else f"input{n}" for n, x in enumerate(inputs))
    resolved.output.extend(f"output{n}" if name else "" for n, name in enumerate(node.output))
    for name, attribute in attributes.items():
        resolved.attribute.append(attribute)
        resolved.attribute[-1].name = name
    types = [_type_of(each).SerializeToString() for each in inputs]
    try:
        body = FunctionProto.FromString(
            schema.get_context_dependent_function_with_opset_version(
                chosen, resolved.SerializeToString(), types
            )
        )
    except Exception as error:  # Whatever ONNX's C++ throws, for a node that it finds invalid.
        raise BuildError(f"ONNX does not define it for these inputs: {error}") from error
    if not body.node:
        raise BuildError("ONNX has no definition for these inputs and attributes")
    return body


def _type_of(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    shape = [extent if isinstance(extent, int) else str(extent) for extent in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype.numpy), shape)
