"""Runs a step that is written in Python. A device supplies its tensors and its launches."""

from abc import abstractmethod
from collections.abc import Iterable
from numbers import Integral

from fusec.dtypes import Array
from fusec.errors import FusecError
from fusec.runtime.operation import Context, FusedOperation, Unfused
from fusec.runtime.plan import PythonStep
from fusec.runtime.registry import blaming
from fusec.runtime.sizes import Sizes


class StepContext(Context):
    def __init__(self, step: PythonStep, sizes: Sizes) -> None:
        self.dims = {name: sizes.dims[name] for name in step.operation.dimensions}
        self._step, self._sizes = step, sizes
        self._arrays: dict[int, Array] = {}
        self._is_over = False

    @abstractmethod
    def _array(self, position: int) -> Array:
        """One of the step's tensors, on the host."""

    @abstractmethod
    def _launch(self, kernel: FusedOperation) -> None: ...

    def run(self) -> None:
        operation = self._step.operation
        try:
            with blaming(operation.name, "failed"):
                if operation.run(self, self._fallback) is not None:  # pyright: ignore[reportUnnecessaryComparison]
                    raise FusecError("`run` returned a value; it must fill context.outputs instead")
        finally:
            self._is_over = True

    @property
    def inputs(self) -> tuple[Array, ...]:
        return self._views(range(self._step.reads))

    @property
    def outputs(self) -> tuple[Array, ...]:
        return self._views(range(self._step.reads, self._step.reads + self._step.writes))

    def results(self, position: int) -> tuple[Array, ...]:
        return self._views(self._fallback(position).results)

    def launch(self, kernel: FusedOperation | None = None) -> None:
        self._require_running()
        kernel = kernel or self._step.kernel
        if kernel is None:
            raise FusecError("it has no kernel for this platform")
        if not any(kernel is each for each in self._step.launches):
            raise FusecError("that kernel belongs to another segment")
        self._launch(kernel)

    def _fallback(self, position: object) -> Unfused:
        if not (fallbacks := self._step.fallbacks):
            raise FusecError("it was compiled with `has_fallbacks = False`")
        if not (isinstance(position, Integral) and 0 <= int(position) < len(fallbacks)):
            names = ", ".join(each.name for each in fallbacks)
            raise FusecError(f"there is no source operation {position!r} among: {names}")
        return fallbacks[int(position)]

    def _views(self, positions: Iterable[int]) -> tuple[Array, ...]:
        self._require_running()
        views: list[Array] = []
        for position in positions:
            if position not in self._arrays:
                self._arrays[position] = self._array(position)
            views.append(view := self._arrays[position].view())
            view.flags.writeable = position >= self._step.reads
        return tuple(views)

    def _require_running(self) -> None:
        """By then its memory may be another call's, or gone."""
        if self._is_over:
            raise FusecError(f"the context of '{self._step.operation.name}' has outlived its call")
