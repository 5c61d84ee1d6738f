"""A model's kernels as LLVM modules, and those as machine code."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

from xdsl.dialects.func import FuncOp

from fusec.lowering.llvm import binding, foreign
from fusec.lowering.llvm.chips import Chip
from fusec.lowering.llvm.kernels import KernelWriter
from fusec.lowering.llvm.merging import Merger
from fusec.lowering.llvm.writer import Module


@dataclass(frozen=True)
class Emitted:
    text: str
    kernel_text: dict[str, str]
    """By its symbol, each kernel's function and its inner ones, before any are merged."""
    failures: tuple[str, ...]
    """A kernel that fails stores 1 + the position of its message."""
    features: tuple[str, ...]
    """The instruction sets that it needs."""


def emit(kernels: Sequence[FuncOp], dims: Sequence[str], chip: Chip) -> Emitted:
    """LLVM IR for kernels that are called as `NativeCode` describes."""
    (whole,) = emit_parts(kernels, dims, chip, inf)
    return whole


def emit_parts(
    kernels: Sequence[FuncOp], dims: Sequence[str], chip: Chip, characters: float
) -> Iterator[Emitted]:
    """Modules to be linked together, each closed once it has that many characters.

    The failures of each include those of the ones before it.
    """
    waiting, failures, merger = deque(kernels), list[str](), Merger()
    while True:
        module, kernel_text, code = Module(chip), dict[str, str](), ""
        while waiting and len(code) < characters:
            kernel = waiting.popleft()
            text = KernelWriter(kernel, module, dims, failures).text()
            kernel_text[kernel.sym_name.data] = text
            code += merger.merged(text) + "\n"
        needed = chip if module.uses_extension else replace(chip, extension=None)
        text = _text(module, needed, code, merger)
        yield Emitted(text, kernel_text, tuple(failures), needed.features)
        if not waiting:
            return


def _text(module: Module, chip: Chip, code: str, merger: Merger) -> str:
    parts = [
        f'target triple = "{chip.triple}"\n',
        code.removesuffix("\n"),
        *merger.declarations(code),
        *module.shared.values(),
        f"attributes #0 = {{ {_attributes(chip)} }}\n",
    ]
    text = "\n".join(parts)
    return foreign.link(text, module.foreigns, chip) if module.foreigns else text


def _attributes(chip: Chip) -> str:
    attributes = f'nounwind "target-cpu"="{chip.cpu}" "tune-cpu"="{chip.tune}"'
    if chip.extension:
        attributes += f' "target-features"="+{chip.extension.feature}"'
    # Without this LLVM merges neighbouring scalar moves into vector ones.
    return attributes if chip.target.vector_bytes else f"noimplicitfloat {attributes}"


def compile_object(text: str, chip: Chip) -> bytes:
    """A position-independent object file that needs no symbol from outside."""
    return binding.object_code(text, chip.triple, chip.cpu)


def assembly(text: str, chip: Chip) -> str:
    return binding.assembly_code(text, chip.triple, chip.cpu)
