"""AMD's GPUs, through hip-python. All work goes to the null stream, which keeps it in order."""

import os
import weakref
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_uint32, c_uint64
from dataclasses import dataclass
from typing import Any

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime import disk_cache
from fusec.runtime.gpu import hiprtc
from fusec.runtime.gpu.device import Device, Grid, Handle, Limits, Unavailable
from fusec.runtime.gpu.held_arguments import HoldingDevice, Kernel, launches
from fusec.runtime.gpu.hiprtc import Library

_PARAMETER_BYTES = 4096 - 8
"""The number of the first task takes the rest."""
_ALIGNMENT = 256
_SECTION = "opencl"
"""Where the cache keeps drivers' binaries."""


def devices() -> list[Device]:
    bindings = hiprtc.bindings()
    status, count = Library(bindings.hip).unchecked("hipGetDeviceCount")
    if status.value or not count:
        raise Unavailable(
            f"ROCm finds no GPU ({status.name}); install AMD's driver: "
            "amdgpu-install --usecase=dkms,hip, and check rocminfo and HIP_VISIBLE_DEVICES"
        )
    return [HipDevice(bindings, ordinal) for ordinal in range(count)]


@dataclass(eq=False)
class _Memory:
    address: int


@dataclass(eq=False)
class _Module:
    handle: Handle
    code: bytes


class HipDevice(HoldingDevice):
    def __init__(self, bindings: Any, ordinal: int) -> None:
        hip = Library(bindings.hip)
        properties = hip.hipGetDeviceProperties(ordinal)
        self._chip = os.fsdecode(properties.gcnArchName)
        """With its features, as in `gfx90a:sramecc+:xnack-`."""
        limits = Limits(
            cores=properties.multiProcessorCount,
            group_threads=properties.maxThreadsPerBlock,
            local_bytes=properties.sharedMemPerBlock,
            parameter_bytes=_PARAMETER_BYTES,
            memory_bytes=properties.totalGlobalMem,
            buffer_bytes=properties.totalGlobalMem,
            alignment=_ALIGNMENT,
            has_f64=True,
            arch=self._chip.partition(":")[0],
        )
        name = os.fsdecode(properties.name).strip() or self._chip
        major, rest = divmod(hip.hipRuntimeGetVersion(), 10_000_000)
        super().__init__(name, "gpu", f"HIP {major}.{rest // 100_000}.{rest % 100_000}", limits)
        self._hip, self._hiprtc = Library(bindings.hip, name), Library(bindings.hiprtc)
        self._ordinal, self._process = ordinal, os.getpid()

    @contextmanager
    def _selected(self) -> Generator[Library]:
        """Each thread has a current device, on which other libraries rely."""
        previous = self._hip.hipGetDevice()
        self._hip.hipSetDevice(self._ordinal)
        try:
            yield self._hip
        finally:
            self._hip.hipSetDevice(previous)

    def _release_with(self, owner: object, function: str, handle: Handle) -> None:
        weakref.finalize(owner, self._release, function, handle).atexit = False

    def _release(self, function: str, handle: Handle) -> None:
        if os.getpid() == self._process:
            # Nobody could catch an error here.
            with suppress(FusecError), self._selected() as hip:
                hip.hipStreamSynchronize(None)
                getattr(hip, function)(handle)

    def allocate(self, size: int) -> _Memory:
        with self._selected() as hip:
            memory = _Memory(int(hip.hipMalloc(size)))
        self._release_with(memory, "hipFree", memory.address)
        return memory

    def write(self, memory: _Memory, data: Array, offset: int = 0) -> None:
        with self._selected() as hip:
            hip.hipMemcpyHtoD(memory.address + offset, data.ctypes.data, data.nbytes)

    def read(self, memory: _Memory, data: Array, offset: int = 0) -> None:
        with self._selected() as hip:
            hip.hipMemcpyDtoH(data.ctypes.data, memory.address + offset, data.nbytes)

    def build(self, text: str, wide: bool) -> _Module:
        options = hiprtc.options(self._chip, wide)
        key = (text, *options, self.driver)
        if not (code := disk_cache.load(_SECTION, key)):
            code = hiprtc.compile(text, options, self._hiprtc)
            disk_cache.store(_SECTION, key, code)
        with self._selected() as hip:
            module = _Module(hip.hipModuleLoadData(code), code)
        self._release_with(module, "hipModuleUnload", module.handle)
        return module

    def binary(self, program: _Module) -> bytes:
        return program.code

    def kernel(self, program: _Module, symbol: str) -> Kernel:
        with self._selected() as hip:
            return Kernel(hip.hipModuleGetFunction(program.handle, symbol.encode()), program)

    def launch(self, grids: Sequence[Grid]) -> None:
        with self._selected() as hip:
            for (kernel, groups, threads), arguments in launches(grids):
                shape = groups, 1, 1, threads, 1, 1, kernel.local_bytes
                extra = tuple(map(_by_value, arguments))  # The bindings pack and align them.
                hip.hipModuleLaunchKernel(kernel.function, *shape, None, None, extra)

    def synchronize(self) -> None:
        with self._selected() as hip:
            hip.hipStreamSynchronize(None)


def _by_value(argument: _Memory | bytes) -> c_uint32 | c_uint64:
    if isinstance(argument, _Memory):
        return c_uint64(argument.address)
    return (c_uint32 if len(argument) == 4 else c_uint64).from_buffer_copy(argument)
