"""Tuning whole models, through the API and the command line."""

from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec import FusecError, pipeline
from fusec.lowering.cpu.lower import LowerToCpu
from fusec.options import Options, Tuning
from fusec.runtime.gpu.device import Unavailable
from fusec.tuning import search
from tests.commands import invoke
from tests.e2e.case import Case, weight

pytestmark = pytest.mark.sampled(every=3)

LAYERS = Case(
    "layers",
    """graph layers(x: f32[n, 64]) {
      a = relu(x @ weight("a"))
      b = relu(a @ weight("b"))
      return b
    }""",
    weights={"a": weight(64, 64), "b": weight(64, 64)},
    runs=[{"n": 1}, {"n": 37}],
)
SOFTMAX = Case("softmax", "graph g(x: f32[n, 300]) {\n return softmax(x * 2)\n}", runs=[{"n": 5}])
THREE = "graph g(a: f32[64, 64], b: f32[512, 256], c: f32[64, 64]) {\n return -a, exp(b), -c\n}"
AT_64 = Tuning(sizes={"n": 64}, verbose=True)


def fused_text(case, tune, target="cpu"):
    options = Options(target, weights=case.weight_data(), tune=tune)
    return pipeline.emit(fusec.parse(case.source), options, "fused")


@pytest.mark.parametrize(
    ("target", "decision"), [("cpu", "registers"), ("scalar", "height"), ("opencl", "registers")]
)
def test_winning_choices_add_up(clock, moves, capsys, target, decision):
    moves((decision, 1), ("depth", 1))
    clock.prefer(f"[{decision} = 1]", f"[{decision} = 1, depth = 1]")
    deep = Case(
        "deep",
        'graph g(x: f32[n, 3000]) {\n return relu(x @ weight("w"))\n}',
        weights={"w": weight(3000, 48)},
        runs=[{"n": 1}, {"n": 37}],
    )
    deep.check(deep.compile(target=target, tune=AT_64).run)
    assert "dropped" not in capsys.readouterr().err
    assert f"prefer [{decision} = 1, depth = 1]" in fused_text(deep, AT_64, target)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "scalar", "opencl"])
def test_the_unfused_fallback_can_win(clock, moves, target):
    moves(None)
    clock.prefer(search.UNFUSED)
    tuned = SOFTMAX.compile(target=target, tune=AT_64)
    SOFTMAX.check(tuned.run)
    unfused = SOFTMAX.compile(target=target, opt_level=0)
    assert [each.name for each in tuned.kernels] == [each.name for each in unfused.kernels]
    assert len(tuned.kernels) > len(SOFTMAX.compile(target=target).kernels)


@pytest.mark.slow
def test_kernels_are_measured_in_their_layouts(clock, moves, capsys):
    """Channels last, padded rows, and a dimension that stands alone in no input of a kernel."""
    moves(None)
    clock.prefer(search.UNFUSED)
    case = Case(
        "layouts",
        """graph g(x: f32[n, 4, 6, 6]) {
          a = relu(conv(x, weight("a"), padding=1))
          b = reshape(relu(conv(a, weight("b"))), [n * 16, 75])
          c = tanh(b @ weight("c"))
          return tanh(c @ weight("d"))
        }""",
        weights={
            "a": weight(16, 4, 3, 3),
            "b": weight(75, 16, 3, 3),
            "c": weight(75, 267),
            "d": weight(267, 300),
        },
        runs=[{"n": 3}],
    )
    assert " order [" in fused_text(case, None)
    assert " pitch " in fused_text(case, None)
    case.check(case.compile(tune=Tuning(sizes={"n": 2}, verbose=True)).run)
    report = capsys.readouterr().err
    assert report.count("as fast with no fusion") == len(case.compile().kernels)


def test_a_split_reduction_has_no_fallback(clock, moves):
    moves(None)
    fusec.compile(fusec.parse("graph g(x: f32[n]) {\n return sqrt(sum(x * x))\n}"), tune=True)
    assert not clock.calls


def test_where_nothing_wins_the_code_is_the_same(moves, clock):
    moves(("registers", 1), None)
    assert fused_text(LAYERS, AT_64) == fused_text(LAYERS, None)
    assert {"[registers = 1]", search.UNFUSED} <= set(clock.calls)


def test_kernels_take_turns_and_those_alike_share_one(clock, moves):
    moves(("lanes", 1), ("lanes", 2))
    order = {}

    def seconds_of(plan, inputs):
        order[len(inputs[0]), plan.name] = None
        return 0.5 if plan.name == "[lanes = 1]" else 1

    clock.seconds_of = seconds_of
    text = pipeline.emit(fusec.parse(THREE), Options(tune=Tuning()), "fused")
    assert [each for each in order if each[1] != search.DEFAULT] == [
        (rows, f"[lanes = {rank}]") for rank in (1, 2) for rows in (512, 64)
    ]
    assert text.count("prefer [lanes = 1]") == 3


def test_a_choice_that_changes_nothing_is_not_timed(clock, moves):
    moves(("registers", 1), ("lanes", 1), ("depth", 1))
    SOFTMAX.compile(tune=AT_64)
    assert set(clock.calls) == {search.DEFAULT, "[lanes = 1]"}


def test_a_schedule_that_fails_to_build_is_dropped(clock, moves, monkeypatch, capsys):
    moves(("lanes", 1), ("lanes", 2))
    clock.prefer("[lanes = 2]", "[lanes = 1]")
    lower = LowerToCpu.lower

    def faulty(self, kernel, symbol):
        assert kernel.prefer.rank("lanes") != 1, "out of registers"
        return lower(self, kernel, symbol)

    monkeypatch.setattr(LowerToCpu, "lower", faulty)
    SOFTMAX.check(SOFTMAX.compile(tune=AT_64).run)
    report = capsys.readouterr().err
    assert "dropped [lanes = 1]: AssertionError: out of registers" in report
    assert "as fast with [lanes = 2]" in report


def test_another_model_finds_the_same_kernel_in_the_cache(clock, moves):
    moves(("lanes", 1), None)
    clock.prefer("[lanes = 1]")
    one = "graph one(x: f32[99, 64], i: i64[50]) {\n y = exp(take(x, i, axis=0))\n return y\n}"
    other = "\n\ngraph other(table: f32[99, 64], j: i64[50]) { return exp(take(table, j, axis=0)) }"
    fusec.compile(fusec.parse(one), tune=True)
    assert "prefer" in pipeline.emit(fusec.parse(other), Options(tune=Tuning(0)), "fused")


@pytest.mark.slow
def test_only_a_finished_search_is_repeatable(moves):
    moves(("lanes", 1), ("lanes", 2))

    def is_repeatable(seconds):
        options = Options(tune=Tuning(seconds, {"n": 8}))
        return pipeline.compile_model(fusec.parse(SOFTMAX.source), options).is_repeatable

    assert [is_repeatable(seconds) for seconds in (0.001, 0, 60, 0)] == [False, False, True, True]


def test_the_api_is_quiet(moves, capsys, clock):
    moves(("lanes", 1))
    SOFTMAX.compile(tune=True)
    assert clock.calls
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tune": 5}, "tune must be True or False, or a fusec.Tuning"),
        ({"tune": Tuning(-1)}, "must be 0 or more seconds, not -1"),
        ({"tune": Tuning(float("nan"))}, "must be 0 or more seconds, not nan"),
        ({"tune": Tuning("9")}, "must be 0 or more seconds, not '9'"),
        ({"tune": Tuning(sizes=[3])}, "must be a dict of sizes or ranges"),
        ({"tune": Tuning(sizes={"n": 1.5})}, "the size to tune 'n' for must be an integer"),
        ({"tune": Tuning(sizes={"n": (1, 2, 3)})}, "or the lowest and the highest"),
        ({"tune": Tuning(sizes={"n": (9, 2)})}, "goes from 9 down to 2"),
        ({"tune": Tuning(sizes={"m": 1})}, "no dimension named 'm'; the dimensions are: n"),
        ({"tune": Tuning(sizes={"n": 1}), "dims": {"n": 2}}, "'n', which is fixed"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(FusecError, match=message):
        SOFTMAX.compile(**options)


def test_code_that_cannot_run_here_is_not_tuned(monkeypatch):
    foreign = "aarch64" if Options().chip.is_x86 else "x86-64-v3"
    with pytest.raises(FusecError, match=f"cannot tune for {foreign}, whose code does not run"):
        SOFTMAX.compile(arch=foreign, tune=True)

    def no_device(_):
        raise Unavailable("no OpenCL driver is installed")

    monkeypatch.setattr("fusec.options.find_device", no_device)
    with pytest.raises(FusecError, match="cannot tune for opencl without a device: no OpenCL"):
        SOFTMAX.compile(target="opencl", arch="sm_90", tune=True)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.fg").write_text(SOFTMAX.source)
    return invoke


def test_the_command_reports_and_saves_the_winner(command, clock, moves):
    moves(("lanes", 1), None)
    clock.prefer(search.UNFUSED)
    report = command("compile m.fg --tune --tune-dim n=2..16").stderr
    assert "1 of 1 distinct kernel changed; 2 candidates timed" in report
    assert "at n=2 and at n=16" in report
    assert "2.00x and 2.00x as fast with no fusion" in report
    saved = fusec.load("m.fgx")
    assert len(saved.kernels) > 1
    np.testing.assert_allclose(saved(np.ones((3, 300), np.float32)), 1 / 300, rtol=1e-6)
    assert "--tune cannot apply" in command("run m.fgx --tune-seconds 1", 2).stderr


def test_ctrl_c_interrupts_the_command_and_keeps_its_measurements(command, clock, moves):
    moves(("lanes", 1), ("lanes", 2))

    def seconds_of(plan, _):
        if plan.name == "[lanes = 2]":
            raise KeyboardInterrupt
        return 0.5 if plan.name == "[lanes = 1]" else 1

    clock.seconds_of = seconds_of
    assert "kept 1 new measurement" in command("compile m.fg --tune-dim n=8", 130).stderr
    assert not Path("m.fgx").exists()
    later = command("compile m.fg --tune-dim n=8 --tune-seconds 0 --emit fused")
    assert "prefer [lanes = 1]" in later.stdout


@pytest.mark.parametrize(
    "option",
    ["--tune-dim n", "--tune-dim n=1..", "--tune-dim n=1 --tune-dim n=2", "--tune-seconds -1"],
)
def test_wrong_usage(command, option):
    assert option.split()[0] in command(f"compile m.fg {option}", 2).stderr
