"""`fusec export -t stablehlo`, run by a host that knows nothing of fusec."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import fusec
from tests.commands import invoke
from tests.stablehlo.programs import check_lookup, compiled, inputs, lookup, write_lookup

HOST = Path(__file__).parents[2] / "examples/export/jax_host.py"


@pytest.fixture
def call(device):
    return runpy.run_path(str(HOST))["call"]


@pytest.mark.slow
def test_a_process_without_fusec_runs_it(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lookup(tmp_path)
    invoke("export lookup.fg -t stablehlo -o out")
    assert sorted(x.name for x in Path("out").iterdir()) == [
        "lookup.bin",
        "lookup.json",
        "lookup.mlir",
    ]

    np.savez("in.npz", **inputs(6))
    script = f"import sys; sys.modules['fusec'] = None\n{HOST.read_text()}"
    subprocess.run([sys.executable, "-c", script, "out/lookup.json", "in.npz", "y.npz"], check=True)
    check_lookup(np.load("y.npz"), 6)


def test_the_host_learns_of_a_bad_index(call, tmp_path):
    *_, description = fusec.export(lookup(), tmp_path)
    with pytest.raises(SystemExit, match=r"take at .* out of range"):
        call(description, inputs() | {"ids": np.array([0, 5, 0])})


def test_sizes_are_worked_out_and_required(call, tmp_path):
    weights = {"w": np.array([[[0.5, -2, 4]]], bfloat16), "none": np.zeros((0, 1, 1), bfloat16)}
    source = """graph g(x: bf16[1, 1, n]) {
      y = conv(x, weight("w"), stride=2)
      none = weight("none")
      return y, none
    }"""
    exe = compiled(source, weights=weights)
    *_, description = fusec.export(exe, tmp_path)
    x = np.arange(8).reshape(1, 1, 8).astype(bfloat16)

    outputs = call(description, {"x": x})
    assert_array_equal(outputs["y"], np.array([[[6, 11, 16]]], bfloat16), strict=True)
    assert outputs["none"].shape == (0, 1, 1)
    with pytest.raises(SystemExit, match="conv"):
        call(description, {"x": x[..., :1]})


def test_fixed_sizes_leave_plain_stablehlo(tmp_path):
    module, *_ = fusec.export(lookup(dims={"n": 3}), tmp_path, "table")
    assert module.name == "table.mlir"
    assert "tensor<3x4xf32>" in module.read_text()
    assert "${" not in module.read_text()


def test_it_replaces_only_an_earlier_export(tmp_path):
    module, *_ = fusec.export(lookup(), tmp_path)
    fusec.export(lookup(dims={"n": 3}), tmp_path)
    module.write_text("// mine")
    with pytest.raises(fusec.FusecError, match="which no export wrote"):
        fusec.export(lookup(), tmp_path)
    assert module.read_text() == "// mine"
