"""A cache of each test's own, and a clock that only the candidates' calls move."""

from dataclasses import replace

import pytest

from fusec.tuning import bench, duel, machine, search, tuner


class Clock:
    def __init__(self):
        self.now, self.calls = 0.0, []
        self.seconds_of = lambda plan, inputs: 1.0
        """For one pass through a plan, in milliseconds. Its name is its candidate's label."""

    def __call__(self):
        return self.now

    def prefer(self, *labels):
        """Each of these is faster than those before it, and all are faster than the others."""
        order = {label: 0.5 / 2**position for position, label in enumerate(labels)}
        self.seconds_of = lambda plan, inputs: order.get(plan.name, 1.0)


class Clocked:
    def __init__(self, runner, clock):
        self.runner, self.clock = runner, clock

    def __getattr__(self, name):
        return getattr(self.runner, name)

    def execute_into(self, values, out):
        plan = self.runner.plan
        passes = len(plan.launches) // len(plan.kernels) or 1
        self.clock.calls.append(plan.name)
        self.clock.now += passes * self.clock.seconds_of(plan, values) / 1000
        return self.runner.execute_into(values, out)


@pytest.fixture(autouse=True)
def clock(monkeypatch, tmp_path):
    clock, load, build = Clock(), machine.Machine.load, search._Search._plan
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path / "cache"))
    for module in (bench, duel, tuner):
        monkeypatch.setattr(module, "perf_counter", clock)
    monkeypatch.setattr(machine.Machine, "load", lambda *args: Clocked(load(*args), clock))

    def labelled(self, label):
        plan = build(self, label)
        return plan and replace(plan, name=label)

    monkeypatch.setattr(search._Search, "_plan", labelled)
    return clock


@pytest.fixture
def moves(monkeypatch):
    """Narrows the search, which keeps a test quick."""

    def narrow(*moves):
        monkeypatch.setattr(search, "CPU_MOVES", moves)
        monkeypatch.setattr(search, "GPU_MOVES", moves)

    return narrow
