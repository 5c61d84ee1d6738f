"""A mock of hip-python's two modules. A code object is the text and its macros, in JSON."""

import ctypes
import json
from enum import IntEnum
from functools import partial
from itertools import count
from types import SimpleNamespace

from fusec import FusecError
from tests.emulator import toolchain
from tests.emulator.device import Kernel
from tests.emulator.memory import Memory
from tests.emulator.rewriting import rewrite
from tests.shims.building import library

WAVEFRONTS = {"gfx90a": 64, "gfx1100": 32}
LOCAL_BYTES = 64 << 10
MEMORY_BYTES = 4 << 30


class Status(IntEnum):
    hipSuccess = 0
    hipErrorInvalidValue = 1
    hipErrorOutOfMemory = 2
    HIPRTC_ERROR_COMPILATION = 6
    hipErrorNoDevice = 100
    hipErrorInvalidDevice = 101
    hipErrorNotFound = 500


OK = Status.hipSuccess


class Bindings:
    def __init__(self, arch="gfx90a", devices=1):
        self.hip, self.hiprtc = Runtime(arch, devices), Compiler()


def _built(code):
    text, macros = json.loads(code)
    # The oldest chip, since HIP has no PTX.
    return library(text, "hip.h", macros, partial(rewrite, arch="sm_75"))


class Runtime:
    def __init__(self, arch, devices):
        self.arch, self.devices, self.current = arch, devices, 0
        self.allocations, self.modules, self._functions, self._handles = {}, {}, {}, count(1)

    def hipGetDeviceCount(self):
        return OK if self.devices else Status.hipErrorNoDevice, self.devices

    def hipRuntimeGetVersion(self):
        return OK, 60342134

    def hipGetDeviceProperties(self, deviceId):
        return OK, SimpleNamespace(
            name=f"emulated {self.arch}",
            gcnArchName=f"{self.arch}:xnack-" if self.arch == "gfx90a" else self.arch,
            multiProcessorCount=2,
            maxThreadsPerBlock=1024,
            sharedMemPerBlock=LOCAL_BYTES,
            totalGlobalMem=MEMORY_BYTES,
        )

    def hipGetDevice(self):
        return OK, self.current

    def hipSetDevice(self, deviceId):
        if deviceId >= self.devices:
            return (Status.hipErrorInvalidDevice,)
        self.current = deviceId
        return (OK,)

    def hipMalloc(self, size):
        if size > MEMORY_BYTES:
            return Status.hipErrorOutOfMemory, None
        memory = Memory(size)
        self.allocations[memory.address] = memory
        return OK, memory.address

    def hipFree(self, ptr):
        return (OK if self.allocations.pop(ptr, None) else Status.hipErrorInvalidValue,)

    def hipMemcpyHtoD(self, dst, src, sizeBytes):
        return self._copy(dst, src, sizeBytes, dst)

    def hipMemcpyDtoH(self, dst, src, sizeBytes):
        return self._copy(dst, src, sizeBytes, src)

    def _copy(self, target, source, size, ours):
        allocations = [*self.allocations.values()]  # A finalizer may free one at any time.
        if not any(0 <= ours - x.address <= x.bytes.size - size for x in reversed(allocations)):
            return (Status.hipErrorInvalidValue,)
        ctypes.memmove(target, source, size)
        return (OK,)

    def hipModuleLoadData(self, image):
        self.modules[handle := next(self._handles)] = _built(image)
        return OK, handle

    def hipModuleUnload(self, module):
        del self.modules[module]
        return (OK,)

    def hipModuleGetFunction(self, module, kname):
        try:
            kernel = Kernel(self.modules[module], kname.decode())
        except FusecError:
            return Status.hipErrorNotFound, None
        self._functions[handle := next(self._handles)] = module, kernel
        return OK, handle

    def hipModuleLaunchKernel(self, f, *arguments):
        *grid, threads, rows, layers, local_bytes, stream, kernel_params, extra = arguments
        (module, kernel), groups = self._functions[f], grid[0]
        assert (*grid[1:], rows, layers, stream, kernel_params) == (1, 1, 1, 1, None, None)
        if module not in self.modules or groups * threads >= 1 << 32 or local_bytes > LOCAL_BYTES:
            return (Status.hipErrorInvalidValue,)
        for position, value in enumerate(extra):
            kernel.set_argument(position, self.allocations.get(value.value) or bytes(value))
        kernel.local_bytes, lanes = local_bytes, WAVEFRONTS[self.arch]
        ctypes.c_uint32.in_dll(toolchain.machine(), "wavefront_lanes").value = lanes
        kernel.run(groups, threads, reverse=lanes == 32)  # so that the two chips try both orders
        return (OK,)

    def hipStreamSynchronize(self, stream):
        return (OK,)


class _Program:
    def __init__(self, text):
        self.text, self.code, self.log = text, b"", b""

    def createRef(self):
        return [self]


class Compiler:
    def __init__(self):
        self.programs = set()

    def hiprtcCreateProgram(self, src, name, numHeaders, headers, includeNames):
        self.programs.add(program := _Program(src[: src.index(0)].decode()))
        return OK, program

    def hiprtcDestroyProgram(self, prog):
        self.programs.remove(*prog)
        return (OK,)

    def hiprtcCompileProgram(self, prog, numOptions, options):
        macros = [each.decode() for each in options[:numOptions] if each.startswith(b"-D")]
        prog.code = json.dumps([prog.text, macros]).encode()
        try:
            _built(prog.code)
        except FusecError as error:
            prog.log = f"{error}\0".encode()
            return (Status.HIPRTC_ERROR_COMPILATION,)
        return (OK,)

    def hiprtcGetCodeSize(self, prog):
        return OK, len(prog.code)

    def hiprtcGetCode(self, prog, code):
        memoryview(code)[:] = prog.code
        return (OK,)

    def hiprtcGetProgramLogSize(self, prog):
        return OK, len(prog.log)

    def hiprtcGetProgramLog(self, prog, log):
        memoryview(log)[:] = prog.log
        return (OK,)
