"""Turns what callers pass into arrays that kernels can use, or says what is wrong with it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, cast

import numpy as np

from fusec.dtypes import Array, DType
from fusec.errors import FusecError
from fusec.runtime import memory
from fusec.runtime.dlpack import from_dlpack
from fusec.runtime.plan import Argument, describe_shape

_FOR_DICTS = "give a dict of inputs to the executable's `run`"


class DeviceArray(ABC):
    """A tensor in the memory of the device that runs an executable."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._shape, self._dtype = shape, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @abstractmethod
    def numpy(self) -> Array:
        """A copy in host memory."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor on a device cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"DeviceArray({DType.of(self.dtype)}{describe_shape(self.shape)})"


class CpuArray(DeviceArray):
    def __init__(self, storage: Array) -> None:
        super().__init__(storage.shape, storage.dtype)
        self.storage = storage

    @staticmethod
    def copy_of(dense: Array) -> "CpuArray":
        memory.require(dense.nbytes, "a copy of the tensor")
        return CpuArray(dense.copy())

    def numpy(self) -> Array:
        return self.storage.copy()


def unknown_name(kind: str, name: object, known: Sequence[str]) -> FusecError:
    message = f"there is no {kind} named '{name}'"
    if near := get_close_matches(str(name), known, 1):
        message += f" (did you mean '{near[0]}'?)"
    return FusecError(f"{message}; the {kind}s are: {', '.join(known) or 'none'}")


def by_name(kind: str, names: Sequence[str], given: object) -> Mapping[str, object]:
    """`given`, once it is known to map some of these names to values."""
    if not isinstance(given, Mapping):
        raise FusecError(f"expected a dict of {kind}s by name, not {type(given).__name__}")
    values = cast(Mapping[str, object], given)
    for name in values:
        if name not in names:
            raise unknown_name(kind, name, names)
    return values


def in_order(names: list[str], positional: Sequence[object], named: Any) -> list[object]:
    """One value for each input, matched as Python matches arguments to parameters."""
    rest = names[len(positional) :]
    try:
        if len(positional) + len(named) == len(names):
            return [*positional, *map(named.__getitem__, rest)]
    except (AttributeError, LookupError, TypeError):
        pass
    if any(isinstance(value, Mapping) for value in positional):
        raise FusecError(f"a call takes tensors, not a dict; {_FOR_DICTS}")
    if len(positional) > len(names):
        listed = ", ".join(names) or "none"
        raise FusecError(
            f"too many inputs: got {len(positional)}, expected {len(names)} ({listed})"
        )
    values = by_name("input", names, named)
    if twice := [name for name in values if name not in rest]:
        raise FusecError(f"input '{twice[0]}' is given both by position and by name")
    raise FusecError(
        "missing input " + ", ".join(f"'{name}'" for name in rest if name not in values)
    )


def as_array(value: object, role: str) -> Array:
    """A view of any kind of tensor on the host, or a copy of one that is not."""
    if isinstance(value, DeviceArray):
        return value.storage if isinstance(value, CpuArray) else value.numpy()
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(cast(Array, value))
    if not hasattr(value, "__dlpack__"):
        found = type(value).__name__
        if isinstance(value, Mapping) and role.startswith("input"):
            found += f"; {_FOR_DICTS}"
        raise FusecError(f"{role} must be a NumPy array or a DLPack tensor, not {found}")
    try:
        return from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise FusecError(f"cannot read {role} through DLPack: {error}") from None


def element_type(array: Array) -> DType | None:
    """Whatever the byte order."""
    return DType.of(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())


def as_input(argument: Argument, value: object) -> Array:
    """A view with the right element type, in any layout."""
    role = f"input '{argument.name}'"
    if isinstance(value, int | float) and not isinstance(value, np.generic):
        return _from_number(value, argument.dtype, role)
    array = as_array(value, role)
    if element_type(array) is not argument.dtype:
        raise wrong_type(argument, element_type(array) or array.dtype)
    return array


def wrong_type(argument: Argument, found: DType | np.dtype[Any]) -> FusecError:
    name = found if isinstance(found, DType) else DType.of(found) or found
    return FusecError(
        f"input '{argument.name}' has type {name}, but must have {argument.dtype}; "
        f"convert it to {argument.dtype.numpy} first"
    )


def _from_number(number: float, dtype: DType, role: str) -> Array:
    lowest, highest = dtype.limits
    is_right_kind = dtype.is_float or isinstance(number, bool if dtype is DType.BOOL else int)
    if not is_right_kind:
        kind = type(number).__name__
        raise FusecError(f"{role} has type {dtype}, and cannot take a Python {kind}")
    try:
        if number < lowest or number > highest:
            raise OverflowError
        with np.errstate(over="ignore"):  # rounds to infinity, as a cast does
            return np.array(float(number) if dtype.is_float else number, dtype.numpy)
    except OverflowError:
        raise FusecError(f"{role} is outside the range of {dtype}") from None


def is_dense(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether kernels can read it as it is."""
    flags = array.flags
    return array.dtype == dtype and flags.c_contiguous and flags.aligned


def as_dense(array: Array, dtype: DType, role: str) -> Array:
    if is_dense(array, dtype.numpy):
        return array
    memory.require(array.nbytes, f"a copy of {role}")
    return np.array(array, dtype.numpy, order="C")


def check_output_type(
    argument: Argument, shape: tuple[int, ...], array: Array | DeviceArray
) -> None:
    if array.dtype != argument.dtype.numpy or array.shape != shape:
        found = f"{DType.of(array.dtype) or array.dtype}{describe_shape(array.shape)}"
        expected = f"{argument.dtype}{describe_shape(shape)}"
        raise FusecError(f"out['{argument.name}'] is {found}, but must be {expected}")


def as_output(
    argument: Argument, shape: tuple[int, ...], value: object, others: Mapping[str, Array]
) -> Array:
    """A caller's buffer for an output. `others` are the arrays that it must keep clear of."""
    role = f"out['{argument.name}']"
    if isinstance(value, DeviceArray) and not isinstance(value, CpuArray):
        raise FusecError(f"{role} is on another device; make it with this executable's to_device")
    array = as_array(value, role)
    check_output_type(argument, shape, array)
    if isinstance(value, np.generic) or not array.flags.writeable:
        raise FusecError(f"{role} is read-only")
    if not is_dense(array, argument.dtype.numpy):
        raise FusecError(f"{role} must be contiguous in row-major order, and aligned")
    for other_role, other in others.items():
        if np.may_share_memory(array, other):
            raise FusecError(f"{role} overlaps {other_role}")
    return array
