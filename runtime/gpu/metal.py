"""Apple's GPUs, through PyObjC. The host reads and writes their buffers in place."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.gpu.device import (
    Device,
    Grid,
    Handle,
    Limits,
    OutOfMemory,
    Unavailable,
    start_of,
)
from fusec.runtime.gpu.held_arguments import HoldingDevice, Kernel, launches

_CORES = 16
"""Metal does not tell. Apple's chips have from 7 to 80."""
_PARAMETER_BYTES = 4096 - 8
"""What `setBytes` takes, less the number of the first task."""
_ALIGNMENT = 256


def devices() -> list[Device]:
    try:
        metal, objc = import_module("Metal"), import_module("objc")
    except ImportError as error:
        raise Unavailable(
            f"the metal target needs a Mac and pyobjc-framework-Metal ({error}); "
            "on a Mac, install it: pip install 'fusec[metal]'"
        ) from None
    if not hasattr(metal.MTLCompileOptions.new(), "setMathMode_"):
        raise Unavailable("the metal target needs macOS 15 or later; run softwareupdate --list")
    if not (found := metal.MTLCopyAllDevices()):
        raise Unavailable("Metal finds no GPU; check system_profiler SPDisplaysDataType")
    return [MetalDevice(metal, objc, each) for each in found]


class MetalDevice(HoldingDevice):
    def __init__(self, metal: Any, objc: Any, device: Any) -> None:
        limits = Limits(
            cores=_CORES,
            group_threads=device.maxThreadsPerThreadgroup().width,
            local_bytes=device.maxThreadgroupMemoryLength(),
            parameter_bytes=_PARAMETER_BYTES,
            memory_bytes=device.recommendedMaxWorkingSetSize(),
            buffer_bytes=device.maxBufferLength(),
            alignment=_ALIGNMENT,
            has_f64=False,
        )
        super().__init__(str(device.name()), "gpu", "Metal", limits)
        self._metal, self._device = metal, device
        self._pool = objc.autorelease_pool
        """Outside one, what Metal returns stays until the thread ends."""
        self._lock, self._running = Lock(), deque[Any]()

    @cached_property
    def _queue(self) -> Any:
        return self._made(self._device.newCommandQueue(), "a command queue")

    def _made(self, result: Any, what: str) -> Any:
        if result is None:
            raise OutOfMemory(f"{self.name} has no room for {what}")
        return result

    def _built(self, result: Any, error: Any) -> Any:
        if result is None:
            log = start_of(error.localizedDescription())
            raise FusecError(
                f"Metal cannot build the kernels for {self.name}:\n{log}\n"
                "`--emit source` prints the text"
            )
        return result

    def allocate(self, size: int) -> Handle:
        shared = self._metal.MTLResourceStorageModeShared
        return self._made(self._device.newBufferWithLength_options_(size, shared), f"{size} bytes")

    def write(self, memory: Handle, data: Array, offset: int = 0) -> None:
        self._settled(memory)[offset : offset + data.size] = data

    def read(self, memory: Handle, data: Array, offset: int = 0) -> None:
        data[:] = self._settled(memory)[offset : offset + data.size]

    def _settled(self, memory: Handle) -> Array:
        """Its bytes, once no kernel uses them."""
        self.synchronize()
        with self._pool():
            return np.frombuffer(memory.contents().as_buffer(memory.length()), np.uint8)

    def build(self, text: str, wide: bool) -> Handle:
        """Metal has a cache of its own."""
        metal, source = self._metal, "#define FUSEC_WIDE_INDEX\n#line 1\n" * wide + text
        with self._pool():
            options = metal.MTLCompileOptions.new()
            options.setLanguageVersion_(metal.MTLLanguageVersion3_2)
            options.setMathMode_(metal.MTLMathModeSafe)
            options.setMathFloatingPointFunctions_(metal.MTLMathFloatingPointFunctionsPrecise)
            return self._built(
                *self._device.newLibraryWithSource_options_error_(source, options, None)
            )

    def binary(self, program: Handle) -> bytes:
        raise FusecError("Metal shows neither a binary nor assembly; use --emit source")

    def kernel(self, program: Handle, symbol: str) -> Kernel:
        with self._pool():
            if (function := program.newFunctionWithName_(symbol)) is None:
                raise FusecError(f"there is no kernel {symbol}")
            made = self._device.newComputePipelineStateWithFunction_error_(function, None)
            return Kernel(self._built(*made))

    def launch(self, grids: Sequence[Grid]) -> None:
        """A plain encoder runs them in turn, and its commands keep their buffers alive."""
        with self._lock, self._pool():
            self._retire(waits=False)
            commands = self._made(self._queue.commandBuffer(), "commands")
            encoder = self._made(commands.computeCommandEncoder(), "commands")
            try:
                for grid, arguments in launches(grids):
                    self._encode(encoder, grid, arguments)
            finally:
                encoder.endEncoding()  # Metal aborts if an open one is dropped.
            commands.commit()
            self._running.append(commands)

    def _encode(self, encoder: Any, grid: Grid, arguments: Sequence[Handle | bytes]) -> None:
        pipeline, size = grid.kernel.function, self._metal.MTLSize
        # Metal would skip the launch in silence.
        if grid.threads > (most := pipeline.maxTotalThreadsPerThreadgroup()):
            raise FusecError(f"a kernel has {grid.threads} threads, and {self.name} allows {most}")
        buffers = [each for each in arguments if not isinstance(each, bytes)]
        numbers = b"".join(each.ljust(8, b"\0") for each in arguments if isinstance(each, bytes))
        encoder.setComputePipelineState_(pipeline)
        for index, buffer in enumerate(buffers):
            encoder.setBuffer_offset_atIndex_(buffer, 0, index)
        encoder.setBytes_length_atIndex_(numbers, len(numbers), len(buffers))
        encoder.dispatchThreadgroups_threadsPerThreadgroup_(
            size(grid.groups, 1, 1), size(grid.threads, 1, 1)
        )

    def synchronize(self) -> None:
        with self._lock, self._pool():
            self._retire(waits=True)

    def _retire(self, waits: bool) -> None:
        """Forgets the commands that have ended, and reports any that failed."""
        metal, running = self._metal, self._running
        ended = metal.MTLCommandBufferStatusCompleted, metal.MTLCommandBufferStatusError
        while running and (waits or running[0].status() in ended):
            running[0].waitUntilCompleted()
            if (error := running.popleft().error()) is not None:
                report = f"Metal on {self.name} reports: {error.localizedDescription()}"
                is_full = error.code() == metal.MTLCommandBufferErrorOutOfMemory
                raise (OutOfMemory if is_full else FusecError)(report)
