"""A device that runs CUDA C++, with its inline PTX, on the CPU.

It picks the timing that is worst for a kernel with a race: asynchronous work ends as late as it
may, and each warp runs as far as it can. It does not check proxy fences or counts of registers,
and its sums and maths functions do not round exactly as a chip's do.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_uint32, c_uint64, c_void_p
from pathlib import Path

import pytest

from fusec import FusecError
from fusec.runtime.gpu.device import Device, Limits, Unavailable
from tests.emulator import tensor_maps, toolchain
from tests.emulator.memory import Memory
from tests.emulator.ptx import arch_number
from tests.emulator.rewriting import ENTRY_PREFIX

needs_emulator = pytest.mark.skipif(bool(toolchain.obstacle()), reason=toolchain.obstacle() or "")


class Fault(FusecError):
    """A kernel did what would crash, hang or give wrong results on a chip, at least sometimes."""


class EmulatedDevice(Device):
    """With `reverse`, the last block, warp and lane go first."""

    def __init__(self, arch="sm_90a", reverse=False):
        if obstacle := toolchain.obstacle():
            raise Unavailable(obstacle)
        limits = Limits(
            cores=2,
            group_threads=1024,
            local_bytes=227 << 10,
            parameter_bytes=4096,
            memory_bytes=8 << 30,
            buffer_bytes=4 << 30,
            alignment=256,
            has_f64=True,
            arch=arch,
        )
        super().__init__(f"emulated {arch}", "gpu", "g++", limits)
        self.reverse = reverse

    def allocate(self, size):
        return Memory(size)

    def write(self, memory, data, offset=0):
        memory.bytes[offset : offset + data.size] = data

    def read(self, memory, data, offset=0):
        data[:] = memory.bytes[offset : offset + data.size]

    def build(self, text, wide):
        return toolchain.build_kernels(text, self.limits.arch, wide)

    def binary(self, program):
        return Path(program).read_bytes()

    def kernel(self, program, symbol):
        return Kernel(program, symbol)

    def set_local_bytes(self, kernel, size):
        if size > self.limits.local_bytes:
            raise FusecError(f"{kernel.symbol} cannot have {size} bytes of shared memory")
        kernel.local_bytes = size

    def set_arguments(self, arguments):
        for kernel, position, value in arguments:
            kernel.set_argument(position, value)

    def tensor_map(self, memory, offset, layout):
        if arch_number(self.limits.arch) < 90:
            return super().tensor_map(memory, offset, layout)
        return tensor_maps.encode(memory.address + offset, memory.bytes.size - offset, layout)

    def launch(self, grids):
        for kernel, groups, threads in grids:
            kernel.run(groups, threads, self.reverse)

    def synchronize(self):
        pass


class _Entry(ctypes.Structure):
    _fields_ = (
        ("call", c_void_p),
        ("most_threads", c_uint32),
        ("parameter_count", c_uint32),
        ("parameter_bytes", POINTER(c_uint32)),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("call", c_void_p),
        ("arguments", POINTER(c_char_p)),
        ("allocations", POINTER(c_uint64)),
        *((name, c_uint32) for name in ("count", "blocks", "threads", "shared", "is_reversed")),
    )


class Kernel:
    def __init__(self, library, symbol):
        self.symbol, self.local_bytes = symbol, 0
        try:
            self._entry = _Entry.in_dll(ctypes.CDLL(library), ENTRY_PREFIX + symbol)
        except ValueError:
            raise FusecError(f"the program has no kernel {symbol}") from None
        self._sizes = self._entry.parameter_bytes[: self._entry.parameter_count]
        self._arguments = [None] * len(self._sizes)

    def set_argument(self, position, value):
        if self._sizes[position : position + 1] != [size := len(_bytes_of(value))]:
            raise FusecError(f"{self.symbol} has no parameter {position} of {size} bytes")
        self._arguments[position] = value

    def run(self, groups, threads, reverse):
        if None in self._arguments:
            raise FusecError(f"{self.symbol} lacks its argument {self._arguments.index(None)}")
        if groups < 1 or not 0 < threads <= min(self._entry.most_threads, 1024):
            raise FusecError(f"{self.symbol} cannot run as {groups} blocks of {threads} threads")
        buffers = [each for each in self._arguments if isinstance(each, Memory)]
        spans = [number for each in buffers for number in (each.address, each.bytes.size)]
        launch = _Launch(
            self._entry.call,
            (c_char_p * len(self._sizes))(*map(_bytes_of, self._arguments)),
            (c_uint64 * len(spans))(*spans),
            *(len(buffers), groups, threads, self.local_bytes, reverse),
        )
        failure = toolchain.machine().run_grid(ctypes.byref(launch))
        overrun = [number for number, each in enumerate(buffers) if each.mend_margins()]
        if failure:
            raise Fault(f"{self.symbol}, {failure.decode()}")
        if overrun:
            raise Fault(f"{self.symbol}: a stray write just outside buffer {overrun[0]}")


def _bytes_of(argument):
    return argument.address.to_bytes(8, "little") if isinstance(argument, Memory) else argument
