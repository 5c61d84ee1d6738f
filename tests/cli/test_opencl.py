"""`-t opencl`, on the default device and with none."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fusec.runtime import artifact
from fusec.runtime.gpu import discovery, opencl
from fusec.runtime.gpu.device import Unavailable
from tests.runtime import gpu_plans


@pytest.fixture
def device(fusec):
    artifact.write(gpu_plans.two_by_two(), "gpu.fgx")
    return discovery.find_device("opencl")


@pytest.fixture
def no_device(device, monkeypatch):
    def devices():
        raise Unavailable("no driver; get one")

    monkeypatch.setattr(discovery, "_found", {})
    monkeypatch.setattr(opencl, "devices", devices)


def test_targets_lists_devices_and_architectures(fusec, device):
    listing = fusec("targets").stdout
    assert re.search(r"^opencl +yes +yes", listing, re.MULTILINE)
    assert re.search(r"^sm_90 +132 +1024 +48 KiB", listing, re.MULTILINE)
    assert f"opencl device 0: {device}" in listing


def test_run_and_bench_say_which_device(fusec, device):
    result = fusec(f"run gpu.fgx --device {device.kind}")
    assert f"note: using {device}\n" in result.stderr
    assert "f32[8, 256]" in result.stdout
    assert f"over 7 calls on {device.name}\n" in fusec("bench gpu.fgx --runs 7").stdout
    assert f"0: {device}" in fusec("run gpu.fgx --device abacus", 1).stderr


def test_explain_shows_schedules_and_what_was_declined(fusec):
    Path("square.fg").write_text("graph g(a: f64[4096, 4096]) { return a @ a @ a }")
    fusec("compile square.fg -t opencl --arch portable")
    text = fusec("explain square.fgx").stdout
    kernel = json.loads(fusec("explain square.fgx --json").stdout)["kernels"][0]
    assert kernel["schedule"].startswith("local_tiles(")
    assert any("bytes of local memory" in reason for reason in kernel["declined"])
    assert f"schedule    {kernel['schedule']}\n  declined    {kernel['declined'][0]}\n" in text


def test_a_model_compiles_and_checks(fusec, device):
    assert f"note: using {device}\n" in fusec("compile model.fg -t opencl").stderr
    fusec("run model.fgx")
    fusec("run model.fg -t opencl --check")


def test_assembly_is_text_or_refused(fusec, device, monkeypatch):
    monkeypatch.setattr(device, "build", lambda text, wide: None)
    monkeypatch.setattr(device, "binary", lambda program: b".version 8.0\n\0")
    assert fusec("compile model.fg -t opencl --emit asm").stdout == ".version 8.0\n"
    monkeypatch.setattr(device, "binary", lambda program: b"\x7fELF\0\1")
    assert "no assembly" in fusec("compile model.fg -t opencl --emit asm", 1).stderr


@pytest.mark.usefixtures("no_device")
def test_without_a_device_it_compiles_but_does_not_run(fusec):
    result = fusec("compile model.fg -t opencl")
    assert result.stderr == "note: compiling for --arch portable, because no driver; get one\n"
    assert not fusec("compile model.fg -t opencl --arch sm_90a --emit fused").stderr
    for command in (
        "run model.fgx",
        "bench model.fg -t opencl",
        "run model.fg -t opencl --arch sm_90",
        "compile model.fg -t opencl --emit asm",
        "compile model.fg -t opencl --device gpu",
    ):
        assert fusec(command, 1).stderr == "error: no driver; get one\n"
    listing = fusec("targets").stdout
    assert re.search(r"^opencl +yes +no", listing, re.MULTILINE)
    assert "opencl: no driver; get one" in listing


@pytest.mark.slow
@pytest.mark.usefixtures("fusec")
def test_source_needs_neither_pyopencl_nor_llvm():
    script = "import sys; sys.modules.update(pyopencl=None, llvmlite=None); import fusec.__main__"
    command = [sys.executable, "-c", script, "compile", "model.fg", "-topencl", "--emit=source"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "kernel void" in result.stdout or "__kernel" in result.stdout
    assert "pip install 'fusec[opencl]'" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-t opencl --arch aarch64", "for opencl; choose from portable"),
        ("--arch sm_90", "sm_90 is a GPU; its targets are: opencl"),
        ("--device gpu", "For a GPU, compile for one of these targets: opencl"),
    ],
)
def test_options_of_the_other_family_are_refused(fusec, arguments, message):
    assert message in fusec(f"compile model.fg {arguments}", 1).stderr
    assert not Path("model.fgx").exists()
