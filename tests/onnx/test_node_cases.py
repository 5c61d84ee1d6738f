"""A part of ONNX's node cases. `python -m tests.onnx.node_cases` runs them all."""

from collections import Counter

import pytest

from tests.onnx.node_cases import cases, outcome

pytestmark = pytest.mark.slow

EVERY = 9


def test_a_part_of_them_passes_or_is_refused():
    """One test, because making the cases takes longer than running these."""
    outcomes = {name: outcome(name) for name in sorted(cases())[::EVERY]}
    assert {name: each for name, each in outcomes.items() if each[0] in ("wrong", "crashed")} == {}
    assert Counter(kind for kind, _ in outcomes.values())["passed"] >= 0.78 * len(outcomes)
