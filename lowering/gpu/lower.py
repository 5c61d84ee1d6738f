"""Lowers a scheduled `nest.kernel` through the skeleton that its schedule names."""

import re
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region

from fusec.dialects.attributes import Int
from fusec.dialects.base import check
from fusec.dialects.graph import model_of
from fusec.dialects.kernel import AllocOp, LaunchOp
from fusec.dialects.locations import merge_locations, short_name
from fusec.dialects.nest import KernelOp
from fusec.dialects.passes import Compilation, Statistics
from fusec.dialects.schedule import (
    GpuSchedule,
    LocalTiles,
    MatrixSoftmax,
    MatrixTiles,
    OnlineSoftmax,
    Teams,
    Transposing,
)
from fusec.dialects.term import Sweep
from fusec.lowering.gpu.attention import lower_attention
from fusec.lowering.gpu.contraction import lower_contraction
from fusec.lowering.gpu.frame import Frame
from fusec.lowering.gpu.mma.attention import lower_matrix_softmax
from fusec.lowering.gpu.mma.contraction import lower_matrix_tiles
from fusec.lowering.gpu.rows import lower_rows
from fusec.lowering.gpu.sweeps import lower_sweep
from fusec.lowering.gpu.transposing import lower_transposing
from fusec.lowering.launches import Lowered, Lowering


@dataclass(frozen=True)
class LowerToGpu(Lowering):
    name = "lower-to-gpu"

    def run(self, module: ModuleOp, compilation: Compilation, statistics: Statistics) -> None:
        super().run(module, compilation, statistics)
        for op in model_of(module).body.ops:
            for value in op.written if isinstance(op, LaunchOp) else ():
                assert isinstance(value.owner, AllocOp)
                value.owner.location = op.location  # Once launches merge, they cannot tell.

    def stem(self, kernel: KernelOp) -> str:
        """Drivers' logs and profilers show it, so it says what the source does."""
        name = short_name(merge_locations(stage.location for stage in kernel.stages))
        return "_".join(re.findall("[A-Za-z][A-Za-z0-9]*", name))

    def lower(self, kernel: KernelOp, symbol: str) -> Lowered:
        schedule = kernel.schedule
        check(isinstance(schedule, GpuSchedule), "map-threads runs before a kernel is lowered")
        assert isinstance(schedule, GpuSchedule)
        frame = Frame(kernel, schedule.threads)
        match schedule:
            case Teams() if isinstance(kernel.stages[0].nest.body, Sweep):
                lower_sweep(frame, schedule)
            case Teams():
                lower_rows(frame, schedule)
            case Transposing():
                lower_transposing(frame, schedule)
            case LocalTiles():
                lower_contraction(frame, schedule)
            case OnlineSoftmax():
                lower_attention(frame, schedule)
            case MatrixTiles():
                lower_matrix_tiles(frame, schedule)
            case MatrixSoftmax():
                lower_matrix_softmax(frame, schedule)
        frame.entry.add_op(ReturnOp())
        function = FuncOp(symbol, (frame.entry.arg_types, ()), Region(frame.entry))
        function.attributes["threads"] = Int(schedule.threads)
        if frame.resident:
            function.attributes["resident"] = Int(frame.resident)
        return Lowered(function, frame.tasks, 0, frame.temporaries, frame.builder.reach)
