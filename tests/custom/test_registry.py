"""Names, states and installed packages."""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import cbor2
import numpy as np
import pytest

import fusec
from fusec import FusecError
from fusec.runtime import artifact, registry
from fusec.runtime.cpu import jit
from tests.custom.operations import SOFT_CAP, compiled, normal, operation, run_unfused

ROOT = Path(__file__).parents[2]
CAPPED = "x: f32[n]", "return 3 * tanh(x / 3)"


@dataclass(frozen=True)
class SoftCap(fusec.FusedOperation):
    name = "test.soft_cap"
    pattern = SOFT_CAP
    limit: float

    @classmethod
    def match(cls, segment):
        return cls(segment.inputs[1].value[()])

    def run(self, context, fallback):
        if context.dims["n"] == 1:
            run_unfused(self, context, fallback)
        else:
            context.outputs[0][...] = self.limit * np.tanh(context.inputs[0] / self.limit)


def check(executable):
    for x in normal(1), normal(9):
        np.testing.assert_allclose(executable(x), 3 * np.tanh(x / 3), rtol=1e-6)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_generated_kernels_keep_the_same_contract(target):
    signature = "x: f32[n, 8], y: f32[m]"
    executable = compiled(signature, "return softmax(x * 2), cumsum(y, 0)", target=target)
    facts = {(each.num_ops_fused, each.dimensions) for each in executable.operations}
    assert facts == {(2, ("n",)), (1, ("m",))}
    for each in executable.operations:
        kind = registry.find(each.name)
        assert issubclass(kind, fusec.FusedOperation)
        assert not kind.has_fallbacks
        assert kind.from_state(target, cbor2.loads(cbor2.dumps(each.to_state()))) == each
        each.run(context := Mock(), None)
        context.launch.assert_called_once_with(each)


def test_a_file_from_before_steps_had_counts_gets_them():
    executable = fusec.load(ROOT / "tests/runtime/artifacts/version1.fgx")
    counts = [len(kernel.operations) for kernel in executable.kernels]
    assert [each.num_ops_fused for each in executable.operations] == counts


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_state_and_fallbacks_are_saved_and_pickled(target, tmp_path):
    fusec.register(SoftCap)
    executable = compiled(*CAPPED, target=target)
    executable.save(tmp_path / "capped.fgx")
    for copy in fusec.load(tmp_path / "capped.fgx"), pickle.loads(pickle.dumps(executable)):
        (step,) = copy.operations
        assert (step, step.num_ops_fused, step.dimensions) == (SoftCap(3.0), 3, ("n",))
        assert copy.kernels == executable.kernels
        check(copy)


def test_a_stored_file_with_a_step_in_python_still_opens_and_runs():
    fusec.register(SoftCap)
    executable = fusec.load(path := ROOT / "tests/runtime/artifacts/version1_python.fgx")
    assert executable.operations == (SoftCap(3.0),)
    code = artifact.read(path).code
    if obstacle := jit.obstacle(code.triple, code.features):
        pytest.skip(obstacle)
    check(executable)


def test_a_saved_operation_is_found_by_name(tmp_path):
    fusec.register(SoftCap)
    executable = compiled(*CAPPED)
    executable.save(path := tmp_path / "capped.fgx")
    fusec.unregister(SoftCap.name)
    check(executable)
    with pytest.raises(FusecError, match=r"capped.fgx: .* 'test.soft_cap'.* register it"):
        fusec.load(path)

    operation(SOFT_CAP, SoftCap.name)  # It has no field `limit`.
    with pytest.raises(FusecError, match=r"'test.soft_cap' cannot restore its state: TypeError"):
        fusec.load(path)


@pytest.mark.parametrize("state", [b"", b"\xa1\x65limit", b"\xff", b"\xa1\x65limit\x03\x00"])
def test_a_state_that_does_not_decode_names_its_operation(state, tmp_path, monkeypatch):
    fusec.register(SoftCap)
    executable = compiled(*CAPPED)
    monkeypatch.setattr(registry, "encoded_state", lambda _: state)
    executable.save(tmp_path / "capped.fgx")
    with pytest.raises(FusecError, match=r"'test.soft_cap' cannot restore its state"):
        fusec.load(tmp_path / "capped.fgx")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"to_state": lambda _: np.ones(2)}, "cannot save its state: CBOR cannot hold .* ndarray"),
        ({"from_state": classmethod(lambda *_: None)}, "from_state returned NoneType"),
        ({"match": classmethod(lambda *_: True)}, "must return a Made, a list of them or None"),
        ({"match": classmethod(lambda *_: {}["key"])}, "failed in `match`: KeyError"),
    ],
)
def test_a_broken_contract_shows_when_the_model_is_compiled(members, message):
    operation(SOFT_CAP, **members)
    with pytest.raises(FusecError, match=f"'test.operation' .*{message}"):
        compiled(*CAPPED)


def test_what_cannot_be_registered():
    fusec.register(SoftCap)
    bare = type("Bare", (fusec.FusedOperation,), {"name": "bare", "pattern": SOFT_CAP})
    for kind, message in [
        (SoftCap, "'test.soft_cap' is registered twice"),
        (operation(SOFT_CAP, SoftCap.name, False), r"twice: .*SoftCap and .*Made"),
        (operation(SOFT_CAP, "fusec.launch", False), "'fusec.launch' is registered twice"),
        (operation(SOFT_CAP, "fusec.mine", False), "reserved"),
        (operation(SOFT_CAP, "a\nb", False), "Made needs a name"),
        (operation(None, "blind", False), "'blind' needs a pattern"),
        (bare, "'bare' needs a method `run` or `kernel`"),
        (SoftCap(1.0), "expected a subclass of fusec.FusedOperation"),
    ]:
        with pytest.raises(FusecError, match=message):
            fusec.register(kind)
    for name in "fusec.launch", "unknown":
        with pytest.raises(FusecError, match=f"no fused operation '{name}'"):
            fusec.unregister(name)


@pytest.mark.slow
def test_the_command_line_sees_an_installed_package(tmp_path):
    def command(*arguments, entries):
        info = tmp_path / "plugin-1.0.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[fusec.operations]\n{entries}\n")
        path = os.pathsep.join(map(str, (tmp_path, ROOT / "examples", *sys.path)))
        run = [sys.executable, "-m", "fusec", *arguments]
        result = subprocess.run(
            run, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
        )
        return result.returncode, result.stdout + result.stderr

    (tmp_path / "model.fg").write_text("graph g(x: f32[n, 99]) { return sort(x)[..., 49] }")
    (tmp_path / "plugin.py").write_text(
        "import fusec, custom_fusion\nfusec.register(custom_fusion.Median)\n"
    )
    by_class, by_module = "median = custom_fusion:Median", "all = plugin"
    status, text = command("compile", "model.fg", entries=f"{by_class}\n{by_module}")
    assert (status, "example.median" in text) == (0, True), text
    assert command("run", "model.fgx", entries=by_module)[0] == 0
    assert command("run", "model.fg", "--check", entries=by_class)[0] == 0
    status, text = command("run", "model.fgx", entries="")
    assert (status, "'example.median'" in text) == (1, True), text
    status, text = command("run", "model.fgx", entries="broken = absent:Thing")
    assert (status, "'broken' (absent:Thing): ModuleNotFoundError" in text) == (1, True), text


def test_slots_and_tuples_survive_in_a_state():
    @fusec.register
    @dataclass(frozen=True, slots=True)
    class Slotted(fusec.FusedOperation):
        name = "test.slotted"
        pattern = SOFT_CAP
        index: tuple = ()
        run = run_unfused

        @classmethod
        def match(cls, segment):
            return cls((0, [1, (2,)], {"a": [()]}))

    (step,) = pickle.loads(pickle.dumps(compiled(*CAPPED))).operations
    assert repr(step.index) == "(0, [1, (2,)], {'a': [()]})"
