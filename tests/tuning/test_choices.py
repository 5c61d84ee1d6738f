"""Whatever the tuner may choose gives the reference's result, at sizes that it never measured.

FUSEC_EXHAUSTIVE=1 takes every case of the table.
"""

from random import Random

import pytest

from fusec.dialects.preferences import DECISIONS
from fusec.options import Tuning
from fusec.tuning import search
from fusec.tuning.tuner import Tuner
from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE

pytestmark = pytest.mark.slow

NAMES = {
    "cpu": {"encoder_layer", "residual_network", "attention_causal", "gradients_1d", "long_sums"},
    "opencl": {"attention_causal", "few_long_rows"},
}
RUNS = [
    pytest.param(case, target, id=f"{case.name}-{target}")
    for target, names in NAMES.items()
    for case in CASES
    if EXHAUSTIVE or case.name in names
]


@pytest.fixture
def check(monkeypatch, moves):
    def check(case, target, chosen):
        moves(*chosen)
        monkeypatch.setattr(Tuner, "fastest", lambda _, key, title, labels, *more: [*labels][-1])
        case.check(case.compile(target=target, tune=Tuning()).run)

    return check


@pytest.mark.parametrize(("case", "target"), RUNS)
def test_random_ranks(check, case, target):
    known = search.GPU_MOVES if target == "opencl" else search.CPU_MOVES
    check(case, target, Random(case.name).sample([move for move in known if move], 6))


@pytest.mark.parametrize(("case", "target"), RUNS)
def test_no_fusion(check, case, target):
    check(case, target, [None])


def test_the_search_tries_every_decision():
    assert {move[0] for move in (*search.CPU_MOVES, *search.GPU_MOVES) if move} == set(DECISIONS)
