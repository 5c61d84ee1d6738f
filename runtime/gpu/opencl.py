"""OpenCL devices, through pyopencl."""

import linecache
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from threading import Lock
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import disk_cache
from fusec.runtime.gpu.device import (
    STATUS_BYTES,
    Device,
    Grid,
    Handle,
    Limits,
    OutOfMemory,
    PlainStatus,
    Status,
    Unavailable,
    start_of,
)

_GET_A_DRIVER = (
    "install your GPU's driver with its OpenCL support, "
    "or one that runs on the CPU and needs gcc: pip install 'pyopencl[pocl]'"
)
_POCL = "Portable Computing Language"
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


@cache
def _pyopencl() -> Any:
    """Its native module. The Python layer above adds caches, warnings and time to each call."""
    # Even making a kernel would open a database in the home folder, which may be read-only.
    is_set = "PYOPENCL_NO_CACHE" in os.environ
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    try:
        return import_module("pyopencl._cl")
    except ImportError as error:
        raise Unavailable(
            f"the opencl target needs pyopencl ({error}); install it: pip install 'fusec[opencl]'"
        ) from None
    finally:
        if not is_set:
            del os.environ["PYOPENCL_NO_CACHE"]


def devices() -> list[Device]:
    cl = _pyopencl()
    platforms: list[Any] = []
    with suppress(cl.Error):  # how the loader says that it has no driver
        platforms = cl.get_platforms()
    if not platforms:
        raise Unavailable(f"no OpenCL driver is installed; {_GET_A_DRIVER}")
    found: list[OpenCLDevice] = []
    for platform in platforms:
        with suppress(cl.Error):  # one broken driver must not hide the others
            usable = (d for d in platform.get_devices() if d.available and d.compiler_available)
            found += map(OpenCLDevice, usable)
    if not found:
        names = ", ".join(platform.name for platform in platforms)
        raise Unavailable(f"no OpenCL driver here ({names}) has a device; {_GET_A_DRIVER}")
    found.sort(key=lambda device: device.is_built_in)  # a card is faster
    return [*found]


def build_options(device: Any, wide: bool) -> str:
    """Nothing here may relax IEEE arithmetic."""
    options = ["-cl-std=CL1.2", "-w"]
    if device.single_fp_config & _pyopencl().device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if wide:
        options.append("-DFUSEC_WIDE_INDEX")
    return " ".join(options)


def _nvidia_arch(device: Any) -> str | None:
    """Never `sm_90a`: this driver builds for `sm_90`, which lacks the further instructions."""
    if "cl_nv_device_attribute_query" not in device.extensions.split():
        return None
    keys = _pyopencl().device_info
    major = device.get_info(keys.COMPUTE_CAPABILITY_MAJOR_NV)
    return f"sm_{major}{device.get_info(keys.COMPUTE_CAPABILITY_MINOR_NV)}"


def _checked(
    method: Callable[Concatenate["OpenCLDevice", _Parameters], _Result],
) -> Callable[Concatenate["OpenCLDevice", _Parameters], _Result]:
    """Drivers allocate lazily, so any call may be the one that runs out of memory."""

    @wraps(method)
    def checked(
        self: "OpenCLDevice", /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        try:
            return method(self, *args, **kwargs)
        except _pyopencl().Error as error:
            status = _pyopencl().status_code
            if error.code in (status.MEM_OBJECT_ALLOCATION_FAILURE, status.OUT_OF_HOST_MEMORY):
                raise OutOfMemory(f"{self.name} is out of memory ({error})") from None
            if error.code in (status.OUT_OF_RESOURCES, status.INVALID_WORK_GROUP_SIZE):
                raise OutOfMemory(
                    f"{self.name} lacks the memory or the registers for this work, or a kernel "
                    f"faulted ({error}); try the architecture 'portable', whose kernels are smaller"
                ) from None
            raise FusecError(f"the OpenCL driver of {self.name} reports: {error}") from None

    return checked


class OpenCLDevice(Device):
    def __init__(self, device: Any) -> None:
        self._cl = cl = _pyopencl()
        limits = Limits(
            cores=device.max_compute_units,
            group_threads=min(device.max_work_group_size, device.max_work_item_sizes[0]),
            local_bytes=device.local_mem_size,
            parameter_bytes=device.max_parameter_size,
            memory_bytes=device.global_mem_size,
            buffer_bytes=device.max_mem_alloc_size,
            alignment=device.mem_base_addr_align // 8,
            has_f64="cl_khr_fp64" in device.extensions.split(),
            arch=_nvidia_arch(device),
        )
        is_gpu, is_cpu = device.type & cl.device_type.GPU, device.type & cl.device_type.CPU
        kind = "gpu" if is_gpu else "cpu" if is_cpu else "accelerator"
        driver = f"{device.platform.name} {device.driver_version}"
        super().__init__(device.name.strip(), kind, driver, limits)
        # PoCL has a cache of its own, and compiles every kernel again if asked for a binary.
        self.caches_binaries = device.platform.name != _POCL
        self.is_built_in = bool(device.host_unified_memory)
        self._device, self._lock = device, Lock()
        self._opened: tuple[Any, Any] | None = None

    def _open(self) -> tuple[Any, Any]:
        """A context takes time and memory, which listing devices and compiling do without."""
        with self._lock:
            if self._opened is None:
                context = self._cl.Context([self._device])
                self._opened = context, self._cl.CommandQueue(context)
            return self._opened

    @property
    def _context(self) -> Any:
        return (self._opened or self._open())[0]

    @property
    def _queue(self) -> Any:
        return (self._opened or self._open())[1]

    @_checked
    def allocate(self, size: int) -> Handle:
        return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)

    @_checked
    def write(self, memory: Handle, data: Array, offset: int = 0) -> None:
        self._cl._enqueue_write_buffer(self._queue, memory, data, offset)

    @_checked
    def read(self, memory: Handle, data: Array, offset: int = 0) -> None:
        self._cl._enqueue_read_buffer(self._queue, memory, data, offset)

    @_checked
    def start_reading(self, memory: Handle, data: Array) -> Handle:
        """Returns the event to `wait` for."""
        return self._cl._enqueue_read_buffer(self._queue, memory, data, is_blocking=False)

    @_checked
    def wait(self, event: Handle) -> None:
        event.wait()

    @_checked
    def status(self) -> Status:
        # A driver may block on a read into any memory but that which it has pinned.
        cl = self._cl
        pinned = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, STATUS_BYTES)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        copy, _ = cl.enqueue_map_buffer(self._queue, pinned, access, 0, (1,), np.int32)
        return _CopiedStatus(self, copy)

    @_checked
    def build(self, text: str, wide: bool) -> Handle:
        cl, device = self._cl, self._device
        options = build_options(device, wide)
        key = (text, options, self.name, self.driver, device.version, device.platform.version)
        if self.caches_binaries and (binary := disk_cache.load("opencl", key)):
            with suppress(cl.Error):
                program = cl._Program(self._context, [device], [binary])
                program._build(options.encode())
                return program
        program = cl._Program(self._context, text)
        try:
            program._build(options.encode())
        except cl.Error as error:
            log = start_of(program.get_build_info(device, cl.program_build_info.LOG))
            raise FusecError(
                f"the OpenCL driver cannot build the kernels for {self} ({error}):\n{log}\n"
                "update the driver or choose another device; `--emit source` prints the text"
            ) from None
        if self.caches_binaries:
            disk_cache.store("opencl", key, self.binary(program))
        return program

    @_checked
    def binary(self, program: Handle) -> bytes:
        return bytes(program.get_info(self._cl.program_info.BINARIES)[0])

    @_checked
    def kernel(self, program: Handle, symbol: str) -> Handle:
        known = set(linecache.cache)
        kernel = self._cl.Kernel(program, symbol)
        # pyopencl generates Python to call it, which is not used here, and never frees that text.
        for name in set(linecache.cache) - known:
            if "pyopencl" in name:
                linecache.cache.pop(name, None)
        return kernel

    @_checked
    def set_arguments(self, arguments: Sequence[tuple[Handle, int, Handle | bytes]]) -> None:
        for kernel, position, value in arguments:
            if type(value) is bytes:  # `set_arg` takes 12 µs to find that out
                kernel._set_arg_buf(position, value)
            else:
                kernel.set_arg(position, value)

    @_checked
    def launch(self, grids: Sequence[Grid]) -> None:
        queue, enqueue = self._queue, self._cl.enqueue_nd_range_kernel
        for kernel, groups, threads in grids:
            enqueue(queue, kernel, (groups * threads,), (threads,))
        queue.flush()

    @_checked
    def synchronize(self) -> None:
        self._queue.finish()


class _CopiedStatus(PlainStatus):
    def __init__(self, device: OpenCLDevice, copy: Array) -> None:
        super().__init__(device)
        self._reader, self._copy = device, copy
        self._copied: Handle = None

    def start_reading(self) -> None:
        self._copied = self._reader.start_reading(self.memory, self._copy)

    def value(self) -> int:
        self._reader.wait(self._copied)
        return int(self._copy[0])
