"""A mock of PyObjC's modules `Metal` and `objc`. Commands run only when they are waited for."""

from collections import namedtuple
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from fusec import FusecError
from tests.emulator.device import Fault, Kernel
from tests.emulator.memory import Memory
from tests.shims import msl

Size = namedtuple("Size", "width height depth")


class Framework:
    MTLSize = Size
    MTLResourceStorageModeShared = 0
    MTLLanguageVersion3_2 = 196610
    MTLMathModeSafe = 0
    MTLMathFloatingPointFunctionsPrecise = 1
    MTLCommandBufferStatusCommitted = 2
    MTLCommandBufferStatusCompleted = 4
    MTLCommandBufferStatusError = 5
    MTLCommandBufferErrorPageFault = 3
    MTLCommandBufferErrorOutOfMemory = 8

    def __init__(self):
        self.MTLCompileOptions, self.devices, self.pools = Options, [Gpu(self)], 0

    def MTLCopyAllDevices(self):
        return self.devices

    @contextmanager
    def autorelease_pool(self):
        self.pools += 1
        try:
            yield
        finally:
            self.pools -= 1


def error(text, code=0):
    return SimpleNamespace(localizedDescription=lambda: text, code=lambda: code)


class Options:
    version, mode, functions = None, "fast", "fast"

    @classmethod
    def new(cls):
        return cls()

    def setLanguageVersion_(self, version):
        self.version = version

    def setMathMode_(self, mode):
        self.mode = mode

    def setMathFloatingPointFunctions_(self, functions):
        self.functions = functions


class Gpu:
    def __init__(self, framework):
        self._framework = framework

    def name(self):
        return "emulated apple7"

    def maxThreadsPerThreadgroup(self):
        return Size(1024, 1024, 1024)

    def maxThreadgroupMemoryLength(self):
        return msl.LOCAL_BYTES

    def recommendedMaxWorkingSetSize(self):
        return 8 << 30

    def maxBufferLength(self):
        return 4 << 30

    def newCommandQueue(self):
        return Queue(self._framework)

    def newBufferWithLength_options_(self, length, options):
        assert options == Framework.MTLResourceStorageModeShared
        return Buffer(length) if 0 < length <= self.maxBufferLength() else None

    def newLibraryWithSource_options_error_(self, source, options, _):
        assert options.version == Framework.MTLLanguageVersion3_2
        assert options.mode == Framework.MTLMathModeSafe
        assert options.functions == Framework.MTLMathFloatingPointFunctionsPrecise
        try:
            msl.check(source)
            return Library(msl.build(source), msl.interfaces(source)), None
        except FusecError as problem:
            return None, error(str(problem))

    def newComputePipelineStateWithFunction_error_(self, function, _):
        return Pipeline(*function), None


class Buffer(Memory):
    def length(self):
        return self.bytes.size

    def contents(self):
        return SimpleNamespace(as_buffer=lambda count: memoryview(self.bytes[:count]))


class Library:
    def __init__(self, path, interfaces):
        self._path, self._interfaces = path, interfaces

    def newFunctionWithName_(self, name):
        return (self._path, name, self._interfaces[name]) if name in self._interfaces else None


class Pipeline:
    def __init__(self, path, symbol, interface):
        self._path, self._symbol, self._interface = path, symbol, interface

    def maxTotalThreadsPerThreadgroup(self):
        return self._interface.threads

    def run(self, bound, groups, threads):
        kernel = Kernel(self._path, self._symbol)
        kernel.local_bytes = self._interface.local_bytes
        for slot in range(msl.SLOTS):
            kernel.set_argument(slot, bound[slot] if slot in self._interface.slots else bytes(8))
        kernel.run(groups, threads, reverse=False)


class Queue:
    def __init__(self, framework):
        self._framework, self.committed = framework, []

    def commandBuffer(self):
        assert self._framework.pools, "it would never be freed"
        return Commands(self)


class Commands:
    def __init__(self, queue):
        self._queue, self._encoder, self._status, self._error = queue, None, 0, None

    def computeCommandEncoder(self):
        assert self._encoder is None
        self._encoder = Encoder()
        return self._encoder

    def commit(self):
        assert self._encoder.has_ended
        self._status = Framework.MTLCommandBufferStatusCommitted
        self._queue.committed.append(self)

    def status(self):
        return self._status

    def error(self):
        return self._error

    def waitUntilCompleted(self):
        while self in self._queue.committed:
            self._queue.committed.pop(0).run()

    def run(self):
        self._status = Framework.MTLCommandBufferStatusCompleted
        try:
            for pipeline, *launch in self._encoder.launches:
                pipeline.run(*launch)
        except Fault as fault:
            self._status = Framework.MTLCommandBufferStatusError
            self._error = error(str(fault), Framework.MTLCommandBufferErrorPageFault)


class Encoder:
    def __init__(self):
        self.launches, self.has_ended = [], False
        self._pipeline, self._bound = None, {}

    def setComputePipelineState_(self, pipeline):
        self._pipeline = pipeline

    def setBuffer_offset_atIndex_(self, buffer, offset, index):
        assert offset == 0
        assert index < msl.SLOTS
        self._bound[index] = buffer

    def setBytes_length_atIndex_(self, data, length, index):
        assert length == len(data) <= 4096
        copy = Memory(length)
        copy.bytes[:] = np.frombuffer(data, np.uint8)
        self.setBuffer_offset_atIndex_(copy, 0, index)

    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, threads):
        assert groups[1:] == threads[1:] == (1, 1)
        assert groups.width * threads.width < 1 << 32
        self.launches.append((self._pipeline, dict(self._bound), groups.width, threads.width))

    def endEncoding(self):
        self.has_ended = True
