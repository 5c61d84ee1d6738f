"""On a GPU, a step in Python gets host copies of the tensors that it asks for."""

from collections.abc import Callable

import numpy as np

from fusec.dtypes import Array
from fusec.runtime.context import StepContext
from fusec.runtime.gpu.arrays import Allocation
from fusec.runtime.operation import FusedOperation
from fusec.runtime.plan import Buffer, PythonStep, Size
from fusec.runtime.sizes import Sizes


class GpuContext(StepContext):
    def __init__(
        self,
        step: PythonStep,
        sizes: Sizes,
        locate: Callable[[Buffer, Size], tuple[Allocation, int]],
        launch: Callable[[FusedOperation], None],
    ) -> None:
        super().__init__(step, sizes)
        self._locate, self._run_kernel = locate, launch
        self._has_launched = False

    def run(self) -> None:
        super().run()
        self._copy_changed(Allocation.write)

    def _array(self, position: int) -> Array:
        tensor = self._step.tensors[position]
        array = np.empty(self._sizes.shape(tensor), tensor.dtype.numpy)
        if position < self._step.reads or self._has_launched:
            self._copy(Allocation.read, position, array)
        return array

    def _launch(self, kernel: FusedOperation) -> None:
        self._copy_changed(Allocation.write)
        self._run_kernel(kernel)
        self._has_launched = True
        self._copy_changed(Allocation.read)

    def _copy_changed(self, move: Callable[[Allocation, Array, int], object]) -> None:
        """Either side may have written any copy but an input's."""
        for position, array in self._arrays.items():
            if position >= self._step.reads:
                self._copy(move, position, array)

    def _copy(
        self, move: Callable[[Allocation, Array, int], object], position: int, array: Array
    ) -> None:
        if array.size:
            step = self._step
            allocation, offset = self._locate(step.buffers[position], step.buffer_bytes[position])
            move(allocation, array, offset)
