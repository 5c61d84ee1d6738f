"""How each language's source is built, and the order in which its kernels take their arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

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


_NVRTC = "--std=c++17", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false"
_HIPRTC = (
    "-std=c++17",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
    "-fno-gpu-flush-denormals-to-zero",
)

LANGUAGES = {
    "opencl": Language("cl", _parameters, ("-cl-std=CL1.2",)),
    "cuda": Language("cu", _parameters, _NVRTC),
    "hip": Language("hip", _hip, _HIPRTC),
    "metal": Language("metal", _metal),
    "vulkan": Language("comp", _shader, has_wide_indices=False),
    "webgpu": Language("wgsl", _shader, has_wide_indices=False),
}
