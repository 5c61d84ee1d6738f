"""How each language's source is built, and the order in which its kernels take their arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fusec.runtime.gpu import hiprtc
from fusec.runtime.gpu.cuda import nvrtc

Json = dict[str, Any]


class Operands(NamedTuple):
    """What one launch takes, as arguments of the JSON. Its numbers are sizes."""

    buffers: list[Json]
    status: list[Json]
    maps: list[Json]
    offsets: int
    """How many there are. Each is zero, as every tensor starts its buffer."""
    dims: list[int]
    tasks: int
    zero: int


class Language(NamedTuple):
    suffix: str
    arguments: Callable[[Operands], list[Json]]
    options: tuple[str, ...] = ()
    """That its compiler needs on any device."""
    has_wide_indices: bool = True


def _numbers(role: str, type: str, *sizes: int) -> list[Json]:
    return [{"number": size, "type": type, "role": role} for size in sizes]


def _parameters(x: Operands) -> list[Json]:
    offsets = _numbers("offset", "u64", *[x.zero] * x.offsets)
    return [*x.buffers, *offsets, *_numbers("dim", "index", *x.dims), *x.status, *x.maps]


def _hip(x: Operands) -> list[Json]:
    return [*_parameters(x), *_numbers("first_task", "u64", x.zero)]


def _metal(x: Operands) -> list[Json]:
    block = _numbers("offset", "u64", *[x.zero] * x.offsets) + _numbers("dim", "u64", *x.dims)
    return [*x.buffers, *x.status, {"block": block + _numbers("first_task", "u64", x.zero)}]


def _shader(x: Operands) -> list[Json]:
    block = _numbers("tasks", "i32", x.tasks) + _numbers("zero", "i32", x.zero)
    return [*x.buffers, *x.status, {"block": block + _numbers("dim", "i32", *x.dims)}]


LANGUAGES = {
    "opencl": Language("cl", _parameters, ("-cl-std=CL1.2",)),
    "cuda": Language("cu", _parameters, nvrtc.NEEDED_OPTIONS),
    "hip": Language("hip", _hip, hiprtc.NEEDED_OPTIONS),
    "metal": Language("metal", _metal),
    "vulkan": Language("comp", _shader, has_wide_indices=False),
    "webgpu": Language("wgsl", _shader, has_wide_indices=False),
}
