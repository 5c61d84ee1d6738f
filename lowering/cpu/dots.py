"""Turns sums of products of bytes into sums of dot products, which take several steps at once.

The operands become words of 32 bits, so every later pass treats the contraction as it does
one of floats, with a quarter or a half of the depth.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from fusec.dialects import term
from fusec.dialects.analysis import (
    Contraction,
    by_stride,
    computes_of,
    largest_read,
    offset,
    typical,
)
from fusec.dialects.index import Axis, ceil_div, round_up
from fusec.dialects.nest import ComputeOp
from fusec.dialects.passes import Compilation, Pass, Statistics
from fusec.dialects.target import Target
from fusec.dialects.term import Axes, Cast, Change, Dot, Term, Widen, Word
from fusec.dtypes import DType
from fusec.lowering.tables import Tables, can_tabulate
from fusec.lowering.weights import erase_unused_weights

BYTES = DType.I8, DType.U8


def multiplies(target: Target, left: DType, right: DType) -> bool:
    """Whether its dot products take these bytes, in either order. Wider factors hold any."""
    factors = target.dot_factors
    return bool(factors and (factors[0].bytes > 1 or factors in ((left, right), (right, left))))


@dataclass(frozen=True)
class GroupDepth(Pass):
    name = "group-depth"
    takes = "nest.kernel"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        if (factors := compilation.target.dot_factors) is None:
            return
        grouper = _Grouper(compilation, factors)
        for stage in computes_of(module):
            problem = Contraction.match(stage.nest)
            pair = _bytes_of(problem) if problem else None
            if problem and pair and multiplies(compilation.target, *(x.dtype for x in pair)):
                grouper.group(stage, problem, pair)
                statistics.nodes_modified += 1
        statistics.nodes_removed += erase_unused_weights(module)


def _bytes_of(problem: Contraction) -> tuple[Term, Term] | None:
    match problem.row, problem.column:
        case Cast(dtype=DType.I32, operand=row), Cast(operand=column):
            return (row, column) if row.dtype in BYTES and column.dtype in BYTES else None
        case _:
            return None


class _Grouper:
    def __init__(self, compilation: Compilation, factors: tuple[DType, DType]) -> None:
        self._factors, self._length = factors, DType.I32.bytes // factors[0].bytes
        self._tables = Tables(compilation, "words")

    def group(self, stage: ComputeOp, problem: Contraction, pair: tuple[Term, Term]) -> None:
        axis, part = self._axis_to_group(problem), Axis("part", self._length)
        number = Axis(axis.name, ceil_div(axis.extent, self._length))
        position = number * self._length + part
        change = Change({axis: position}, {axis: (number,)})

        def word_of(operand: Term, factor: DType) -> Term:
            zero = term.constant(0, operand.dtype)
            padded = term.guard([axis.extent - 1 - position], change.of_term(operand), zero)
            if not can_tabulate(word := Word(part, padded)):
                return Word(part, term.cast(padded, factor))
            # A weight keeps its size, and is widened as it is read if it has to be.
            stored = self._tables.read(word, _in_memory_order(word))
            return stored if factor is operand.dtype else Widen(operand.dtype, stored)

        if (pair[1].dtype, pair[0].dtype) == self._factors:
            pair = pair[1], pair[0]
        dot = Dot(self._factors, tuple(map(word_of, pair, self._factors)))
        stage.nest = stage.nest.with_reduction(
            term.reduce("sum", change.of_axes(problem.depth), dot)
        )

    def _axis_to_group(self, problem: Contraction) -> Axis:
        """The one that needs least padding, and then the one that the rows lie along."""

        def growth(axis: Axis) -> float:
            extent = typical(axis.extent)
            return typical(round_up(extent, self._length)) / extent

        read = largest_read(problem.row)
        return min(reversed(by_stride(problem.depth, offset(read) if read else 0)), key=growth)


def _in_memory_order(word: Word) -> Axes:
    (read,) = term.reads(word)
    return by_stride(sorted(word.axes, key=str), offset(read))
