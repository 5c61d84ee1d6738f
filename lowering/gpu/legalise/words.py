"""Keeps bools and numbers of 8 and 16 bits in 32-bit words, where memory has no narrower type."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from fusec.dialects import kernel
from fusec.dialects.attributes import Int
from fusec.dialects.kernel import WORD, BufferType, Lanes, element_of
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.gpu.legalise.folding import Scalar
from fusec.lowering.gpu.legalise.pruning import prune
from fusec.lowering.gpu.legalise.rewriting import (
    Address,
    ends_of,
    kernels_of,
    replacing,
    shared_arrays,
)


@dataclass(frozen=True)
class PackWords(Pass):
    """Tensors keep their types and their bytes. A private array has a register for each element."""

    name = "pack-words"
    takes = "kernel."

    def is_for(self, target: Target) -> bool:
        return not target.has_pointers

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        for function in kernels_of(module):
            if narrow := [x for x in shared_arrays(function) if element_of(x).bytes < WORD.bytes]:
                for array in narrow:
                    _Packed(array).rewrite_accesses()
                function.update_function_type()
                prune(function)
                statistics.nodes_modified += 1


class _Packed:
    def __init__(self, array: SSAValue) -> None:
        self._dtype = element_of(array)
        self._parts = WORD.bytes // self._dtype.bytes
        if isinstance(made := array.owner, kernel.ArrayOp):
            made.size = Int(-(-made.size.data // self._parts))
        self._array = Rewriter.replace_value_with_new_type(array, BufferType(WORD))
        self._accesses = [use.operation for use in self._array.uses]
        self._is_atomic = any(map(self._stores_parts, self._accesses))
        """Then its type is the single word, and no access is wider."""

    def _stores_parts(self, op: Operation) -> bool:
        if isinstance(op, kernel.CopyOp):
            return not op.loads and op.width.data < self._parts
        return isinstance(op, kernel.StoreOp)

    def rewrite_accesses(self) -> None:
        for op in self._accesses:
            if isinstance(op, kernel.ForeignOp):  # The printer refuses it.
                continue
            with replacing(op) as builder:
                if isinstance(op, kernel.LoadOp):
                    op.result.replace_all_uses_with(self._load(Scalar(builder, op.offset)))
                elif isinstance(op, kernel.StoreOp):
                    self._store(op.value, Scalar(builder, op.offset))
                else:
                    assert isinstance(op, kernel.CopyOp)
                    copy = self._copy_in if op.loads else self._copy_out
                    copy(builder, *ends_of(builder, op), op.width.data)

    def _word(self, offset: Scalar) -> Address:
        return Address(self._array, offset // self._parts)

    def _part(self, word: SSAValue, position: Scalar) -> SSAValue:
        op = kernel.PartOp.make((word, position.value), Lanes(self._dtype).type)
        return position.builder.append(op)[0]

    def _load(self, offset: Scalar) -> SSAValue:
        return self._part(self._word(offset).load(), offset % self._parts)

    def _store(self, value: SSAValue, offset: Scalar) -> None:
        place = (offset // self._parts).value, (offset % self._parts).value
        offset.builder.emit(kernel.StorePartOp, value, self._array, *place)

    def _copy_in(self, builder: GpuBuilder, source: Address, target: Address, width: int) -> None:
        if width < self._parts:
            for lane in range(width):
                target.after(lane).store(self._load(source.offset + lane))
            return
        words, count = self._word(source.offset), width // self._parts
        if count > 1 and not self._is_atomic:
            words.copy_to(words := _registers(builder, count), count)
        for number in range(count):
            word = words.after(number).load()
            for position in range(self._parts):
                part = self._part(word, source.offset.like(position))
                target.after(number * self._parts + position).store(part)

    def _copy_out(self, builder: GpuBuilder, source: Address, target: Address, width: int) -> None:
        values = [source.after(lane).load() for lane in range(width)]
        if width < self._parts:
            for lane, value in enumerate(values):
                self._store(value, target.offset + lane)
            return
        first, count = self._word(target.offset), width // self._parts
        words = _registers(builder, count) if count > 1 and not self._is_atomic else first
        for number in range(count):
            parts = values[number * self._parts :][: self._parts]
            (word,) = builder.append(kernel.WordOp.make(parts, Lanes(WORD).type))
            words.after(number).store(word)
        if words is not first:
            words.copy_to(first, count)


def _registers(builder: GpuBuilder, count: int) -> Address:
    array = builder.array("private", WORD, count, "words")
    return Address(array, Scalar(builder, builder.index(0)))
