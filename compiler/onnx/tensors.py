"""ONNX's element types and stored tensors."""

import math
import os
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from fusec.compiler.builder.core import MAX_TENSOR_BYTES
from fusec.compiler.onnx.errors import Unsupported
from fusec.compiler.snapshot import Snapshot
from fusec.compiler.weights import refuse_lfs_pointer
from fusec.dtypes import Array, DType
from fusec.errors import FusecError


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for attributes, and for a name that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def element_type(code: int) -> DType:
    if code not in helper.get_all_tensor_dtypes():
        raise Unsupported(f"its element type, number {code}, is unknown")
    return checked_type(helper.tensor_dtype_to_np_dtype(code))


def checked_type(numpy: np.dtype[np.generic]) -> DType:
    if (dtype := DType.of(numpy)) is None:
        kind = "strings" if numpy.kind == "O" else f"tensors of type {numpy}"
        raise Unsupported(f"{kind} are not supported")
    return dtype


class TensorReader:
    """Gives the data of a model's tensors. External data is mapped, and not read."""

    def __init__(self, model_path: Path | None, files: Snapshot) -> None:
        self.model_path, self.files = model_path, files

    def array(self, tensor: TensorProto | SparseTensorProto) -> Array:
        name = text(tensor.name if isinstance(tensor, TensorProto) else tensor.values.name)
        try:
            if min(tensor.dims, default=0) < 0 or math.prod(tensor.dims) > MAX_TENSOR_BYTES:
                raise ValueError(f"its shape is {list(tensor.dims)}")
            if isinstance(tensor, SparseTensorProto):
                return self._dense(tensor)
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._external(tensor, name)
            return numpy_helper.to_array(tensor)
        except (LookupError, MemoryError, TypeError, ValueError) as error:
            raise FusecError(f"the tensor '{name}' is damaged: {error}") from error

    def _dense(self, tensor: SparseTensorProto) -> Array:
        values, positions = self.array(tensor.values), self.array(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        if positions.ndim == 2:
            dense[tuple(positions.T)] = values
        else:
            dense.flat[positions] = values
        return dense

    def _external(self, tensor: TensorProto, name: str) -> Array:
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        path = self._confined(entries.get("location", ""), name)
        dtype, shape = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
        if DType.of(dtype) is None:  # Its bits may be packed, and whatever reads it is refused.
            return np.broadcast_to(np.zeros((), dtype), shape)
        start, size = int(entries.get("offset") or 0), math.prod(shape) * dtype.itemsize
        if start < 0 or int(entries.get("length") or size) not in (0, size):
            raise ValueError(f"its offset and length do not fit its shape {list(shape)}")
        if not self.files.holds(path) and not path.is_file():
            raise FusecError(f"the external data of '{name}' is missing: there is no file {path}")
        file = self.files.map(path)
        refuse_lfs_pointer(file.data, path)
        data = file[start : start + size]
        if len(data) < size:
            raise FusecError(f"{path} is truncated: it ends before the data of '{name}' does")
        return data.view(dtype).reshape(shape)

    def _confined(self, location: str, name: str) -> Path:
        if self.model_path is None:
            raise FusecError(
                f"the data of '{name}' is in the external file '{location}', which is not loaded; "
                "give fusec the model's path"
            )
        folder = self.model_path.parent
        if self.files.holds(folder / location):
            return folder / location
        path = Path(os.path.realpath(folder / location))
        # A download cache links both files into another folder, which is then the model's own.
        homes = Path(os.path.realpath(folder)), Path(os.path.realpath(self.model_path)).parent
        inside = Path(os.path.abspath(folder / location)).is_relative_to(os.path.abspath(folder))
        if os.path.isabs(location) or not inside or not any(map(path.is_relative_to, homes)):
            raise FusecError(
                f"the external data of '{name}' is refused: '{location}' leaves the model's folder"
            )
        return folder / location
