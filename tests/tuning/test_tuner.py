"""The measuring core, on plans that are given to it."""

from dataclasses import replace
from functools import cache
from itertools import cycle

import numpy as np
import pytest

import fusec
from fusec import pipeline
from fusec.options import Options, Tuning
from fusec.tuning import tuner as core
from fusec.tuning.bench import Agreement
from fusec.tuning.machine import Machine

FLOATS, INTEGERS = "x: f32[n, 40]", "x: i32[n, 40]"
TABLE = "x: f32[5, 8], i: i64[n]"


@cache
def compiled(body, inputs, target):
    source = fusec.parse(f"graph g({inputs}) {{\n y = {body}\n return y\n}}")
    return pipeline.compile_plan(source, Options(target, threads=1))


def plan(label, body="x * 2", inputs=FLOATS, target="cpu", **changes):
    return label, lambda: replace(compiled(body, inputs, target), name=label, **changes)


def raising(label, error):
    def build():
        raise error

    return label, build


def fastest(*candidates, seconds=60, sizes=(64,), key="key", agreement=None, **options):
    machine = Machine.of(Options(**{"threads": 1, **options}))
    samples = [{"n": size} for size in sizes]
    with core.Tuner(machine, Tuning(seconds, verbose=True), samples) as tuner:
        return tuner.fastest(key, "twice", dict(candidates), agreement or Agreement(1e-4))


def test_the_fastest_wins(clock, capsys):
    clock.prefer("c", "b")
    assert fastest(plan("a"), plan("c"), plan("b"), plan("d")) == "b"
    assert "twice: 4.00x as fast with b" in capsys.readouterr().err


@pytest.mark.parametrize(("cost", "winner"), [(0.98, "a"), (0.95, "b")])
def test_it_takes_a_clear_gain(clock, cost, winner):
    clock.seconds_of = lambda plan, _: cost if plan.name == "b" else 1
    assert fastest(plan("a"), plan("b")) == winner


def test_a_lucky_trial_does_not_win(clock):
    lucky = []

    def seconds_of(plan, _):
        lucky.extend([plan] if plan.name == "b" and not lucky else [])
        return 0.5 if any(plan is each for each in lucky) else 1

    clock.seconds_of = seconds_of
    assert fastest(plan("a"), plan("b")) == "a"
    assert lucky


def test_noise_on_the_default_does_not_unseat_it(clock):
    noise = cycle([1, 5, 5])
    clock.seconds_of = lambda plan, _: next(noise) if plan.name == "a" else 1.05
    assert fastest(plan("a"), plan("b")) == "a"


def test_a_winner_may_lose_at_neither_end(clock):
    costs = {("b", 1): 0.1, ("b", 64): 1.1, ("c", 1): 1.0, ("c", 64): 0.8}
    clock.seconds_of = lambda plan, inputs: costs.get((plan.name, len(inputs[0])), 1)
    assert fastest(plan("a"), plan("b"), plan("c"), sizes=(1, 64)) == "c"


def test_short_plans_are_repeated_in_one_call(clock):
    launches = []
    clock.seconds_of = lambda plan, _: launches.append(len(plan.launches)) or 1 / 64
    fastest(plan("a"), plan("b"))
    assert launches[0] == 1
    assert 60 <= launches[-1] <= 64


@pytest.mark.parametrize(
    ("inputs", "right", "wrong"),
    [
        (FLOATS, "x * 2", "x * 2.01"),
        (FLOATS, "log(x)", "log(x) * 2"),
        (FLOATS, "sum(sqrt(x), axis=1)", "sum(sqrt(x * 2), axis=1)"),
        (FLOATS, "where(x > 1, -1e30, x)", "where(x > 1, -1e30, x * 2)"),
        (INTEGERS, "x + 0", "x * x"),
        (TABLE, "take(x, i, axis=0)", "take(x, i * 0, axis=0)"),
    ],
)
def test_a_wrong_result_is_dropped(clock, capsys, inputs, right, wrong):
    clock.prefer("right", "wrong")
    candidates = plan("a", right, inputs), plan("wrong", wrong, inputs)
    assert fastest(*candidates, plan("right", right, inputs)) == "right"
    assert "dropped wrong: its result differs by" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_candidate_that_writes_nothing_is_dropped(clock, capsys, target):
    clock.prefer("idle")
    candidates = plan("a", target=target), plan("idle", target=target, launches=())
    assert fastest(*candidates, target=target) == "a"
    assert "dropped idle: its result differs" in capsys.readouterr().err


def test_padding_is_not_compared(clock):
    clock.prefer("b")
    candidates = plan("a"), plan("b", "concat([x[:, :37] * 2, x[:, 37:]], axis=1)")
    assert fastest(*candidates, agreement=Agreement(1e-4, {"y": 37})) == "b"
    assert fastest(*candidates, agreement=Agreement(1e-4, {"y": 38}), key="other") == "a"


def test_nothing_wins_where_nothing_can_be_checked(clock, capsys):
    clock.prefer("b", "c")
    assert fastest(*(plan(label, "log(-1 - x * x)") for label in "abc")) == "a"
    assert "dropped 2 candidates: the default cannot be measured" in capsys.readouterr().err


def test_it_survives_candidates_that_fail(clock, capsys):
    clock.prefer("last", "unloadable")
    broken = replace(compiled("x * 2", FLOATS, "opencl").code, text="not OpenCL C")
    first, last = plan("a", target="opencl"), plan("last", target="opencl")
    failing = raising("bug", KeyError("r7")), plan("unloadable", target="opencl", code=broken)
    assert fastest(first, *failing, last, target="opencl") == "last"
    report = capsys.readouterr().err
    assert "dropped bug: KeyError: 'r7'" in report
    assert "dropped unloadable: " in report


def test_a_second_run_builds_nothing(clock, capsys):
    clock.prefer("b")
    assert fastest(plan("a"), plan("b"), plan("c")) == "b"
    assert fastest(*(raising(label, SystemExit()) for label in "abc")) == "b"
    assert "0 candidates timed in 0.0 s, and 2 earlier" in capsys.readouterr().err


@pytest.mark.parametrize(
    "change", [{"key": "other"}, {"sizes": (1, 64)}, {"threads": 2}, {"target": "scalar"}, None]
)
def test_the_cache_is_by_kernel_sizes_device_and_version(clock, monkeypatch, change):
    clock.prefer("b")
    assert fastest(plan("a"), plan("b")) == "b"
    if change is None:
        monkeypatch.setattr(core, "fingerprint", lambda: "another version")
    clock.prefer("a")
    assert fastest(plan("a"), plan("b"), **change or {}) == "a"


def test_a_damaged_entry_is_measured_again(clock, tmp_path):
    fastest(plan("a"), plan("b"))
    (entry,) = (path for path in (tmp_path / "cache" / "tuning").iterdir() if path.is_file())
    entry.write_bytes(entry.read_bytes()[:-3])
    clock.prefer("b")
    assert fastest(plan("a"), plan("b")) == "b"


def test_the_next_run_goes_on_where_the_budget_ran_out(clock, capsys):
    clock.prefer("b", "c")
    candidates = plan("a"), plan("b"), plan("c")
    assert fastest(*candidates, seconds=0) == "a"
    assert fastest(*candidates, seconds=0.001) == "b"
    assert "the budget ran out before 1 candidate;" in capsys.readouterr().err
    assert fastest(*candidates, seconds=0.001) == "c"
    assert "budget" not in capsys.readouterr().err


def test_an_interruption_keeps_what_was_measured(clock):
    clock.prefer("b")
    with pytest.raises(KeyboardInterrupt) as raised:
        fastest(plan("a"), plan("b"), raising("c", KeyboardInterrupt()))
    assert "kept 1 new measurement" in raised.value.__notes__[0]
    clock.prefer("c")
    assert fastest(plan("a"), plan("b"), plan("c"), seconds=0) == "b"
    assert fastest(plan("a"), plan("b"), plan("c")) == "c"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    fastest(plan("a"), plan("b"), plan("c"))
    printed = capsys.readouterr()
    assert ("━" in printed.err and "50%" in printed.err) == is_terminal
    assert not printed.out


def test_data_lies_aligned(clock):
    addresses = []
    clock.seconds_of = lambda _, inputs: addresses.append(np.asarray(inputs[0]).ctypes.data) or 1
    fastest(plan("a"), plan("b"))
    assert {address % 64 for address in addresses} == {0}
