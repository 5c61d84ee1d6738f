"""The table on CUDA. The emulator takes a part of it, and an NVIDIA GPU all."""

import pytest
from hypothesis import given, note

from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.nvidia import ALGORITHMS, check_plan, cuda_plan, feeds_of, hopper
from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded

BY_NAME = {case.name: case for case in CASES}
SHARE = 1 if EXHAUSTIVE or hopper() else 3


@pytest.mark.sampled(every=13)
@pytest.mark.parametrize("name", list(BY_NAME)[::SHARE])
def test_table(name):
    case = BY_NAME[name]
    plan = cuda_plan(case)
    check_plan(case, plan)
    assert (case.gpu_kernels or case.kernels) in (None, len(plan.kernels))
    # An algorithm changes nothing where no kernel is on tensor cores.
    for algorithm in ALGORITHMS if feeds_of(plan) else ():
        check_plan(case, cuda_plan(case, algorithm=algorithm))


@pytest.mark.slow
@seeded(4)
@given(random_cases())
def test_random_graph(case):
    note(case.source)
    check_plan(case, cuda_plan(case))
