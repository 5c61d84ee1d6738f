"""A model's kernels as one LLVM module, and that module as machine code."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from fusec.lowering.llvm import binding, foreign
from fusec.lowering.llvm.chips import Chip
from fusec.lowering.llvm.kernels import KernelWriter
from fusec.lowering.llvm.writer import Module


@dataclass(frozen=True)
class Emitted:
    text: str
    kernel_text: dict[str, str]
    """Each kernel's own function, by its symbol."""
    failures: tuple[str, ...]
    """A kernel that fails stores 1 + the position of its message."""


def emit(kernels: Sequence[FuncOp], dims: Sequence[str], chip: Chip) -> Emitted:
    """LLVM IR for kernels that are called as `NativeCode` describes."""
    module = Module(chip)
    failures: list[str] = []
    kernel_text = {
        kernel.sym_name.data: KernelWriter(kernel, module, dims, failures).text()
        for kernel in kernels
    }
    parts = [
        f'target triple = "{chip.triple}"\n',
        *kernel_text.values(),
        *module.shared.values(),
        f"attributes #0 = {{ {_attributes(chip)} }}\n",
    ]
    text = "\n".join(parts)
    if module.foreigns:
        text = foreign.link(text, module.foreigns, chip)
    return Emitted(text, kernel_text, tuple(failures))


def _attributes(chip: Chip) -> str:
    attributes = f'nounwind "target-cpu"="{chip.cpu}" "tune-cpu"="{chip.tune}"'
    # Without this LLVM merges neighbouring scalar moves into vector ones.
    return attributes if chip.target.vector_bytes else f"noimplicitfloat {attributes}"


def compile_object(text: str, chip: Chip) -> bytes:
    """A position-independent object file that needs no symbol from outside."""
    return binding.object_code(text, chip.triple, chip.cpu)


def assembly(text: str, chip: Chip) -> str:
    return binding.assembly_code(text, chip.triple, chip.cpu)
