"""Runs an ONNX model, compiling a variant of it for a call that its general plan cannot serve."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Any

from fusec import pipeline
from fusec.compiler import onnx
from fusec.compiler.weights import WeightSource, open_weights
from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.arguments import CpuArray, DeviceArray
from fusec.runtime.executable import Executable, Runner, Signature, runner_for
from fusec.runtime.gpu.arrays import GpuArray
from fusec.runtime.gpu.discovery import find_device
from fusec.runtime.plan import Plan
from fusec.runtime.sizes import SizeError
from fusec.variants import Variants, as_argument

MOST_VARIANTS = 16
"""How many an executable keeps. The one that has gone unused the longest makes room."""


def executable(model: onnx.Model, options: pipeline.Options) -> Executable:
    options = replace(options, weights=_own_copy(options.weights))
    general = _compile(model, options)
    variants = Variants(model.released(), options)
    if isinstance(general, onnx.Undecided):
        try:
            outputs = [as_argument(each, options.dims or {}) for each in model.outputs.values()]
        except FusecError:
            raise FusecError(f"{model.label} does not declare the type of each output") from None
        signature = Signature(model.name, options.target, variants.inputs, outputs)
    else:
        signature = Signature.of(general.plan)
        if not any(isinstance(extent, str) for each in variants.inputs for extent in each.shape):
            return Executable.around(general, signature)
    return Executable.around(_Recompiler(variants, options, general), signature)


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
        self._compiled: OrderedDict[Hashable, Runner | onnx.Undecided] = OrderedDict()
        self._lock = Lock()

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
            runner = _ready(self._variant(key, model) if model.shapes else general)
            outputs = call(runner)
            if isinstance(general, onnx.Undecided):
                self._shown = runner
            return outputs

        return self._variants.search(values, attempt)

    def _variant(self, key: Hashable, model: onnx.Model) -> Runner | onnx.Undecided:
        with self._lock:
            if key not in self._compiled:
                self._compiled[key] = _compile(model, self._options)
                if len(self._compiled) > MOST_VARIANTS:
                    self._compiled.popitem(last=False)
            self._compiled.move_to_end(key)
            return self._compiled[key]

    def to_device(self, dense: Array) -> DeviceArray:
        if not self._options.is_gpu:
            return CpuArray.copy_of(dense)
        device = self._options.device or find_device(self._options.target)
        return GpuArray.copy_of(device, dense, "the tensor")

    def synchronize(self) -> None:
        if self._options.is_gpu:
            (self._options.device or find_device(self._options.target)).synchronize()
