"""Takes the zero points out of integer contractions, which leaves products of bytes.

    sum((a - p) * (b - q)) = sum(a * b) - q * sum(a) - p * (sum(b) - depth * q)

Integers wrap, so both sides have the same bits for any values.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from fusec.dialects import scalar, term
from fusec.dialects.analysis import Contraction, computes_of, is_constant, volume
from fusec.dialects.attributes import Tensor
from fusec.dialects.index import within
from fusec.dialects.nest import ComputeOp, Nest
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.term import Apply, Axes, Cast, Constant, Guard, Read, Term
from fusec.dtypes import DType
from fusec.lowering.cpu.dots import BYTES, multiplies
from fusec.lowering.tables import Tables, can_tabulate

I32 = DType.I32


@dataclass(frozen=True)
class ExpandZeroPoints(Pass):
    """It also gives each operand the signedness that the chip multiplies."""

    name = "expand-zero-points"
    takes = "nest.compute"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        expander = _Expander(compilation)
        for op in computes_of(module) if compilation.target.dot_factors else ():
            problem = Contraction.match(op.nest)
            if problem and problem.reduction.dtype is I32:
                before = op.definition
                expander.expand(op, problem)
                statistics.nodes_modified += op.definition != before


class _Centred(NamedTuple):
    """An operand, as bytes less a zero point that is the same all along the depth."""

    bytes: Term
    zero: Term

    @staticmethod
    def of(node: Term, depth: Axes) -> _Centred | None:
        match node:
            case Cast() if node.operand.dtype in BYTES:
                return _Centred(node.operand, _number(0))
            case Apply(op="add" | "sub", children=(x, shift)) if shift.axes.isdisjoint(depth):
                inner = _Centred.of(x, depth)
                shift = _minus(_number(0), shift) if node.op == "add" else shift
                return inner and _Centred(inner.bytes, _plus(inner.zero, shift))
            case Guard() if node.otherwise is _number(0):
                inner = _Centred.of(node.body, depth)
                return inner and inner.padded(node)
            case _:
                return None

    def padded(self, guard: Guard) -> _Centred | None:
        """Zeros around the operand are zero points around its bytes."""
        dtype, zero = self.bytes.dtype, self.zero
        byte = zero.operand if isinstance(zero, Cast) else term.cast(zero, dtype)
        if byte.dtype is not dtype or term.cast(byte, I32) is not zero or _needs_guard(zero):
            return None
        return _Centred(term.guard(guard.indices, self.bytes, byte), zero)

    def flipped(self) -> _Centred:
        """With the other signedness, which moves each byte by 128."""
        old = self.bytes.dtype
        new, top_bit = (DType.U8, -128) if old is DType.I8 else (DType.I8, 128)
        moved = term.cast(Apply("xor", (self.bytes, term.constant(top_bit, old))), new)
        return _Centred(moved, _minus(self.zero, _number(top_bit)))


def _needs_guard(root: Term) -> bool:
    """Whether it might read outside a tensor, if it were evaluated everywhere."""
    pairs = (zip(read.indices, read.tensor.shape, strict=True) for read in term.reads(root))
    inside = all(within(index, extent) for each in pairs for index, extent in each)
    return not inside or any(node.binds for node in term.walk(root))


class _Expander:
    def __init__(self, compilation: Compilation) -> None:
        self._target = compilation.target
        self._tables = Tables(compilation, "sums")
        self._sums: dict[Nest, SSAValue] = {}

    def expand(self, op: ComputeOp, problem: Contraction) -> None:
        row, column = (_Centred.of(x, problem.depth) for x in (problem.row, problem.column))
        if row is None or column is None:
            return
        pairs = product((row, row.flipped()), (column, column.flipped()))
        a, b = min(
            (x for x in pairs if multiplies(self._target, x[0].bytes.dtype, x[1].bytes.dtype)),
            key=_sums_at_run_time,
        )
        products = Apply("mul", (term.cast(a.bytes, I32), term.cast(b.bytes, I32)))
        total = term.reduce("sum", problem.depth, products)
        if b.zero is not _number(0):
            total = _minus(total, _times(b.zero, self._sum(op, a.bytes)))
        if a.zero is not _number(0):
            length = term.cast(term.position(volume(problem.depth)), I32)
            centred = _minus(self._sum(op, b.bytes), _times(length, b.zero))
            total = _minus(total, _times(a.zero, centred))
        op.nest = op.nest.with_reduction(total)

    def _sum(self, op: ComputeOp, operand: Term) -> Term:
        """Over the depth of `op`, as a tensor of its own."""
        axes, depth = tuple(a for a in op.nest.axes if a in operand.axes), op.nest.reduced
        total = term.reduce("sum", depth, term.cast(operand, I32))
        if can_tabulate(total):
            return self._tables.read(total, axes)
        if (nest := Nest(axes, axes, total).canonical()) not in self._sums:
            tensor = Tensor(I32, tuple(axis.extent for axis in axes))
            sums = ComputeOp.of(nest, tensor, op.location)
            Rewriter.insert_op(sums, InsertPoint.before(op))
            self._sums[nest] = sums.result
        return Read(self._sums[nest], axes)


def _sums_at_run_time(pair: tuple[_Centred, _Centred]) -> int:
    return sum(x.zero is not _number(0) and not is_constant(y.bytes) for x, y in (pair, pair[::-1]))


def _number(value: int) -> Term:
    return term.constant(value, I32)


def _folded(op: str, left: Term, right: Term) -> Term:
    if isinstance(left, Constant) and isinstance(right, Constant):
        return _number(
            scalar.apply(op, *(np.asarray(x.value, np.int32) for x in (left, right))).item()
        )
    return Apply(op, (left, right))


def _plus(left: Term, right: Term) -> Term:
    return right if left is _number(0) else _folded("add", left, right)


def _minus(left: Term, right: Term) -> Term:
    return left if right is _number(0) else _folded("sub", left, right)


def _times(left: Term, right: Term) -> Term:
    return right if right is _number(0) else _folded("mul", left, right)
