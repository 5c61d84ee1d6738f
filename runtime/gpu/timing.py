"""Times each step of a plan on a GPU, by the host's clock, since not every driver has its own."""

from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from fusec.dtypes import Array
from fusec.runtime.gpu.arrays import GpuArray
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.program import Program
from fusec.runtime.plan import Plan

_SHORT_SECONDS = 2e-3
_REPEATS = 16
"""Of a short step. What they add to a single launch leaves out the time of waiting for it."""


class Stopwatch:
    """The inputs are dense. A step never writes what it reads, so it can be repeated."""

    def __init__(self, plan: Plan, device: Device, inputs: Sequence[Array]) -> None:
        self._program = program = Program(plan, device)
        self._call = program.call_for(*(each.shape for each in inputs))
        self._tensors = [GpuArray.copy_of(device, each, "an input") for each in inputs]
        self._tensors += (program.recycler.array(*x) for x in self._call.tensors[len(inputs) :])
        self.call()  # reports a failure, which the steps alone would not
        self._steps = [
            (start(1), start(1 + _REPEATS)) for start in program.steps(self._call, self._tensors)
        ]

    def call(self) -> None:
        self._program.run(self._call, self._tensors)
        self._program.device.synchronize()

    def time_steps(self) -> Array:
        """Runs the steps in order, and returns the seconds that each took."""
        return np.array([self._time_step(*each) for each in self._steps])

    def _time_step(self, once: Callable[[], None], repeated: Callable[[], None]) -> float:
        if (seconds := self._time(once)) > _SHORT_SECONDS:
            return seconds
        return max(0.0, self._time(repeated) - seconds) / _REPEATS

    def _time(self, start: Callable[[], None]) -> float:
        began = perf_counter()
        start()
        self._program.device.synchronize()
        return perf_counter() - began
