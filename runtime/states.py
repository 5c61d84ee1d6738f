"""The states of users' operations as CBOR."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any, cast

import cbor2
import numpy as np

from fusec.errors import FusecError

_OBJECT = 27
"""CBOR's tag for a type's name and its arguments. As an index, a list would not do for a tuple."""


def encode(state: object) -> bytes:
    return cbor2.dumps(_tagged(state), default=_encode_scalar)


def decode(data: bytes) -> Any:
    state = cbor2.load(stream := BytesIO(data))
    if stream.tell() != len(data):
        raise FusecError("bytes follow its end")
    return _untagged(state)


def _encode_scalar(encoder: cbor2.CBOREncoder, value: object) -> None:
    if not isinstance(value, np.generic):
        raise FusecError(f"CBOR cannot hold a value of type {type(value).__name__}")
    encoder.encode(cast(Any, value).item())


def _tagged(value: Any) -> Any:
    if isinstance(value, tuple | list):
        items = [_tagged(each) for each in cast(Any, value)]
        return items if isinstance(value, list) else cbor2.CBORTag(_OBJECT, ["tuple", *items])
    if isinstance(value, Mapping):
        return {key: _tagged(each) for key, each in cast(Any, value).items()}
    return value


def _untagged(value: Any) -> Any:
    """Inside a tag, cbor2 may give a tuple for a list, and a frozen mapping."""
    if isinstance(value, cbor2.CBORTag) and value.tag == _OBJECT and value.value[0] == "tuple":
        return tuple(map(_untagged, value.value[1:]))
    if isinstance(value, tuple | list):
        return [_untagged(each) for each in cast(Any, value)]
    if isinstance(value, Mapping):
        return {key: _untagged(each) for key, each in cast(Any, value).items()}
    return value
