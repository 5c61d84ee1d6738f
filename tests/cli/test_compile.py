import re
import sys
from pathlib import Path

import numpy as np
import pytest

from fusec import load


def test_compile_writes_beside_the_source_and_reports(fusec):
    result = fusec("compile model.fg")
    assert [argument.shape for argument in load("model.fgx").inputs] == [("batch", 3), ("batch",)]
    assert "relu" in result.stdout
    assert re.search(r"layer: \d+ operations in \d kernels? \(\d fusions?\) for cpu", result.stdout)
    assert re.search(r"memory: .* of weights, .* of arena at batch=8", result.stdout)
    assert "wrote model.fgx" in result.stdout
    assert not result.stderr


def test_options_reach_the_compiler(fusec):
    np.savez("other.npz", w=np.full(3, 2, np.float32))
    fusec("compile model.fg -o fused.fgx")
    fusec("compile model.fg -o plain.fgx -O0 -t scalar --dim batch=1 --weights other.npz")
    plain = load("plain.fgx")
    assert len(plain.kernels) > len(load("fused.fgx").kernels)
    assert plain.inputs[0].shape == (1, 3)
    assert plain(np.ones((1, 3), np.float32), np.zeros(1, np.int64))[0].tolist() == [[3, 3, 3]]


@pytest.mark.parametrize(
    ("level", "text"),
    [
        ("graph", "graph."),
        ("fused", "nest."),
        ("kernel", "kernel."),
        ("source", "define "),
        ("asm", "ret"),
    ],
)
def test_emit_prints_the_level_alone(fusec, level, text):
    result = fusec(f"compile model.fg --emit {level} --stats")
    assert text in result.stdout
    assert "modified" in result.stderr
    assert "modified" not in result.stdout
    assert not Path("model.fgx").exists()


def test_emit_can_write_a_file(fusec):
    assert not fusec("compile model.fg --emit graph -o graph.mlir").stdout
    assert Path("graph.mlir").read_text() == fusec("compile model.fg --emit graph").stdout


def test_stats_and_dump_cover_the_same_passes(fusec):
    heading, *rows = (
        fusec("compile model.fg --stats --dump a/b").stdout.split("\n\n")[0].split("\n")
    )
    assert heading.split() == ["pass", "fused", "modified", "removed", "time"]
    names = [f"{number:02}-{row.split()[0]}.mlir" for number, row in enumerate(rows, 1)]
    assert sorted(path.name for path in Path("a/b").glob("*.mlir")) == names


def test_an_imported_file_is_not_overwritten(fusec):
    Path("top.fg").write_text('import "middle.fg"\ngraph g() { return 1 }')
    Path("middle.fg").write_text('import "model.fg"')
    assert "would overwrite" in fusec("run top.fg -o model.fg", 1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_need_not_be_utf8(fusec):
    Path("model.fg").rename("\udcff.fg")
    fusec("compile \udcff.fg --dump passes")


@pytest.mark.slow
def test_code_for_another_chip_is_written_but_not_run(fusec):
    architectures = fusec("targets").stdout.split("\n\n")[2].splitlines()
    foreign = next(line.split()[0] for line in reversed(architectures) if "no: " in line)
    fusec(f"compile model.fg --arch {foreign}")
    assert "cannot run this code" in fusec("run model.fgx", 1).stderr


def test_an_error_in_the_source_starts_with_its_place(fusec):
    Path("bad.fg").write_text("graph f(x: f32[2]) {\n  return y  # [bold]:smile:[/x]\n}\n")
    result = fusec("compile bad.fg", 1)
    assert result.stderr.startswith("bad.fg:2:10: error: ")
    assert "[bold]:smile:[/x]" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.fg", "absent.fg"),
        (".", "directory"),
        ("model.onnx", "cannot read model.onnx"),
        ("pair.fgx", "already compiled"),
        ("model.fg -t hip --arch sm_90", "unknown architecture 'sm_90' for hip"),
        ("model.fg --tune-dim bach=1", "did you mean 'batch'"),
        ("model.fg --precision tf32", "it is for GPUs"),
        ("model.fg --algorithm simple", "it is for GPUs"),
        ("model.fg --arch sm_86", "sm_86 is a GPU"),
        ("model.fg -t cuda --arch gfx90a", "choose from sm_75"),
        ("model.fg --device 3", "no device"),
        ("model.fg --arch z80", "z80"),
        ("model.fg --dim bach=1", "bach"),
        ("model.fg --weights absent.npz", "absent.npz"),
        ("model.fg -o no/such.fgx", "cannot write no/such.fgx"),
        ("model.fg -o model.fg", "would overwrite"),
        ("model.fg -o w.npz", "would overwrite"),
        ("model.fg --dump model.fg", "model.fg: File exists"),
    ],
)
def test_bad_input_has_status_1(fusec, arguments, message):
    result = fusec(f"compile {arguments}", 1)
    assert message in result.stderr
    assert not result.stdout
