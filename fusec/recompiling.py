"""Runs an ONNX model, compiling a variant of it for a call that its general plan cannot serve."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from threading import Lock
from typing import Any

from fusec import caching
from fusec.caching import OnnxSubject
from fusec.compiler.weights import WeightSource, open_weights
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.options import Options
from fusec.runtime import forking
from fusec.runtime.arguments import CpuArray, DeviceArray
from fusec.runtime.executable import Executable, Interface, Runner, runner_for
from fusec.runtime.gpu.arrays import GpuArray
from fusec.runtime.gpu.device import Device
from fusec.runtime.gpu.loans import Loans
from fusec.runtime.gpu.stablehlo import XlaDevice
from fusec.runtime.pjrt.arrays import XlaArray
from fusec.runtime.plan import Plan
from fusec.runtime.sizes import SizeError
from fusec.variants import Fixed, Need, Variants, decided

MOST_VARIANTS = 16
MOST_BYTES, FEWEST_VARIANTS = 2**29, 3
"""Each has its own weights, laid out for its kernels. A few are kept whatever their size."""


def executable(model: OnnxSubject, options: Options) -> Executable:
    options = replace(options, weights=_own_copy(options.weights))
    general = _compile(model, options)
    signature = model.signature
    inputs = Variants(signature, options).inputs
    if isinstance(general, Need):
        if signature.outputs is None:
            raise FusecError(f"{signature.label} does not declare the type of each output")
        outputs = [each.as_argument(options.dims or {}) for each in signature.outputs]
        interface = Interface(signature.name, options.target, inputs, outputs)
    else:
        interface = Interface.of(general.plan)
        if not any(isinstance(extent, str) for each in inputs for extent in each.shape):
            return Executable.around(general, interface)
    return Executable.around(_Recompiler(model, options, general), interface)


def _own_copy(source: WeightSource | None) -> dict[str, Array] | None:
    """A later compilation must see the weights that the first one did."""
    if source is None:
        return None
    weights = open_weights(source)
    return {name: weights.load(name).copy() for name in weights.names}


def _compile(model: OnnxSubject, options: Options, fixed: Fixed | None = None) -> Runner | Need:
    try:
        result = caching.compiled(model, options, fixed).result
    finally:
        model.release()
    if isinstance(result, Need):
        return result
    return runner_for(result, options.threads, options.device)


class _Recompiler:
    def __init__(self, model: OnnxSubject, options: Options, general: Runner | Need) -> None:
        self._model, self._options = model, options
        self._variants = Variants(model.signature, options)
        self._general = self._shown = general
        self._compiled = _Cache(partial(_compile, model, options))

    def __reduce__(self) -> tuple[Any, ...]:
        """The other side compiles its own variants, for its own chip or default device."""
        return _Recompiler, (self._model, replace(self._options, device=None), self._general)

    @property
    def plan(self) -> Plan:
        """The general one, or else the one that ran last."""
        return decided(self._shown).plan

    def plan_with_weights(self) -> Plan:
        return decided(self._general).plan_with_weights()

    def execute(self, values: Sequence[Any]) -> list[Any]:
        return self._run(values, lambda runner: runner.execute(values))

    def execute_into(self, values: Sequence[object], out: Mapping[str, object]) -> list[Any]:
        return self._run(values, lambda runner: runner.execute_into(values, out))

    def _run(self, values: Sequence[object], call: Callable[[Runner], list[Any]]) -> list[Any]:
        general = self._general
        if not isinstance(general, Need):
            with suppress(SizeError):
                return call(general)

        def attempt(fixed: Fixed) -> list[Any] | Need:
            runner = self._compiled.get(fixed) if fixed.shapes else general
            if isinstance(runner, Need):
                return runner
            outputs = call(runner)
            if isinstance(general, Need):
                self._shown = runner
            return outputs

        if not ((device := self.gpu()) and device.exchange):
            return self._variants.search(values, attempt)
        with Loans(device) as loans:  # The search reads the shapes of other libraries' tensors.
            inputs = zip(self._variants.inputs, values, strict=True)
            arrays = [loans.input(value, f"input '{each.name}'") for each, value in inputs]
            return self._variants.search(arrays, attempt)

    def gpu(self) -> Device | None:
        return self._options.on_device().gpu_device

    def to_device(self, dense: Array) -> DeviceArray:
        device = self._options.on_device().device
        if isinstance(device, XlaDevice):
            return XlaArray.copy_of(device, dense)
        if device:
            return GpuArray.copy_of(device, dense, "the tensor")
        return CpuArray.copy_of(dense)

    def synchronize(self) -> None:
        if device := self._options.on_device().device:
            device.synchronize()


class _Cache:
    """Variants, of which the one that has gone unused the longest makes room."""

    def __init__(self, compile: Callable[[Fixed], Runner | Need]) -> None:
        self._compile = compile
        self._entries: OrderedDict[Hashable, Runner | Need] = OrderedDict()
        self._reading, self._compiling = Lock(), Lock()
        forking.watch(self)

    def after_fork(self) -> None:
        self._reading, self._compiling = Lock(), Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, fixed: Fixed) -> Runner | Need:
        """A compilation holds up only the calls that need one too."""
        key = fixed.key()
        if (found := self._find(key)) is not None:
            return found
        with self._compiling:
            if (found := self._find(key)) is None:
                found = self._compile(fixed)
                with self._reading:
                    self._entries[key] = found
                    while self._is_full():
                        self._entries.popitem(last=False)
            return found

    def _find(self, key: Hashable) -> Runner | Need | None:
        with self._reading:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def _is_full(self) -> bool:
        runners = [x for x in self._entries.values() if not isinstance(x, Need)]
        weights = (weight for runner in runners for weight in runner.plan.weights)
        size = sum(prod(each.shape) * each.dtype.itemsize for each in weights)
        return len(self) > MOST_VARIANTS or (size > MOST_BYTES and len(runners) > FEWEST_VARIANTS)
