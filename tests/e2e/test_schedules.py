"""The schedules of other chips, run on this one between guard pages.

With tiny caches, small tensors are cut into as many tiles and blocks as large ones are. Each
schedule runs in an instruction set of its width, if this machine has one.
"""

from dataclasses import replace
from unittest.mock import patch

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from fusec import pipeline
from fusec.compiler import fg
from fusec.dialects.target import Target
from fusec.dtypes import DType
from fusec.lowering.cpu import blocking, bypass, tile
from fusec.lowering.llvm import ARCHITECTURES, find_chip
from fusec.runtime.cpu import jit
from tests.e2e.case import Case
from tests.e2e.cases import CASES
from tests.e2e.guarded import guarded_runner
from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded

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


def check(case, target):
    with (
        patch.multiple(bypass, SHARED_CACHE=2048, L2S_IN_SHARED_CACHE=0, FEWEST_TASKS=1),
        patch.object(pipeline.Options, "chip", chip_for(TARGETS[target])),
        patch.object(tile, "TASK_WORK", 16),
        patch.multiple(blocking, TASK_CYCLES=0, NEGLIGIBLE_CYCLES=0),
    ):
        options = pipeline.Options(weights=case.weight_data())
        plan = pipeline.compile_plan(fg.parse(case.source), options)
    case.check(guarded_runner(plan, at_end=True), guarded_runner(plan, at_end=False))


@pytest.mark.sampled(every=19)
@pytest.mark.parametrize(
    ("case", "target"),
    [
        pytest.param(case, target, id=f"{case.name}-{target}")
        for number, case in enumerate(CASES)
        for target in [list(TARGETS)[number % len(TARGETS)]]
    ],
)
def test_case(case, target):
    check(case, target)


@pytest.mark.parametrize("target", TARGETS)
def test_strided_loads_under_a_mask_known_in_advance(target):
    check(Case("short", "graph g(x: f32[4, 2], v: f32[2, 1]) { return x @ v }"), target)


@pytest.mark.parametrize("target", TARGETS)
def test_masked_loads_that_feed_a_masked_sum(target):
    source = "graph g(x: f32[500, 13], v: f32[13]) { return sum(x * v, axis=1) }"
    check(Case("short_rows", source), target)


@pytest.mark.slow
@seeded(25)
@given(random_cases(), st.sampled_from(list(TARGETS)))
def test_random_graph(case, target):
    note(case.source)
    check(case, target)
