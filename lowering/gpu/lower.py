"""Lowers a scheduled `nest.kernel` through the skeleton that its schedule names."""

import re
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region

from fusec.dialects.attributes import Int
from fusec.dialects.base import check, merge_locations, origins, short_name
from fusec.dialects.bindings import bindings_of
from fusec.dialects.graph import model_of
from fusec.dialects.kernel import LaunchOp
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
from fusec.dialects.target import Target
from fusec.dialects.term import Sweep
from fusec.errors import FusecError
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
            if isinstance(op, LaunchOp):
                _check_bindings(op, compilation.target)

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


def _check_bindings(launch: LaunchOp, target: Target) -> None:
    """Fusion adds nothing to a kernel that is full, but one operation alone may be too much."""
    if (needed := bindings_of(launch.buffers, target)) <= target.most_buffers:
        return
    operation = next(reversed(origins(launch.location)), "a copy")
    problem = f"it needs {needed} buffers, and this target binds {target.most_buffers} at a time"
    if target.buffer_bytes and needed > len(launch.buffers):
        problem += f", of {target.buffer_bytes:,} bytes each; work on smaller tensors, or"
    else:
        problem += ";"
    raise FusecError(f"{operation}: {problem} compile for another target")
