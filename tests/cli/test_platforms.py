"""The targets on a machine that has none of their packages, or none of their drivers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fusec.targets import CHECKS, TARGETS
from tests.e2e.shaders import SHADER_TARGETS, device_of

NEEDS = {
    "hip": ("hip", "__global__"),
    "metal": ("Metal", "kernel void"),
    "vulkan": ("vulkan", "#version 450"),
    "webgpu": ("wgpu", "@compute"),
    "stablehlo": ("jax", "stablehlo."),
}
"""Each target's package, and a sign of its language."""


@pytest.mark.sampled(every=5)
@pytest.mark.parametrize("target", NEEDS)
def test_compiling_needs_no_package_and_running_names_it(fusec, target):
    package, sign = NEEDS[target]
    script = f"""
import sys
sys.modules["{package}"] = None
from click.testing import CliRunner
from fusec.cli import main
for command in ("compile --emit source", "compile", "export -o out", "run"):
    name, *options = command.split()
    result = CliRunner().invoke(main, [name, "g.fg", "-t", "{target}", *options])
    print("status", result.exit_code, result.output)
"""
    Path("g.fg").write_text("graph g(x: f32[n, 8]) { return softmax(x) }")
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.findall(r"^status (\d)", printed, re.MULTILINE) == ["0", "0", "0", "1"]
    assert sign in printed and Path("g.fgx").exists() and Path("out/g.json").exists()
    assert f"pip install 'fusec[{target}]'" in printed.rpartition("status 1")[2]


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("target", SHADER_TARGETS)
def test_a_missing_driver_gives_the_command(fusec, target):
    if sys.platform != "linux":
        pytest.skip("wgpu has other drivers there")
    command = [sys.executable, "-m", "fusec", "run", "model.fg", "-t", target]
    hidden = dict.fromkeys(
        ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(Path("none.json").resolve())
    )
    result = subprocess.run(command, env=os.environ | hidden, capture_output=True, text=True)
    assert result.returncode == 1
    assert "conda install -c conda-forge mesa-lavapipe" in result.stderr


def test_vulkan_prints_its_spirv_or_asks_for_glslang(fusec, monkeypatch):
    device_of("vulkan")
    command = "compile model.fg -t vulkan --arch portable --emit asm"
    assert "EntryPoint GLCompute" in fusec(command).stdout
    monkeypatch.setenv("PATH", "")
    assert "apt install glslang-tools" in fusec(command, 1).stderr


def test_targets_and_the_docs_say_alike_what_has_run(fusec):
    listing = fusec("targets").stdout
    page = (Path(__file__).parents[2] / "docs" / "platforms.md").read_text()
    for target in TARGETS:
        assert re.search(f"^{target} +{re.escape(CHECKS[target])}$", listing, re.MULTILINE)
        assert f"| `{target}` | {CHECKS[target].lower()} |" in page.lower()
