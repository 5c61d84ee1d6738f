"""Times each step of a plan in its place, by launching a kernel that reads the clock between them.

The pool runs those launches as it runs any other, so an ordinary call pays nothing for this.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from fusec.dtypes import Array
from fusec.runtime.cpu import jit
from fusec.runtime.cpu.program import Call, Program
from fusec.runtime.plan import Buffer, Launch, Plan, Step

_STAMP = "fusec.stamp"
_SOURCE = f"""
declare i32 @clock_gettime(i32, ptr)

define void @{_STAMP}(ptr %buffers, ptr, i64, ptr, ptr, i64) nounwind {{
entry:
  %timespec = load ptr, ptr %buffers
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC_RAW}, ptr %timespec)
  ret void
}}
"""


@cache
def _clock() -> jit.Library:
    return jit.Library(jit.assemble(_SOURCE, jit.host_triple()), [_STAMP])


class Stopwatch:
    """The plan's weights are resident, and the inputs dense."""

    def __init__(self, plan: Plan, threads: int, inputs: Sequence[Array]) -> None:
        self._timespecs = np.zeros((len(plan.launches) + 1, 2), np.int64)
        stamped = _stamped(plan, list(self._timespecs))
        program = Program(stamped, threads, linked={_STAMP: _clock().address(_STAMP)})
        self._call, self._inputs = Call(program, [each.shape for each in inputs]), inputs

    def time_steps(self) -> Array:
        """Calls the plan once, and returns the seconds that each step took."""
        self._call.run(self._inputs, [allocate() for allocate in self._call.allocators])
        return np.diff(self._timespecs, axis=0) @ (1.0, 1e-9)


def _stamped(plan: Plan, timespecs: Sequence[Array]) -> Plan:
    """The places for the clock's readings pass as weights."""
    zero, one = len(plan.formulas), len(plan.formulas) + 1
    first, *later = (
        Launch(_STAMP, (Buffer("weight", len(plan.weights) + n),), tasks=one, scratch_bytes=zero)
        for n in range(len(timespecs))
    )
    steps: list[Step] = [first]
    for pair in zip(plan.launches, later, strict=True):
        steps += pair
    return replace(
        plan,
        formulas=(*plan.formulas, ("const", 0, 0), ("const", 1, 0)),
        weights=(*plan.weights, *timespecs),
        launches=tuple(steps),
    )
