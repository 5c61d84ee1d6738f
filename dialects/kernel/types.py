"""The types of values and of buffers."""

from functools import cache
from typing import NamedTuple

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.utils.hints import isa

from fusec.dialects.attributes import Plain
from fusec.dialects.base import check
from fusec.dialects.syntax import parse_dtype
from fusec.dtypes import DType

_ELEMENTS: dict[DType, Attribute] = {
    DType.F16: builtin.f16,
    DType.BF16: builtin.bf16,
    DType.F32: builtin.f32,
    DType.F64: builtin.f64,
    DType.BOOL: builtin.i1,
    **{d: builtin.IntegerType(8 * d.bytes) for d in DType if d.is_signed},
    **{
        d: builtin.IntegerType(8 * d.bytes, builtin.Signedness.UNSIGNED)
        for d in DType
        if d.is_unsigned
    },
}
_DTYPES = {element: dtype for dtype, element in _ELEMENTS.items()}
_DTYPES[builtin.IndexType()] = DType.I64


class Lanes(NamedTuple):
    """The type of a value. One lane is a scalar."""

    dtype: DType
    width: int = 1

    @property
    def type(self) -> Attribute:
        return _builtin_type(self)


INDEX = Lanes(DType.I64)
GPU_INDEX = builtin.IndexType()
"""It counts as an i64 where types are checked, but only a cast turns one into the other."""
_KNOWN: dict[int, Lanes] = {id(GPU_INDEX): INDEX}
"""By the identity of the types that `_builtin_type` keeps alive: xDSL hashes types slowly."""


@cache
def _builtin_type(lanes: Lanes) -> Attribute:
    element = _ELEMENTS[lanes.dtype]
    type = element if lanes.width == 1 else builtin.VectorType(element, [lanes.width])
    _KNOWN[id(type)] = lanes
    return type


def lanes_of(value: SSAValue) -> Lanes:
    type = value.type
    if known := _KNOWN.get(id(type)):
        return known
    count = 1
    if isa(type, builtin.VectorType[Attribute]):
        type, count = type.element_type, type.element_count()
    check(type in _DTYPES, f"{value.type} is not a scalar or a vector")
    return Lanes(_DTYPES[type], count)


@irdl_attr_definition
class BufferType(Plain[DType], TypeAttribute):
    """Memory that holds elements of one type. A bool takes a byte, and any but 0 is true."""

    name = "kernel.buffer"

    def text(self) -> str:
        return self.data

    @classmethod
    def parse_text(cls, parser: AttrParser) -> DType:
        return parse_dtype(parser)


def element_of(buffer: SSAValue) -> DType:
    assert isinstance(buffer.type, BufferType)
    return buffer.type.data


def stored_type(buffer: SSAValue) -> DType:
    dtype = element_of(buffer)
    return DType.U8 if dtype is DType.BOOL else dtype
