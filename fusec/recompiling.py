"""Runs an ONNX model, compiling a variant of it for a call that its general plan cannot serve."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from threading import Lock
from typing import Any

from fusec import pipeline
from fusec.compiler import onnx
from fusec.compiler.weights import WeightSource, open_weights
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.arguments import CpuArray, DeviceArray
from fusec.runtime.executable import Executable, Interface, Runner, runner_for
from fusec.runtime.gpu.arrays import GpuArray
from fusec.runtime.plan import Plan
from fusec.runtime.sizes import SizeError
from fusec.variants import Variants, as_argument

MOST_VARIANTS = 16
MOST_BYTES, FEWEST_VARIANTS = 2**29, 3
"""Each has its own weights, laid out for its kernels. A few are kept whatever their size."""


def executable(model: onnx.Model, options: pipeline.Options) -> Executable:
    options = replace(options, weights=_own_copy(options.weights))
    general = _compile(model, options)
    variants = Variants(model.released(), options)
    if isinstance(general, onnx.Undecided):
        try:
            outputs = [as_argument(each, options.dims or {}) for each in model.outputs.values()]
        except FusecError:
            raise FusecError(f"{model.label} does not declare the type of each output") from None
        interface = Interface(model.name, options.target, variants.inputs, outputs)
    else:
        interface = Interface.of(general.plan)
        if not any(isinstance(extent, str) for each in variants.inputs for extent in each.shape):
            return Executable.around(general, interface)
    return Executable.around(_Recompiler(variants, options, general), interface)


def _own_copy(source: WeightSource | None) -> dict[str, Array] | None:
    """A later compilation must see the weights that the first one did."""
    if source is None:
        return None
    weights = open_weights(source)
    return {name: weights.load(name).copy() for name in weights.names}


def _compile(model: onnx.Model, options: pipeline.Options) -> Runner | onnx.Undecided:
    try:
        plan = pipeline.compile_plan(model, options)
    except onnx.Undecided as need:
        return need.copy()
    return runner_for(plan, options.threads, options.device)


def _ready(compiled: Runner | onnx.Undecided) -> Runner:
    if isinstance(compiled, onnx.Undecided):
        raise compiled.copy()
    return compiled


class _Recompiler:
    def __init__(
        self, variants: Variants, options: pipeline.Options, general: Runner | onnx.Undecided
    ) -> None:
        self._variants, self._options = variants, options
        self._general = self._shown = general
        self._compiled = _Cache(options)

    @property
    def plan(self) -> Plan:
        """The general one, or else the one that ran last."""
        return _ready(self._shown).plan

    def plan_with_weights(self) -> Plan:
        return _ready(self._general).plan_with_weights()

    def execute(self, values: Sequence[Any]) -> list[Any]:
        return self._run(values, lambda runner: runner.execute(values))

    def execute_into(self, values: Sequence[object], out: Mapping[str, object]) -> list[Any]:
        return self._run(values, lambda runner: runner.execute_into(values, out))

    def _run(self, values: Sequence[object], call: Callable[[Runner], list[Any]]) -> list[Any]:
        general = self._general
        if not isinstance(general, onnx.Undecided):
            with suppress(SizeError):
                return call(general)

        def attempt(key: Hashable, model: onnx.Model) -> list[Any]:
            runner = _ready(self._compiled.get(key, model) if model.shapes else general)
            outputs = call(runner)
            if isinstance(general, onnx.Undecided):
                self._shown = runner
            return outputs

        return self._variants.search(values, attempt)

    def to_device(self, dense: Array) -> DeviceArray:
        if device := self._options.on_device().device:
            return GpuArray.copy_of(device, dense, "the tensor")
        return CpuArray.copy_of(dense)

    def synchronize(self) -> None:
        if device := self._options.on_device().device:
            device.synchronize()


class _Cache:
    """Variants, of which the one that has gone unused the longest makes room."""

    def __init__(self, options: pipeline.Options) -> None:
        self._options = options
        self._entries: OrderedDict[Hashable, Runner | onnx.Undecided] = OrderedDict()
        self._reading, self._compiling = Lock(), Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable, model: onnx.Model) -> Runner | onnx.Undecided:
        """A compilation holds up only the calls that need one too."""
        if (found := self._find(key)) is not None:
            return found
        with self._compiling:
            if (found := self._find(key)) is None:
                found = _compile(model, self._options)
                with self._reading:
                    self._entries[key] = found
                    while self._is_full():
                        self._entries.popitem(last=False)
            return found

    def _find(self, key: Hashable) -> Runner | onnx.Undecided | None:
        with self._reading:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def _is_full(self) -> bool:
        runners = [x for x in self._entries.values() if not isinstance(x, onnx.Undecided)]
        weights = (weight for runner in runners for weight in runner.plan.weights)
        size = sum(prod(each.shape) * each.dtype.itemsize for each in weights)
        return len(self) > MOST_VARIANTS or (size > MOST_BYTES and len(runners) > FEWEST_VARIANTS)
