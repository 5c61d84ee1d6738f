"""The command line on the target `stablehlo`, with jax and without."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest

from fusec import fingerprint
from tests.commands import invoke
from tests.stablehlo.programs import check_lookup, inputs, write_lookup

MODEL = "lookup.fg -t stablehlo"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lookup(tmp_path)


@pytest.mark.slow
def test_only_running_needs_jax():
    script = """
import sys
sys.modules["jax"] = None
from click.testing import CliRunner
from fusec.cli import main
for command in sys.argv[1:]:
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    print(result.exit_code, result.output.splitlines()[-1])
"""
    working = [f"compile {MODEL}", f"compile {MODEL} --emit source", "explain lookup.fgx"]
    working += [f"export {MODEL} -o out"]
    failing = [f"run {MODEL}", "bench lookup.fgx", f"compile {MODEL} --emit asm"]
    command = [sys.executable, "-c", script, *working, *failing]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line[0] for line in lines] == ["0"] * len(working) + ["1"] * len(failing)
    assert all(line.endswith("pip install 'fusec[stablehlo]'") for line in lines[len(working) :])


def test_run_and_bench_name_their_device(device):
    result = invoke(f"run {MODEL} --check --device {device.kind}")
    assert f"using {device}" in result.stderr
    assert result.stdout.count(" ok") == 2

    invoke(f"compile {MODEL}")
    np.savez("in.npz", **inputs())
    assert f"using {device}" in invoke("run lookup.fgx -i in.npz -o out.npz").stderr
    check_lookup(np.load("out.npz"))
    assert f"over 2 calls on {device.name}" in invoke("bench lookup.fgx --runs 2").stdout
    assert f"0: {device}" in invoke(f"run {MODEL} --device abacus", status=1).stderr


def test_the_source_says_what_each_blank_is():
    text = invoke(f"compile {MODEL} --emit source").stdout
    blank, *_ = (line.split()[1] for line in text.splitlines() if line.endswith(" is n"))
    assert f"tensor<{blank}x4xf32>,  // input x" in text
    assert "// take at lookup.fg:3" in text
    assert "${" not in invoke(f"compile {MODEL} --emit source --dim n=3").stdout


def test_asm_is_what_xla_made_of_it(device):
    assert "fusion(" in invoke(f"compile {MODEL} --emit asm --dim n=3").stdout
    assert "fix n with --dim" in invoke(f"compile {MODEL} --emit asm", status=1).stderr


def test_explain_shows_one_module():
    assert "4 operations in one module for stablehlo" in invoke(f"explain {MODEL}").stdout
    document = json.loads(invoke(f"explain {MODEL} --json").stdout)
    (kernel,) = document["kernels"]
    assert [each["name"] for each in kernel["operations"]] == ["take", "mul", "add", "add"]
    assert "func.func @main" in kernel["code"]
    assert "simplify" in [each["name"] for each in document["passes"]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compile --arch sm_90", "arch cannot apply to target 'stablehlo'"),
        ("compile --algorithm tma", "algorithm cannot apply"),
        ("compile --tune", "tune cannot apply"),
        ("compile --emit fused", "has no level 'fused'"),
        ("explain --profile", "only kernels for the CPU or a GPU can be profiled"),
    ],
)
def test_what_xla_decides_cannot_be_asked_for(command, message):
    assert message in invoke(f"{command} {MODEL}", status=1).stderr


def test_plans_are_cached_by_target_and_precision(device, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("FUSEC_CACHE_PLANS")
    monkeypatch.setattr(fingerprint, "_IMPORTED_NS", time.time_ns())  # despite edits meanwhile
    for command, is_cached in [
        (f"compile {MODEL}", False),
        (f"run {MODEL} --check", True),
        (f"compile {MODEL} --precision tf32", False),
        ("compile lookup.fg", False),
    ]:
        assert ("came from the cache" in invoke(command).stderr) == is_cached
