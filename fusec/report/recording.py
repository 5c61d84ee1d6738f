"""Keeps what the page shows of a compilation, as passes rewrite the module in place."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from fusec.compiler.nest_passes.from_graph import GraphToNest
from fusec.dialects.analysis import kernels_of
from fusec.dialects.graph import RequireOp, WeightOp, model_of
from fusec.dialects.kernel import LaunchOp
from fusec.dialects.locations import Origin, lines_in, origins
from fusec.dialects.passes import Statistics
from fusec.lowering.launches import Lowering
from fusec.pipeline import Stage
from fusec.report.changes import Run, changes
from fusec.report.printing import Pieces, SteadyPrinter


class Node(NamedTuple):
    """An operation of the finished graph."""

    origins: list[Origin]
    text: str
    operands: list[int]
    lines: list[tuple[str, int]]


class Recording:
    def __init__(self) -> None:
        self._start(ModuleOp([]))

    def _start(self, module: ModuleOp) -> None:
        self.module = module
        self.pieces: Pieces = {}
        """Of the module as it is now."""
        self.origins = dict.fromkeys(x for op in module.walk() for x in origins(op.location))
        """Before any pass."""
        self.passes: list[tuple[Statistics, list[Run]]] = []
        self.graph: dict[int, Node] = {}
        """By the numbers that locations carry."""
        self.nests: dict[SSAValue, str] = {}
        """For each tensor in memory, the `nest.kernel` that writes it."""
        self._printer, self._unlowered = SteadyPrinter(), list[str]()

    def observe(self, stage: Stage) -> None:
        if stage.last is None:  # An ONNX model may be compiled again, with more of it fixed.
            self._start(stage.module)
        before, self.pieces = self.pieces, self._printer.pieces(stage.module)
        if stage.last:
            self.passes.append((stage.last, changes([*before.values()], [*self.pieces.values()])))
        ops = list(model_of(stage.module).body.ops)
        if self._unlowered:
            launches = (op for op in ops if isinstance(op, LaunchOp))
            for launch, text in zip(launches, self._unlowered, strict=True):
                self.nests.update(dict.fromkeys(launch.written, text))
            self._unlowered = []
        following = next(iter(stage.remaining), None)
        if isinstance(following, GraphToNest) or not (following or self.graph):
            self._keep_graph(ops)
        elif isinstance(following, Lowering):
            self._unlowered = [self.pieces[op] for op in kernels_of(stage.module)]

    def _keep_graph(self, ops: list[Operation]) -> None:
        numbers: dict[SSAValue, int] = {x: n for n, op in enumerate(ops) for x in op.results}
        self.graph = {
            number: Node(
                origins(op.location),
                self.pieces[op],
                [numbers[value] for value in op.operands if value in numbers],
                list(lines_in(op.location)),
            )
            for number, op in enumerate(ops)
            if not isinstance(op, WeightOp | RequireOp)
        }
