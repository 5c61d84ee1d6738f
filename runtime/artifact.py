"""The `.fgx` container: a header, a description, data and a checksum. See docs/artifacts.md."""

import os
import zlib
from functools import partial
from operator import call, index
from pathlib import Path
from pickle import PickleBuffer
from struct import Struct
from typing import BinaryIO, SupportsIndex

import cbor2
import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.parallel import mapped
from fusec.runtime import description, memory
from fusec.runtime.checksum import CopyAt, copy_and_sum
from fusec.runtime.files import as_path, replacing
from fusec.runtime.plan import Plan
from fusec.runtime.validation import validate

MAGIC = b"\x89FGX\r\n\x1a\n"
VERSION = 2

_HEADER = Struct("<8sQQQQ")
"""Magic, version, length of the description, start of the data, length of the file."""
_CHECKSUM = Struct("<I")
_DATA_ALIGNMENT = 4096
_MALFORMED = cbor2.CBORError, AttributeError, LookupError, OverflowError, TypeError, ValueError
"""What comes of taking apart values that do not have the description's form."""


def write(plan: Plan, path: str | os.PathLike[str]) -> None:
    with replacing(as_path(path, "the file to save")) as file:
        dump(plan, file)


def dump(plan: Plan, file: BinaryIO) -> None:
    """One thread writes while another sums."""
    parts = _parts(plan)
    jobs = partial(_checksum, parts), partial(file.writelines, parts)
    checksum, _ = mapped(call, jobs)
    assert checksum
    file.write(checksum)


def dumps(plan: Plan) -> bytes:
    """What `write` would put in a file."""
    parts = _parts(plan)
    return b"".join([*parts, _checksum(parts)])


def read(path: Path) -> Plan:
    try:
        with path.open("rb", buffering=0) as file:
            return _restore(os.fstat(file.fileno()).st_size, partial(_read_at, file.fileno()))
    except OSError as error:
        raise FusecError(f"cannot read {path}: {error.strerror}") from None
    except FusecError as error:
        raise FusecError(f"cannot load {path}: {error}") from None


def loads(contents: bytes | bytearray | memoryview) -> Plan:
    """The plan has its own copy of the weights."""
    flat = np.frombuffer(contents, np.uint8)

    def copy_at(start: int, target: Array) -> None:
        target[:] = flat[start : start + len(target)]

    try:
        return _restore(len(flat), copy_at)
    except FusecError as error:
        raise FusecError(f"cannot load the executable's .fgx contents: {error}") from None


class Pickled:
    """Goes into a pickle as a plan's `.fgx` contents, and comes out as the plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        contents = dumps(self._plan)
        # A buffer may travel beside the pickle, as Dask's do, instead of being copied into it.
        return loads, (PickleBuffer(contents) if index(protocol) >= 5 else contents,)


def _parts(plan: Plan) -> list[bytes | memoryview]:
    """The file up to its checksum, in pieces among which the weights are not copies."""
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
    return [(header + described).ljust(data_start, b"\0"), *data]


def _checksum(parts: list[bytes | memoryview]) -> bytes:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return _CHECKSUM.pack(checksum)


def _read_at(descriptor: int, start: int, target: Array) -> None:
    done = 0
    while done < len(target):
        if not (count := os.preadv(descriptor, [target.data[done:]], start + done)):
            raise FusecError("the file was truncated while it was being read")
        done += count


def _restore(length: int, copy_at: CopyAt) -> Plan:
    def bytes_at(start: int, count: int) -> bytes:
        copy_at(start, target := np.empty(count, np.uint8))
        return target.tobytes()

    header = bytes_at(0, min(length, _HEADER.size))
    described_bytes, data_start = _check_header(header, length)
    # A mapping would follow later changes to the file, and would not get huge pages.
    block = memory.Block(length)
    body = block.array((length - _CHECKSUM.size,), np.dtype(np.uint8))
    if _CHECKSUM.pack(copy_and_sum(copy_at, body)) != bytes_at(len(body), _CHECKSUM.size):
        raise FusecError("the file is damaged: its checksum does not match")

    def fetch(extent: description.Extent, shape: tuple[int, ...], dtype: description.Type) -> Array:
        start, size = data_start + extent[0], extent[1]
        array = block.array(shape, dtype, start)
        is_inside = data_start <= start <= len(body) - size
        if (
            array.nbytes != size
            or array.shape != shape
            or start % memory.ALIGNMENT
            or not is_inside
        ):
            raise ValueError(f"bad extent {extent}")
        return array

    try:
        plan = description.restore(cbor2.loads(body.data[_HEADER.size :][:described_bytes]), fetch)
        validate(plan)
    except _MALFORMED as error:
        fault = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FusecError(f"the file is damaged: its description is invalid ({fault})") from None
    return plan


def _check_header(header: bytes, actual_length: int) -> tuple[int, int]:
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
    return described_bytes, data_start
