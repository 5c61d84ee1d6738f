"""Machine code for a CPU, by way of LLVM."""

from collections.abc import Sequence
from math import inf

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from fusec.backends.joining import joined
from fusec.dialects.kernel import ForeignOp
from fusec.formulas import Formulas, dims_of
from fusec.lowering import llvm
from fusec.parallel import mapped
from fusec.planning import Backend, Built, Step
from fusec.runtime.cpu import jit, pool
from fusec.runtime.plan import Launch, NativeCode

PART_CHARACTERS = 50_000
"""Of LLVM IR: enough to outweigh setting up a code generator. The cores have no say in it, so that
equal models give equal bytes."""


class CpuBackend(Backend):
    def __init__(self, platform: str, chip: llvm.Chip) -> None:
        super().__init__(platform, chip.target)
        self._chip = chip

    def source(self, module: ModuleOp) -> str:
        return llvm.emit(*_kernels_and_dims(module), self._chip).text

    def assembly(self, source: str) -> str:
        return llvm.assembly(source, self._chip)

    def build(self, module: ModuleOp, steps: Sequence[Step], formulas: Formulas) -> Built:
        chip, (machine_code, parts) = self._chip, self._compile(module)
        features = tuple(dict.fromkeys(name for part in parts for name in part.features))
        code = NativeCode(chip.triple, features, machine_code, pool.compiled(chip.triple))
        launches = tuple(
            Launch(
                op.kernel.data, buffers, formulas.of(op.tasks.data), formulas.of(op.scratch.data)
            )
            for op, buffers in steps
        )
        kernel_text = {symbol: text for part in parts for symbol, text in part.kernel_text.items()}
        return Built(code, launches, parts[-1].failures, kernel_text)

    def _compile(self, module: ModuleOp) -> tuple[bytes, list[llvm.Emitted]]:
        """Threads generate the code of each part while the next ones are written."""
        chip, (kernels, dims) = self._chip, _kernels_and_dims(module)
        # Only ELF files are joined, and users' code may have sections of any kind.
        has_foreign = any(isinstance(op, ForeignOp) for each in kernels for op in each.body.ops)
        can_join = jit.system_of(chip.triple)[1] == "ELF" and not has_foreign
        compiled = mapped(
            lambda part: (llvm.compile_object(part.text, chip), part),
            llvm.emit_parts(kernels, dims, chip, PART_CHARACTERS if can_join else inf),
        )
        return joined([file for file, _ in compiled]), [part for _, part in compiled]


def _kernels_and_dims(module: ModuleOp) -> tuple[list[FuncOp], tuple[str, ...]]:
    *kernels, model = (op for op in module.ops if isinstance(op, FuncOp))
    return kernels, dims_of(model)
