"""The CPUs that cases are scheduled for. This one then runs those schedules.

With tiny caches, small tensors are cut into as many tiles and blocks as large ones are. Each
schedule runs in an instruction set of its width, if this machine has one.
"""

from dataclasses import replace
from unittest.mock import patch

from fusec import pipeline
from fusec.compiler import fg
from fusec.dialects.target import Target
from fusec.dtypes import DType
from fusec.lowering.cpu import blocking, bypass, tile
from fusec.lowering.llvm import ARCHITECTURES, find_chip
from fusec.runtime.cpu import jit

I8, U8, I16 = DType.I8, DType.U8, DType.I16
TARGETS = {
    "avx2": Target(
        vector_bytes=32,
        registers=16,
        l1_bytes=512,
        l2_bytes=8192,
        threads=7,
        dot_factors=(I16, I16),
    ),
    "avx512": Target(
        vector_bytes=64,
        registers=32,
        l1_bytes=8192,
        l2_bytes=65536,
        threads=64,
        dot_factors=(U8, I8),
    ),
    "neon": Target(
        vector_bytes=16, registers=32, l1_bytes=1024, l2_bytes=4096, threads=3, dot_factors=(I8, I8)
    ),
}


def chip_for(target):
    for chip in map(find_chip, ARCHITECTURES):
        runs_here = not jit.obstacle(chip.triple, chip.features)
        if runs_here and chip.target.vector_bytes == target.vector_bytes:
            return replace(chip, target=target)
    return replace(find_chip(None), target=target)


def plan_for(case, target, opt_level=2, observe=None):
    with (
        patch.multiple(bypass, SHARED_CACHE=2048, L2S_IN_SHARED_CACHE=0, FEWEST_TASKS=1),
        patch.object(pipeline.Options, "chip", chip_for(TARGETS[target])),
        patch.object(tile, "TASK_WORK", 16),
        patch.multiple(blocking, TASK_CYCLES=0, NEGLIGIBLE_CYCLES=0),
    ):
        options = pipeline.Options(weights=case.weight_data(), opt_level=opt_level)
        return pipeline.compile_plan(fg.parse(case.source), options, observe)
