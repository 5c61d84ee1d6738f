"""A plan on one of XLA's devices: its weights, and a compilation for each set of sizes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fusec.errors import FusecError
from fusec.runtime.failures import failure
from fusec.runtime.gpu.device import Handle
from fusec.runtime.gpu.stablehlo import XlaDevice
from fusec.runtime.plan import Plan, StableHloCode
from fusec.runtime.signature import Form, Signature
from fusec.runtime.sizes import Shape, evaluate

MOST_COMPILATIONS = 32
"""XLA compiles for one set of sizes. The one that has gone unused the longest makes room."""


class Call(NamedTuple):
    compiled: Handle
    outputs: list[Form]


class Program:
    def __init__(self, plan: Plan, device: XlaDevice) -> None:
        self.device, self._failures = device, plan.failures
        self._weights = [device.upload(weight) for weight in plan.weights]
        self.call_for = lru_cache(MOST_COMPILATIONS)(_Compiler(plan, device))

    def run(self, call: Call, inputs: Sequence[Handle]) -> list[Handle]:
        """It waits only if the plan checks indices."""
        results = self.device.run(call.compiled, [*inputs, *self._weights])
        last = [((), np.int32)] if self._failures else []
        if [(x.shape, x.dtype) for x in results] != [x[:2] for x in call.outputs] + last:
            raise FusecError("the StableHLO module does not return what its plan describes")
        if self._failures and (status := int(self.device.view(results.pop()))):
            raise failure(self._failures, status)
        return results


class _Compiler:
    def __init__(self, plan: Plan, device: XlaDevice) -> None:
        self._plan, self._device, self._signature = plan, device, Signature(plan)

    def __call__(self, *shapes: Shape) -> Call:
        plan, sizes = self._plan, self._signature.sizes_for(shapes)
        assert isinstance(plan.code, StableHloCode)
        outputs = self._signature.outputs.at(sizes)
        self._device.require(sum(each.bytes for each in outputs), sizes.description)
        text = plan.code.filled(evaluate(plan.formulas, [*sizes.dims.values()]))
        return Call(self._device.compile(text, sizes.description), outputs)
