"""Replaces one access to memory at a time, in a kernel that is already built."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import kernel
from fusec.lowering.gpu.builder import GpuBuilder
from fusec.lowering.gpu.legalise.folding import Operand, Scalar


def kernels_of(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.ops if isinstance(op, FuncOp) and "threads" in op.attributes]


def shared_arrays(function: FuncOp) -> list[SSAValue]:
    """Those that several threads reach."""
    made = (op.result for op in function.walk() if isinstance(op, kernel.ArrayOp))
    return [*function.args, *(each for each in made if kernel.space_of(each) == "local")]


@contextmanager
def replacing(op: Operation) -> Generator[GpuBuilder]:
    """What is built takes the place of `op`. It leaves unused values for `prune`."""
    block = Block()
    yield GpuBuilder(block, threads=1)
    Rewriter.inline_block(block, InsertPoint.before(op))
    Rewriter.erase_op(op)


class Address(NamedTuple):
    array: SSAValue
    offset: Scalar

    def after(self, elements: Operand) -> "Address":
        return Address(self.array, self.offset + elements)

    def load(self) -> SSAValue:
        type = kernel.Lanes(kernel.element_of(self.array)).type
        return self.offset.builder.append(kernel.LoadOp.make(self._operands, type))[0]

    def store(self, value: SSAValue) -> None:
        self.offset.builder.emit(kernel.StoreOp, value, *self._operands)

    def copy_to(self, target: "Address", width: int) -> None:
        if width == 1:
            target.store(self.load())
        else:
            places = self.array, self.offset.value, target.array, target.offset.value
            self.offset.builder.emit(kernel.CopyOp, *places, width=width)

    @property
    def _operands(self) -> tuple[SSAValue, ...]:
        return self.array, self.offset.value, self.offset.like(1).value


def ends_of(builder: GpuBuilder, copy: kernel.CopyOp) -> tuple[Address, Address]:
    """The source and the target."""
    return (
        Address(copy.source, Scalar(builder, copy.source_offset)),
        Address(copy.target, Scalar(builder, copy.target_offset)),
    )
