"""WebGPU's adapters, through wgpu. Each is opened with no more than a browser's default limits."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.gpu.bound import LONGEST_ROW, BindingDevice, Bound, likely_cores
from fusec.runtime.gpu.device import (
    UNKNOWN_BYTES,
    Device,
    Handle,
    Limits,
    OutOfMemory,
    Unavailable,
    start_of,
)
from fusec.runtime.memory import round_up

_BINDINGS, _BUFFER_BYTES, _LOCAL_BYTES, _THREADS = 8, 128 << 20, 16 << 10, 256
_DEFAULT_LIMITS = {
    "max-storage-buffers-per-shader-stage": _BINDINGS,
    "max-storage-buffer-binding-size": _BUFFER_BYTES,
    "max-compute-workgroup-storage-size": _LOCAL_BYTES,
    "max-compute-invocations-per-workgroup": _THREADS,
    "max-compute-workgroup-size-x": _THREADS,
    "max-compute-workgroups-per-dimension": LONGEST_ROW,
}
_WORD = 4
"""Copies are of whole ones."""


def devices() -> list[Device]:
    try:
        wgpu = import_module("wgpu")
    except ImportError as error:
        raise Unavailable(
            f"the webgpu target needs wgpu ({error}); install it: pip install 'fusec[webgpu]'"
        ) from None
    # Once they are loaded, Mesa's OpenGL drivers crash a forked child as it exits.
    with suppress(RuntimeError):  # The program has started wgpu itself.
        import_module("wgpu.backends.wgpu_native.extras").set_instance_extras(backends=["Primary"])
    found = [
        adapter
        for adapter in wgpu.gpu.enumerate_adapters_sync()
        if not adapter.info["backend_type"].startswith("OpenGL")  # which wgpu supports in part
        and all(adapter.limits[name] >= least for name, least in _DEFAULT_LIMITS.items())
    ]
    if not found:
        raise Unavailable(
            "wgpu finds no adapter; install your GPU's driver (on Linux with Vulkan's loader: apt "
            "install libvulkan1), or one for the CPU: conda install -c conda-forge mesa-lavapipe"
        )
    found.sort(key=lambda adapter: adapter.info["adapter_type"] != "DiscreteGPU")
    return [WebGpuDevice(wgpu, adapter) for adapter in found]


class WebGpuDevice(BindingDevice):
    def __init__(self, wgpu: Any, adapter: Any) -> None:
        info = adapter.info
        is_card, is_cpu = (info["adapter_type"] == each for each in ("DiscreteGPU", "CPU"))
        limits = Limits(
            cores=likely_cores(is_card, is_cpu),
            group_threads=_THREADS,
            local_bytes=_LOCAL_BYTES,
            parameter_bytes=64 << 10,
            memory_bytes=UNKNOWN_BYTES,
            buffer_bytes=_BUFFER_BYTES,
            alignment=256,
            has_f64=False,
            bindings=_BINDINGS,
        )
        driver = f"wgpu on {info['backend_type']}, {info['description']}".rstrip(", ")
        super().__init__(info["device"], "cpu" if is_cpu else "gpu", driver, limits)
        self._wgpu, self._adapter, self._lock = wgpu, adapter, Lock()
        self._recording: tuple[Any, Any] | None = None
        """An encoder and its open pass, with the launches that are not submitted yet."""

    @cached_property
    def _device(self) -> Any:
        return self._adapter.request_device_sync(required_limits=_DEFAULT_LIMITS)

    @contextmanager
    def _driving(self) -> Generator[None]:
        try:
            with self._lock:
                yield
        except self._wgpu.GPUOutOfMemoryError:
            raise OutOfMemory(f"{self.name} is out of memory") from None
        except (self._wgpu.GPUError, self._wgpu.GPUPipelineError, RuntimeError) as error:
            raise FusecError(f"wgpu on {self.name} reports: {start_of(error)}") from None

    def allocate(self, size: int) -> Handle:
        usage = self._wgpu.BufferUsage
        with self._driving():
            return self._device.create_buffer(
                size=round_up(size, _WORD), usage=usage.STORAGE | usage.COPY_SRC | usage.COPY_DST
            )

    def _write(self, memory: Handle, data: Array, offset: int) -> None:
        """A tensor has its buffer to itself, so its last word can be filled up."""
        padded = np.pad(data, (0, -data.size % _WORD)) if data.size % _WORD else data
        self._device.queue.write_buffer(memory, offset, padded)
        self._device.queue.submit([])  # Until then, wgpu holds a copy.

    def _read(self, memory: Handle, data: Array, offset: int) -> None:
        words = self._device.queue.read_buffer(memory, offset, round_up(data.size, _WORD))
        data[:] = np.frombuffer(words, np.uint8, data.size)

    def _wait(self) -> None:
        self._device.queue.on_submitted_work_done_sync()

    def _build(self, text: str) -> Handle:
        with self._driving():
            return self._device.create_shader_module(code=text)

    def _pipeline(self, code: Handle, symbol: str, example: Bound) -> Handle:
        entry = {"module": code, "entry_point": symbol}
        pipeline = self._device.create_compute_pipeline(layout="auto", compute=entry)
        return pipeline, pipeline.get_bind_group_layout(0)

    def _bind(self, pipeline: Handle, bound: Bound) -> Handle:
        numbers = self._device.create_buffer_with_data(
            data=bound.numbers.ljust(round_up(len(bound.numbers), 16), b"\0"),
            usage=self._wgpu.BufferUsage.UNIFORM,
        )
        entries = [
            {"binding": number, "resource": {"buffer": each}}
            for number, each in enumerate((*bound.buffers, numbers))
        ]
        return pipeline[0], self._device.create_bind_group(layout=pipeline[1], entries=entries)

    def _record(self, launches: Sequence[tuple[Handle, int, int]]) -> None:
        if self._recording is None:
            encoder = self._device.create_command_encoder()
            self._recording = encoder, encoder.begin_compute_pass()
        _, commands = self._recording
        for (pipeline, group), columns, rows in launches:
            commands.set_pipeline(pipeline)
            commands.set_bind_group(0, group)
            commands.dispatch_workgroups(columns, rows)

    def _submit(self) -> None:
        if self._recording:
            (encoder, commands), self._recording = self._recording, None
            commands.end()
            self._device.queue.submit([encoder.finish()])
