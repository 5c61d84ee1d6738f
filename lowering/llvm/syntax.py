"""How LLVM IR spells types, numbers and names."""

import ctypes
import math
import re
import struct
from collections.abc import Iterable
from functools import cache

import numpy as np

from fusec.dialects import scalar
from fusec.dialects.memo import remembered
from fusec.dtypes import DType, Number

# Half types are held as their bits: LLVM would call its support library to move them about.
_ELEMENTS = {dtype: f"i{8 * dtype.bytes}" for dtype in DType} | {
    DType.F32: "float",
    DType.F64: "double",
    DType.BOOL: "i1",
}


def vector_of(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


@cache
def type_text(dtype: DType, width: int = 1) -> str:
    return vector_of(_ELEMENTS[dtype], width)


def number_text(number: Number, dtype: DType, width: int = 1) -> str:
    """The number in every lane."""
    if width > 1:
        return f"splat ({_ELEMENTS[dtype]} {number_text(number, dtype)})"
    if dtype is DType.F32:
        return _float_text(ctypes.c_float(number).value)
    if dtype is DType.F64:
        return _float_text(float(number))
    if dtype is DType.BOOL:
        return "true" if number else "false"
    if dtype.is_half:
        return f"u0x{int(scalar.cast(np.asarray(float(number)), dtype).view(np.uint16)):04X}"
    return str(int(number))


def _float_text(number: float) -> str:
    if not math.isfinite(number):
        return f"0x{struct.pack('>d', number).hex().upper()}"
    text = repr(number)
    return text if "." in text else text.replace("e", ".0e")


def integers_text(numbers: Iterable[int], dtype: DType) -> str:
    """A vector with one number in each lane."""
    return f"<{', '.join(f'{_ELEMENTS[dtype]} {number}' for number in numbers)}>"


def quote(data: bytes) -> str:
    plain = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%02X" % match[0][0], data)
    return f'"{plain.decode()}"'


def quote_text(text: str) -> str:
    return quote(text.encode(errors="backslashreplace"))


def symbol_text(name: str) -> str:
    return (
        f"@{name}" if re.fullmatch(r"[A-Za-z_][\w.]*", name, re.ASCII) else f"@{quote_text(name)}"
    )


@remembered
def name_stem(hint: str) -> str:
    """The start of a local name."""
    return re.sub(r"\W|^\d", "_", hint[:40], flags=re.ASCII)
