"""Parses a model, and copies its large initializers straight from the file.

Through protobuf each would be copied three times. Only the framing of its wire format is read here:
a message is a row of fields, and to parse it in pieces and merge those gives the same message.
"""

from contextlib import suppress
from math import prod

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from fusec.dtypes import Array, DType
from fusec.parallel import mapped

LARGE_BYTES = 4096

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
"""By wire type."""


def parse(file: memoryview) -> tuple[ModelProto, dict[int, Array]]:
    """The model, and by position the data that its initializers lack. May raise `DecodeError`."""
    rest, graphs = _split(file, ModelProto.GRAPH_FIELD_NUMBER)
    model, views = ModelProto.FromString(rest), dict[int, Array]()
    for graph in graphs:
        rest, tensors = _split(graph, GraphProto.INITIALIZER_FIELD_NUMBER)
        model.graph.MergeFromString(rest)
        for whole in tensors:
            if len(whole) >= LARGE_BYTES:
                rest, raw = _split(whole, TensorProto.RAW_DATA_FIELD_NUMBER)
                tensor = TensorProto.FromString(rest)
                if raw and (view := _view(tensor, raw[-1])) is not None:
                    views[len(model.graph.initializer)] = view
                    model.graph.initializer.append(tensor)
                    continue
            model.graph.initializer.add().MergeFromString(bytes(whole))
    return model, dict(zip(views, mapped(np.copy, views.values()), strict=True))


def _view(tensor: TensorProto, raw: memoryview) -> Array | None:
    """None for whatever is unusual or wrong, which is left to `TensorReader`."""
    is_plain = tensor.data_location == TensorProto.DEFAULT and not tensor.HasField("segment")
    if is_plain and tensor.data_type in helper.get_all_tensor_dtypes():
        dtype, shape = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
        if DType.of(dtype) and prod(shape) * dtype.itemsize == len(raw):
            with suppress(ValueError):  # negative extents, or too many
                return np.ndarray(shape, dtype, raw)
    return None


def _split(message: memoryview, number: int) -> tuple[bytes, list[memoryview]]:
    """The other fields, and the contents of each field that has this number.

    A message that cannot be followed to its end stays whole, for protobuf to judge.
    """
    others: list[memoryview] = []
    found: list[memoryview] = []
    end = 0
    with suppress(LookupError):
        while (start := end) < len(message):
            tag, contents = _varint(message, start)
            if tag & 7 == _DELIMITED:
                length, contents = _varint(message, contents)
                end = contents + length
            elif tag & 7 == _VARINT:
                _, end = _varint(message, contents)
            else:
                end = contents + _FIXED_BYTES[tag & 7]
            if tag == number << 3 | _DELIMITED:
                found.append(message[contents:end])
            else:
                others.append(message[start:end])
        if end == len(message):
            return b"".join(others), found
    return bytes(message), []


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """Its value and its end."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise IndexError("the number does not end")
