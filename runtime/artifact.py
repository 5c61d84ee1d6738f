"""The `.fgx` container: a header, a description, data and a checksum. See docs/artifacts.md."""

import os
import zlib
from pathlib import Path
from struct import Struct

import cbor2
import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import description, memory
from fusec.runtime.files import as_path, replacing
from fusec.runtime.plan import Plan

MAGIC = b"\x89FGX\r\n\x1a\n"
VERSION = 1

_HEADER = Struct("<8sQQQQ")
"""Magic, version, length of the description, start of the data, length of the file."""
_CHECKSUM = Struct("<I")
_DATA_ALIGNMENT = 4096


def write(plan: Plan, path: str | os.PathLike[str]) -> None:
    data: list[bytes | memoryview] = []
    data_bytes = 0

    def store(content: bytes | Array) -> description.Extent:
        nonlocal data_bytes
        flat = content if isinstance(content, bytes) else content.reshape(-1).view(np.uint8).data
        start = memory.round_up(data_bytes, memory.ALIGNMENT)
        data.extend((bytes(start - data_bytes), flat))
        data_bytes = start + len(flat)
        return start, len(flat)

    described = cbor2.dumps(description.describe(plan, store))
    data_start = memory.round_up(_HEADER.size + len(described), _DATA_ALIGNMENT)
    length = data_start + data_bytes + _CHECKSUM.size
    header = _HEADER.pack(MAGIC, VERSION, len(described), data_start, length)
    checksum = 0
    with replacing(as_path(path, "the file to save")) as file:
        for part in ((header + described).ljust(data_start, b"\0"), *data):
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(_CHECKSUM.pack(checksum))


def read(path: Path) -> Plan:
    try:
        return _read(path)
    except OSError as error:
        raise FusecError(f"cannot read {path}: {error.strerror}") from None
    except FusecError as error:
        raise FusecError(f"cannot load {path}: {error}") from None


def _read(path: Path) -> Plan:
    with path.open("rb") as file:
        described_bytes, data_start, length = _check_header(
            file.read(_HEADER.size), os.fstat(file.fileno()).st_size
        )
        # A mapping would follow later changes to the file, and would not get huge pages.
        block = memory.Block(length)
        contents = block.array((length,), np.dtype(np.uint8)).data
        file.seek(0)
        file.readinto(contents)
    body, checksum = contents[: -_CHECKSUM.size], contents[-_CHECKSUM.size :]
    if (zlib.crc32(body),) != _CHECKSUM.unpack(checksum):
        raise FusecError("the file is damaged: its checksum does not match")

    def fetch(extent: description.Extent, shape: tuple[int, ...], dtype: description.Type) -> Array:
        start, size = data_start + extent[0], extent[1]
        array = block.array(shape, dtype, start)
        if array.nbytes != size or start % memory.ALIGNMENT or start + size > len(body):
            raise ValueError(f"bad extent {extent}")
        return array

    try:
        return description.restore(cbor2.loads(body[_HEADER.size :][:described_bytes]), fetch)
    except (cbor2.CBORError, LookupError, TypeError, ValueError) as error:
        raise FusecError(f"the file is damaged: its description is invalid ({error})") from None


def _check_header(header: bytes, actual_length: int) -> tuple[int, int, int]:
    if not header or not MAGIC.startswith(header[: len(MAGIC)]):
        raise FusecError("it is not an .fgx file")
    if len(header) < _HEADER.size:
        raise FusecError("the file is truncated")
    _, version, described_bytes, data_start, length = _HEADER.unpack(header)
    if version > VERSION:
        raise FusecError(
            f"it has format version {version}, and this fusec reads up to {VERSION}; "
            "use a newer fusec, or compile the model again"
        )
    if length != actual_length:
        problem = "truncated" if actual_length < length else "damaged"
        raise FusecError(f"the file is {problem}: it has {actual_length} bytes, not {length}")
    return described_bytes, data_start, length
