"""Element types, as the compiler and the runtime both know them."""

from enum import StrEnum
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Number = bool | int | float


class DType(StrEnum):
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    BOOL = "bool"

    @staticmethod
    def of(dtype: np.dtype[Any]) -> "DType | None":
        """The element type with this NumPy type, if there is one."""
        if dtype.kind == "V":
            return DType.BF16 if dtype == _bfloat16() else None
        return _FROM_NUMPY.get(dtype)

    @property
    def numpy(self) -> np.dtype[Any]:
        return _bfloat16() if self is DType.BF16 else _TO_NUMPY[self]

    @property
    def bytes(self) -> int:
        return 2 if self is DType.BF16 else _TO_NUMPY[self].itemsize

    @property
    def is_float(self) -> bool:
        return self in (DType.F32, DType.F64, DType.F16, DType.BF16)

    @property
    def is_half(self) -> bool:
        return self in (DType.F16, DType.BF16)

    @property
    def is_signed(self) -> bool:
        return self[0] == "i"

    @property
    def is_unsigned(self) -> bool:
        return self[0] == "u"

    @property
    def is_integer(self) -> bool:
        return self[0] in "iu"

    @property
    def arithmetic(self) -> "DType":
        """The type in which values of this type are computed and accumulated."""
        return DType.F32 if self.is_half else self

    @property
    def limits(self) -> tuple[Number, Number]:
        """The lowest and the highest value."""
        if self.is_float:
            return -np.inf, np.inf
        if self is DType.BOOL:
            return False, True
        info = np.iinfo(self.numpy)
        return int(info.min), int(info.max)


def from_npy(array: Array) -> Array:
    """The `.npy` format has no name for bfloat16, and NumPy saves it as two raw bytes."""
    return array.view(_bfloat16()) if array.dtype == "V2" else array


@cache
def _bfloat16() -> np.dtype[Any]:
    import ml_dtypes  # It takes longer to load than all of the runtime, and few models need it.

    return np.dtype(ml_dtypes.bfloat16)


_TO_NUMPY: dict[DType, np.dtype[Any]] = {
    DType.F16: np.dtype(np.float16),
    DType.F32: np.dtype(np.float32),
    DType.F64: np.dtype(np.float64),
    DType.I8: np.dtype(np.int8),
    DType.I16: np.dtype(np.int16),
    DType.I32: np.dtype(np.int32),
    DType.I64: np.dtype(np.int64),
    DType.U8: np.dtype(np.uint8),
    DType.U16: np.dtype(np.uint16),
    DType.U32: np.dtype(np.uint32),
    DType.U64: np.dtype(np.uint64),
    DType.BOOL: np.dtype(np.bool_),
}
_FROM_NUMPY = {numpy: dtype for dtype, numpy in _TO_NUMPY.items()}
