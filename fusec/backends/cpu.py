"""Machine code for a CPU, by way of LLVM."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from fusec.lowering import llvm
from fusec.planning import Backend, Built, Formulas, Step, dims_of
from fusec.runtime.cpu import pool
from fusec.runtime.plan import Launch, NativeCode


class CpuBackend(Backend):
    def __init__(self, platform: str, chip: llvm.Chip) -> None:
        super().__init__(platform, chip.target)
        self._chip = chip

    def _emit(self, module: ModuleOp) -> llvm.Emitted:
        *kernels, model = (op for op in module.ops if isinstance(op, FuncOp))
        return llvm.emit(kernels, dims_of(model), self._chip)

    def source(self, module: ModuleOp) -> str:
        return self._emit(module).text

    def assembly(self, source: str) -> str:
        return llvm.assembly(source, self._chip)

    def build(self, module: ModuleOp, steps: Sequence[Step], formulas: Formulas) -> Built:
        emitted, chip = self._emit(module), self._chip
        kernels = llvm.compile_object(emitted.text, chip)
        code = NativeCode(chip.triple, chip.features, kernels, pool.compiled(chip.triple))
        launches = tuple(
            Launch(
                op.kernel.data, buffers, formulas.of(op.tasks.data), formulas.of(op.scratch.data)
            )
            for op, buffers in steps
        )
        return Built(code, launches, emitted.failures, emitted.kernel_text)
