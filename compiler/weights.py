"""Named arrays, from a safetensors or npz file or from the caller."""

import json
import os
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from safetensors import safe_open

from fusec.dtypes import Array, DType, from_npy
from fusec.errors import FusecError

WeightSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_LFS_POINTER = b"version https://git-lfs"
_SAFETENSORS_TYPES = {dtype.value.upper(): dtype for dtype in DType}


@dataclass(frozen=True)
class Weights:
    description: str
    """For messages."""
    names: Collection[str]
    _read: Callable[[str], Any]

    def load(self, name: str) -> Array:
        try:
            array = from_npy(np.asarray(self._read(name)))
        except Exception as error:  # NumPy passes on whatever its tokenizer or zipfile raises.
            raise FusecError(f"cannot read '{name}' from {self.description}: {error}") from error
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def open_weights(source: WeightSource) -> Weights:
    """Lists the arrays. Each is read only when it is loaded."""
    if isinstance(source, Mapping):
        return Weights("the given weights", [str(name) for name in source], source.__getitem__)
    path = Path(source)
    opener = {".safetensors": _open_safetensors, ".npz": _open_npz}.get(path.suffix.lower())
    if opener is None:
        raise FusecError(f"the weights file {path} is neither .safetensors nor .npz")
    try:
        with path.open("rb") as file:  # The system's words for a missing file are the clearest.
            refuse_lfs_pointer(file.read(len(_LFS_POINTER)), path)
        return opener(path)
    except FusecError:
        raise
    except Exception as error:
        reason = (
            getattr(error, "strerror", None) or f"it is not a whole {path.suffix} file ({error})"
        )
        raise FusecError(f"cannot read the weights file {path}: {reason}") from error


def refuse_lfs_pointer(start: bytes | memoryview, path: Path) -> None:
    if start[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise FusecError(
            f"{path} is a Git LFS pointer, and not the data; fetch that with `git lfs pull`"
        )


def _open_npz(path: Path) -> Weights:
    with zipfile.ZipFile(path) as archive:
        names = dict.fromkeys(name.removesuffix(".npy") for name in archive.namelist())

    def read(name: str) -> Array:
        with np.load(path) as archive:
            return archive[name]

    return Weights(str(path), names, read)


def _open_safetensors(path: Path) -> Weights:
    # The library validates the file, but copies what it reads. Its header says where to map.
    with safe_open(path, "numpy"):
        file = np.asarray(np.memmap(path, np.uint8, "r"))
    data_start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    header: dict[str, Any] = json.loads(file[8:data_start].tobytes())
    header.pop("__metadata__", None)

    def read(name: str) -> Array:
        entry = header[name]
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise ValueError(f"its type {entry['dtype']} is not supported")
        start, stop = entry["data_offsets"]
        data = file[data_start + start : data_start + stop]
        return data.view(_SAFETENSORS_TYPES[entry["dtype"]].numpy).reshape(entry["shape"])

    return Weights(str(path), header, read)
