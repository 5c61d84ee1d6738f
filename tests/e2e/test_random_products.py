"""Random products, convolutions and attentions on tensor cores, each with a random schedule.

tests/fuzzing.py says how to draw more of them.
"""

from unittest.mock import patch

import pytest
from hypothesis import assume, given, note
from hypothesis import strategies as st

from fusec.lowering.gpu.choice import Choice
from tests.e2e.case import EXACT, ROUNDED, Case, whole
from tests.e2e.isolated import isolated_runner
from tests.e2e.nvidia import cuda_device, cuda_plan, feeds_of
from tests.e2e.random_products import Program, any_schedule, attention, convolution, product
from tests.fuzzing import seeded

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("make", [product, convolution, attention])
@seeded(6)
@given(random=st.randoms(use_true_random=True))
def test_random(make, random):
    dtype = random.choice(["f16", "bf16"] + ["f32"] * (make is not attention))
    case = make(Program(random, dtype))
    arch, wide = random.choice(["sm_90a"] * 6 + ["sm_80", "sm_86"]), random.random() < 0.2
    options = {
        "algorithm": random.choice(["tma"] * 4 + ["specialised", "simple", None]),
        "opt_level": random.choice([0, 1, 2, 2, 2]),
        "precision": random.choice(["tf32", "f16"]) if dtype == "f32" else None,
    }
    note(f"{case.source}\n{case.runs} {arch} {wide=} {options}")
    with patch.object(Choice, "preferred", any_schedule(random)):
        plan = cuda_plan(case, arch, **options)
    assume(feeds_of(plan))
    note([kernel.schedule for kernel in plan.kernels])
    case.check(isolated_runner(plan, wide, device=cuda_device(arch)))


def check_with_first(suits, case, **options):
    def preferred(choice, _):
        return next(filter(suits, [choice.schedule, *choice.runners_up]))

    with patch.object(Choice, "preferred", preferred):
        plan = cuda_plan(case, **options)
    case.check(isolated_runner(plan, device=cuda_device()))


def test_rows_that_threads_do_not_divide():
    source = "graph g(a: f32[40, 16], b: f32[16, 190]) { return a @ relu(b) }"
    case = Case("wide", source, EXACT, {"a": whole(), "b": whole()})
    check_with_first(lambda x: x.columns == 192, case, algorithm="specialised", precision="tf32")


def test_tiles_that_threads_do_not_divide():
    source = """graph g(q: f16[64, 32], k: f16[200, 32], v: f16[48, 200]) {
      return attention(q, k, v.T)
    }"""
    check_with_first(lambda x: x.mix.depth == 32, Case("odd", source, ROUNDED), algorithm="simple")
