"""The table on an OpenCL device, under the schedules that real GPUs get."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from fusec import FusecError
from fusec.dialects.schedule import LocalTiles
from fusec.lowering.gpu import map_threads
from fusec.lowering.gpu.choice import Choice
from fusec.runtime.executable import Executable
from tests.e2e.case import Case
from tests.e2e.cases import CASES, elementwise
from tests.e2e.gpus import EXHAUSTIVE, TARGETS, plan_for
from tests.e2e.isolated import isolated_runner
from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded

VARIANTS = {
    "tiny": {"gpu": "tiny"},
    "device": {"gpu": None},
    "O0": {"opt_level": 0},
    "portable": {"gpu": "portable"},
    "wide": {"wide": True},
    "O1": {"opt_level": 1},
}
BY_NAME = {case.name: case for case in CASES}


def check(case, wide=False, **options):
    plan = plan_for(case, **options)
    case.check(isolated_runner(plan, wide))
    return plan


def rotation():
    """A driver takes a second to build a case. Maps are left out: they have the fewest choices."""
    if EXHAUSTIVE:
        return [(case.name, variant) for case in CASES for variant in VARIANTS]
    names = [case.name for case in CASES if case not in elementwise.CASES][::4]
    return [(name, list(VARIANTS)[n % len(VARIANTS)]) for n, name in enumerate(names)]


@pytest.mark.sampled(every=41, start=30)
@pytest.mark.parametrize("name", BY_NAME)
def test_sm_90(name):
    """Also through the runtime, whose tensors share one arena."""
    case = BY_NAME[name]
    plan = plan_for(case)
    executable = Executable(plan, None, None)
    case.check(isolated_runner(plan), executable.run)
    assert (case.gpu_kernels or case.kernels) in (None, len(executable.kernels))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "variant"), rotation())
def test_variant(name, variant):
    check(BY_NAME[name], **VARIANTS[variant])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aligned_product", "matmul_f32"])
def test_largest_tiles(name):
    """Only products too large for the table would be given these."""

    def choose(product, target):
        return Choice(
            replace(LocalTiles("", 128, 128, 8, 8, 8), across=product.columns[-1].name), ()
        )

    with patch.object(map_threads, "choose_tiles", side_effect=choose) as chosen:
        check(BY_NAME[name])
    chosen.assert_called_once()


@pytest.mark.slow
def test_an_unwritten_output_shows():
    plan = replace(plan_for(BY_NAME["few_long_rows"]), launches=())
    (sums,) = isolated_runner(plan)({"x": np.zeros((2, 70004), np.float32)}).values()
    assert np.isnan(sums).all()


@pytest.mark.slow
@seeded(6)
@given(random_cases(), st.sampled_from(["sm_90", "tiny", "portable"]))
def test_random_graph(case, gpu):
    note(case.source)
    check(case, gpu=gpu)


@pytest.mark.slow
def test_a_long_product_is_added_up_in_parts():
    """In one chain, the sum would be 0.2% off."""
    case = Case("long", "graph g(a: f32[m, k], b: f32[k, n]) { return a @ b }")
    a, b = np.full((1, 200_000), 0.1, np.float32), np.ones((200_000, 1), np.float32)
    np.testing.assert_allclose(Executable(plan_for(case, "tiny"))(a, b), [[20_000]], rtol=2e-5)


def test_attention_in_two_types_fits_the_local_memory():
    source = """graph g(q: f64[64, 256, 64], v: f32[64, 256, 64]) {
      return softmax(cast(q @ q.mT, f32)) @ v
    }"""
    (launch,) = plan_for(Case("mixed", source)).launches
    assert launch.local_bytes <= TARGETS["sm_90"].local_bytes


@pytest.mark.slow
def test_the_first_bad_index_is_reported():
    """The second `take` fails only on what the first gives in place of its bad element."""
    source = """graph g(t: i32[2], b: f32[9], i: i32[3]) {
      p = sort(take(t, i, axis=0))
      return take(b, p, axis=0)
    }"""
    executable = Executable(plan_for(Case("twice", source)))
    with pytest.raises(FusecError, match=r":2:.* extent 2"):
        executable(np.int32([-100, 1]), np.ones(9, np.float32), np.int32([1, 77, 1]))
