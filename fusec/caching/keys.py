"""Everything that decides a plan, as one digest."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import numpy as np

from fusec import fingerprint
from fusec.dtypes import Array
from fusec.options import Options
from fusec.runtime import registry
from fusec.variants import Fixed

LIBRARIES = (
    "cbor2",
    "lark",
    "llvmlite",
    "ml_dtypes",
    "numpy",
    "onnx",
    "protobuf",
    "safetensors",
    "xdsl",
)
_COPIED_BYTES = 16 << 20
"""At most, of an array that is not contiguous."""


def plan_key(source: object, weights: object, fixed: Fixed | None, options: Options) -> str:
    """`source` and `weights` stand for contents. Whatever else a pass may read belongs here."""
    asked = {field.name: getattr(options, field.name) for field in fields(options)}
    dims = sorted((options.dims or {}).items())
    asked |= {"dims": dims, "weights": weights, "device": _timed_on(options)}
    return digest(
        {
            "toolchain": toolchain(),
            "source": source,
            "fixed": fixed,
            "options": asked,
            "chip": options.capabilities if options.has_devices else options.chip,
            # A plan in which one of these matched is not stored, as it depends on their code too.
            "patterns": [(x.name, x.pattern, x.example) for x in registry.with_patterns()],
        }
    )


def toolchain() -> object:
    return fingerprint.fingerprint(), sys.version, [_version(name) for name in LIBRARIES]


@cache
def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _timed_on(options: Options) -> object:
    """Without tuning, devices of equal limits get equal plans."""
    if options.tune is None:
        return None
    if device := options.on_device().gpu_device:
        return str(device), device.limits

    from fusec.lowering.llvm import find_chip

    return find_chip(None)


def digest(value: object) -> str:
    """Of plain data, arrays, dataclasses and protobuf messages. Any other type is an error."""
    hasher = sha256()
    for piece in _pieces(value):
        hasher.update(piece)
    return hasher.hexdigest()


def _pieces(value: Any) -> Iterator[bytes | memoryview]:
    """Each value gives its kind and its length first, so no two run together."""
    if value is None or isinstance(value, bool | int | float | str | Path):
        yield f"{value!a};".encode()
    elif isinstance(value, bytes):
        yield from (b"bytes %d;" % len(value), value)
    elif isinstance(value, np.ndarray):
        yield from _array_pieces(cast(Array, value))
    elif isinstance(value, Mapping):
        yield b"mapping;"
        yield from _pieces(list(cast(Mapping[object, object], value).items()))
    elif isinstance(value, Sequence):
        items = cast(Sequence[object], value)
        yield b"sequence %d;" % len(items)
        for item in items:
            yield from _pieces(item)
    elif is_dataclass(value):
        yield from _pieces({x.name: getattr(value, x.name) for x in fields(value) if x.compare})
    elif hasattr(value, "SerializeToString"):
        yield from _pieces(value.SerializeToString(deterministic=True))
    else:
        raise TypeError(f"a key cannot hold a {type(value).__name__}")


def _array_pieces(array: Array) -> Iterator[bytes | memoryview]:
    distinct = array[(..., *(slice(None if stride else 1) for stride in array.strides))]
    yield f"array {array.dtype!a} {array.shape} {distinct.shape};".encode()
    if array.dtype.hasobject:  # ONNX's strings
        yield ascii(distinct.tolist()).encode()
    else:
        yield from _row_major_bytes(distinct)


def _row_major_bytes(array: Array) -> Iterator[memoryview]:
    if array.flags.c_contiguous or array.nbytes <= _COPIED_BYTES:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    else:
        for part in np.array_split(array, 2) if len(array) > 1 else array:
            yield from _row_major_bytes(part)
