"""What a model declares of its inputs and outputs."""

from collections.abc import Iterable
from dataclasses import dataclass

from onnx import TypeProto, ValueInfoProto

from fusec.compiler.onnx.errors import Unsupported
from fusec.compiler.onnx.tensors import element_type, text
from fusec.dtypes import DType

_PLACEHOLDERS = ("", "?", "-1", "None", "none", "unk")
"""Converters write these for any size, so two of them need not be equal."""
_KINDS = {
    "sequence_type": "sequences",
    "map_type": "maps",
    "optional_type": "optional values",
    "sparse_tensor_type": "sparse tensors",
}


@dataclass(frozen=True)
class Declared:
    name: str
    type: TypeProto
    shape: tuple[int | str, ...] | None
    """None where even the rank is open."""

    @property
    def dtype(self) -> DType:
        if (kind := self.type.WhichOneof("value")) != "tensor_type":
            raise Unsupported(f"{_KINDS.get(kind or '', 'values of no type')} are not supported")
        return element_type(self.type.tensor_type.elem_type)

    @property
    def dims(self) -> list[str]:
        return [extent for extent in self.shape or () if isinstance(extent, str)]


def declarations(infos: Iterable[ValueInfoProto]) -> dict[str, Declared]:
    """A dimension without a name is called after its tensor and axis, as `x_0`."""
    types = {text(info.name): info.type for info in infos}
    taken = {text(dim.dim_param) for type in types.values() for dim in type.tensor_type.shape.dim}

    def extents(name: str, type: TypeProto) -> Iterable[int | str]:
        for axis, dim in enumerate(type.tensor_type.shape.dim):
            if dim.HasField("dim_value") and dim.dim_value >= 0:
                yield dim.dim_value
            elif dim.dim_param not in _PLACEHOLDERS:
                yield text(dim.dim_param)
            else:
                invented = f"{name}_{axis}"
                while invented in taken:
                    invented += "_"
                taken.add(invented)
                yield invented

    return {
        name: Declared(
            name, type, tuple(extents(name, type)) if type.tensor_type.HasField("shape") else None
        )
        for name, type in types.items()
    }
