"""The long hunt itself: what it draws, what it catches and what it prints."""

import os
import signal
from dataclasses import replace

import pytest

from tests.e2e import hunt
from tests.e2e.case import Case
from tests.e2e.random_graphs import FORMULAS, STEPS


def test_every_step_and_feature_is_drawn():
    drawn = set().union(*(hunt.Trial("cpu", seed).features for seed in range(300)))
    assert drawn >= {step.__name__ for step in STEPS + FORMULAS} - {"peaks"}
    assert drawn >= {"f16", "bf16", "f64", "integer types", "NaN", "full tiles", "shared value"}
    assert drawn >= {f"{kind} dimension of {n}" for kind in ("named", "fixed") for n in (0, 1)}


def test_a_wrong_result_is_caught(monkeypatch):
    trial = hunt.Trial("cpu", 0)
    trial.case = Case("right", "graph g(x: f32[5]) { return x + 1 }")
    wrong = replace(trial.case, source=trial.case.source.replace("1", "2")).compile()
    monkeypatch.setattr(hunt, "Executable", lambda *_: wrong)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        trial.check()


def die_at_seed_1(target, seed):
    if seed == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"a feature"}, None


def test_a_crash_fails_only_its_graph(monkeypatch, capsys):
    monkeypatch.setattr(hunt, "attempt", die_at_seed_1)
    with pytest.raises(SystemExit, match=r"failed: \[1\]"):
        hunt.main(["cpu", "--count", "3"])
    printed = capsys.readouterr().out
    assert hunt.Trial("cpu", 1).case.source in printed
    assert printed.endswith("2 of 3 graphs passed on cpu, with:\n      2 a feature\n")
