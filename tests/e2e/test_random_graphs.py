"""Random graphs against the reference. tests/fuzzing.py says how to draw more of them."""

import pytest
from hypothesis import given, note

from tests.e2e.random_graphs import random_cases
from tests.fuzzing import seeded

pytestmark = pytest.mark.slow


@seeded(100)
@given(random_cases())
def test_graph_passes(case):
    note(case.source)
    case.check(case.optimised_reference())


@seeded(25)
@given(random_cases())
def test_fused_and_unfused(case):
    note(case.source)
    case.check(case.compile(opt_level=0).run, case.compile(opt_level=2).run)
