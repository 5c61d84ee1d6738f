"""On the CPU, a step in Python works on the call's own memory."""

from collections.abc import Callable

from fusec.dtypes import Array
from fusec.runtime.context import StepContext
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import Argument, Buffer, PythonStep
from fusec.runtime.sizes import Sizes


class CpuContext(StepContext):
    def __init__(
        self,
        step: PythonStep,
        sizes: Sizes,
        view: Callable[[Buffer, Argument], Array],
        launch: Callable[[FusedOperation], None],
    ) -> None:
        super().__init__(step, sizes)
        self._view, self._run_kernel = view, launch

    def _array(self, position: int) -> Array:
        return self._view(self._step.buffers[position], self._step.tensors[position])

    def _launch(self, kernel: FusedOperation) -> None:
        self._run_kernel(kernel)
