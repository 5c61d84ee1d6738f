"""`fusec explain`, with and without `--profile`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from fusec.profiling import measuring
from fusec.profiling.peaks import Peaks
from fusec.runtime import artifact
from fusec.runtime.cpu import jit
from tests.onnx.text_models import model

ARTIFACTS = Path(__file__).parents[1] / "runtime/artifacts"
PROFILE = "--profile --runs 2"
HEADINGS = ["time", "share", "GFLOP/s", "GB/s", "of peak", "bound", "tasks", "output", "function"]


@pytest.fixture(autouse=True)
def known_peaks(monkeypatch):
    monkeypatch.setattr(measuring, "measure_peaks", lambda threads: Peaks(100e9, 10e9))


def table(result):
    lines = result.stdout.split("\n\n")[0].splitlines()
    headings, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines)
    return [dict(zip(headings, row, strict=False)) for row in rows]


def test_without_a_profile_it_lists_kernels_and_writes_nothing(fusec):
    assert "relu" in fusec("explain model.fg").stdout
    assert not Path("model.fgx").exists()
    assert "in 2 kernels" in fusec("explain pair.fgx").stdout
    assert "'m'" in fusec("explain pair.fgx --dim m=1", status=1).stderr


def test_it_describes_each_kernel_and_ends_with_passes_and_the_arena(fusec):
    Path("g.fg").write_text("graph g(x: f32[n, 8]) {\n  s = cumsum(x * 2, axis=1)\n  return -s\n}")
    first, second, passes, totals = fusec("explain g.fg").stdout.split("\n\n")
    title, *lines = second.splitlines()
    fields = dict(re.split(r"\s{2,}", line.strip()) for line in lines if line[2] != " ")
    assert title == "kernel 1: neg (elementwise)"
    assert list(fields) == ["operations", "inputs", "outputs", "schedule", "estimate", "not fused"]
    assert (fields["operations"], fields["inputs"]) == ("neg (g.fg:3)", "s")
    assert fields["not fused"].startswith("with kernel 0, at s: not inlined, as scan makes")
    assert "mul, cumsum (g.fg:2)" in first and "saves 4 KiB" in first
    assert re.search(r"^inline +1 +1 +1 ", passes, re.MULTILINE)
    assert totals.endswith("4 KiB of arena at n=128\n")
    fusec("compile g.fg")
    assert fusec("explain g.fgx --dim n=256").stdout.endswith("8 KiB of arena at n=256\n")


def test_a_name_cannot_move_the_cursor(fusec):
    proto = model("g (float[4] x) => (float[4] y) { y = Exp(x) }")
    proto.graph.name = proto.graph.node[0].name = "a\x1b[2J\nb"
    onnx.save(proto, "g.onnx")
    assert fusec("explain g.onnx").stdout.count("a\\x1b[2J\\nb") == 2


def test_a_profile_sets_measurements_beside_estimates(fusec):
    document = json.loads(fusec(f"explain model.fg {PROFILE} --json").stdout)
    found, whole = (
        [kernel["profile"] for kernel in document["kernels"]],
        document["profile"]["total"],
    )
    for each in (*found, whole):
        assert each["speedup"] == pytest.approx(each["unfused_seconds"] / each["seconds"])
    assert whole["estimated_seconds"] == pytest.approx(sum(x["estimated_seconds"] for x in found))
    headings = fusec(f"explain model.fg {PROFILE}").stdout.split("\n\n")[1].splitlines()[0]
    assert "estimated speed-up  measured gain" in headings


def test_json_has_kernels_and_passes(fusec, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_PLANS", "1")
    fusec("compile model.fg")
    document = json.loads(fusec("explain model.fg --json --stats").stdout)
    assert set(document) == {"kernels", "passes"}
    assert document["kernels"][0]["operations"][0]["file"] == "model.fg"
    fields = {"name", "nodes_fused", "nodes_modified", "nodes_removed", "seconds"}
    assert set(document["passes"][0]) == fields
    assert json.loads(fusec("explain model.fg --json").stdout)["passes"]
    assert json.loads(fusec("explain model.fgx --json").stdout) == document | {"passes": []}


def test_a_profile_has_each_launch_and_a_total(fusec):
    result = fusec(f"explain model.fg {PROFILE} -O0 --dim batch=5 --threads 1")
    *rows, total = table(result)
    assert list(rows[0]) == ["id", *HEADINGS, "kernel"]
    assert [row["id"] for row in rows] == ["0", "1", "2", "3"]
    assert {row["output"] for row in rows} == {"f32[5, 3]", "f32[5]"}
    assert (total["id"], total["share"], total["bound"]) == ("total", "100.0%", "memory")
    assert "an ordinary call takes" in result.stdout
    assert "medians of 2 calls on 1 thread" in result.stdout
    assert "100.0 GFLOP/s of f32 FMA, 10.0 GB/s of memory" in result.stdout


def test_groups(fusec):
    Path("twice.fg").write_text("graph g(x: f32[64]) { return -exp(exp(x)) }")
    rows = table(fusec(f"explain twice.fg {PROFILE} -O0 --group"))
    assert {row["id"]: row["launches"] for row in rows} == {"0": "2", "2": "1", "total": "3"}


def test_json_has_the_figures_at_the_sizes_of_the_run(fusec):
    Path("m.fg").write_text("graph g(a: f32[n, 64], b: f32[64, 256]) { return a @ b }")
    fusec("compile m.fg")
    document = json.loads(fusec(f"explain m.fgx {PROFILE} --json --dim n=500").stdout)
    (kernel,), whole = document["kernels"], document["profile"]
    found = kernel["profile"]
    assert (found["flops"], found["bytes"]) == (2 * 500 * 64 * 256, 4 * (500 * 320 + 64 * 256))
    assert (found["output"], found["bound"], found["share"]) == ("f32[500, 256]", "fma", 1)
    assert found["share_of_peak"] == pytest.approx(found["flops"] / found["seconds"] / 100e9)
    assert (whole["dims"], whole["runs"]) == ({"n": 500}, 2)
    assert whole["peaks"] == {"flops_per_second": 100e9, "bytes_per_second": 10e9}
    assert whole["total"].items() <= found.items()
    assert whole["functions"] == [{"kernels": [0]} | found]


def test_an_onnx_variant(fusec):
    text = "g (float[n, 6] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }"
    onnx.save(model(text), "g.onnx")
    np.savez("to.npz", to=np.array([-1, 3]))
    assert table(fusec(f"explain g.onnx {PROFILE} -i to.npz"))[0]["output"] == "f32[16, 3]"


def test_an_old_file_has_times_and_dashes(fusec):
    code = artifact.read(Path(shutil.copy(ARTIFACTS / "version1.fgx", "."))).code
    if obstacle := jit.obstacle(code.triple, code.features):
        pytest.skip(obstacle)
    first, *_, total = table(fusec(f"explain version1.fgx {PROFILE}"))
    unknown = ["GFLOP/s", "GB/s", "of peak", "bound"]
    assert [heading for heading in HEADINGS if first[heading] == "-"] == [*unknown, "output"]
    assert [heading for heading in total if total[heading] == "-"] == unknown


def test_empty_tensors(fusec):
    assert table(fusec(f"explain model.fg {PROFILE} --dim batch=0"))[-1]["id"] == "total"


@pytest.mark.slow
@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_a_gpu_is_profiled_too(fusec, target):
    Path("two.fg").write_text("graph g(x: f32[n, 8]) { return cumsum(exp(x) * 2, axis=1) - 1 }")
    document = json.loads(fusec(f"explain two.fg -t {target} --profile --runs 1 --json").stdout)
    assert [kernel["profile"]["flops"] for kernel in document["kernels"]] == [192, 64]
    assert document["profile"]["device"]
    assert document["profile"]["unfused_call_seconds"] > 0


@pytest.mark.parametrize("option", ["--group", "--runs 3", "--seed 0", "--input x=x.npy"])
def test_options_that_need_a_profile(fusec, option):
    message = f"{option.split()[0]} applies only with --profile"
    assert message in fusec(f"explain model.fg {option}", status=2).stderr
