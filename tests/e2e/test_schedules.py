"""The schedules of other chips, run on this one between guard pages."""

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from tests.e2e.case import Case
from tests.e2e.cases import CASES
from tests.e2e.cpus import TARGETS, plan_for
from tests.e2e.guarded import guarded_runner
from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded


def check(case, target):
    plan = plan_for(case, target)
    case.check(guarded_runner(plan, at_end=True), guarded_runner(plan, at_end=False))


@pytest.mark.sampled(every=19, start=18)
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
