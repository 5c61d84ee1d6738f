"""`fusec-opt --resume` takes each file of `--dump` on to the IR that the compiler reached."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusec
from fusec import FusecError
from fusec.opt import FusecOpt
from tests.commands import invoke
from tests.custom.test_registry import SoftCap
from tests.onnx.text_models import model, normal

# Passes fold, round and pack these weights, and one is narrowed because of its values.
SOURCE = """weights "w.npz"
graph g(x: f32[n, 16]) { return softmax(x @ (weight("a") * 2).T) @ weight("whole") }"""
ONNX = """g (float[n, 16] x) => (float[n, 16] y) {
  t = Transpose(a)
  p = MatMul(x, t)
  y = Softmax(p)
}"""


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.fg").write_text(SOURCE)
    np.savez("w.npz", a=normal(16, 16), whole=normal(16, 16).round())
    onnx.save(model(ONNX, a=normal(16, 16)), "m.onnx")


def dumped(arguments):
    invoke(f"compile {arguments} --dump steps")
    return sorted(Path("steps").glob("*.mlir"))


def opt(path, *arguments):
    FusecOpt([str(path), *arguments, "--print-debuginfo", "-o", "out.mlir"]).run()
    return Path("out.mlir").read_text().strip()


def ir_of(path):
    return "builtin.module" + path.read_text().partition("builtin.module")[2].rstrip()


COMPILATIONS = (
    "m.fg --arch x86-64-v3 --threads 3",
    "m.onnx -t cuda --arch sm_90a --precision f16",
    "m.fg -t scalar -O0",
    "m.onnx --arch aarch64 --precision bf16 -O1",
    "m.fg -t opencl --arch portable -O0",
    "m.fg -t cuda --arch sm_80 --precision tf32 --algorithm simple",
    "m.fg -t hip --arch gfx90a -O1",
    "m.onnx -t metal --arch apple7 --dim n=3",
    "m.fg -t vulkan --arch portable --precision f16",
    "m.onnx -t webgpu --arch portable",
    "m.fg -t stablehlo --precision bf16",
)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", COMPILATIONS)
def test_every_file_leads_to_the_last(arguments):
    files = dumped(arguments)
    assert len(files) > 5
    for path in files:
        assert opt(path, "--resume") == ir_of(files[-1]), path


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("arguments", COMPILATIONS[:2])
def test_a_file_of_each_level_leads_to_the_last(arguments):
    files = dumped(arguments)
    for path in files[0], files[-4], files[-2]:
        assert opt(path, "--resume") == ir_of(files[-1]), path


def test_chosen_passes_get_the_dumps_target_and_weights():
    files = dumped("m.fg --arch aarch64 --emit fused")
    (position,) = (n for n, path in enumerate(files) if path.name.endswith("-vectorize.mlir"))
    result = opt(files[position - 1], "-p", "vectorize,winograd,pack-weights")
    assert result == ir_of(files[position + 2])
    assert opt(files[position - 1], "-p", "vectorize", "--arch", "x86-64-v4") != ir_of(
        files[position]
    )


def test_a_later_dump_leaves_the_weights_of_a_file_that_was_kept():
    first, *_, last = dumped("m.fg --emit graph")
    shutil.copy(first, "steps/kept.mlir")
    expected = ir_of(last)
    np.savez("w.npz", a=normal(8, 16), whole=normal(8, 4))
    dumped("m.fg --emit graph")
    assert opt("steps/kept.mlir", "--resume") == expected != ir_of(last)


def test_a_file_goes_on_without_its_folder_as_an_editor_saved_it(capsys):
    text = dumped("m.fg --emit graph")[0].read_text()
    Path("alone.mlir").write_text(text, "utf-8-sig", newline="\r\n")
    assert "graph.transpose" in opt("alone.mlir", "--resume")
    assert "without the dump's weights" in capsys.readouterr().err
    assert "graph.transpose" not in opt("alone.mlir", "--resume", "--weights", "w.npz")


def test_passes_that_need_the_compiler_are_named(capsys):
    fusec.register(SoftCap)
    try:
        first = dumped("m.fg --emit graph")[0]
    finally:
        fusec.unregister(SoftCap.name)
    assert "graph.reduce" in opt(first, "--resume")
    assert "only the compiler can run: match-patterns" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "arguments", "message"),
    [
        ("", "", ["-p", "cse"], "give one of them"),
        ("--resume", "", [], "needs a file that --dump wrote"),
        ('"registers"', '"register"', [], "cannot read the comments"),
        ("// passes: ", "// passes ", [], "cannot read the comments"),
    ],
)
def test_refusals(old, new, arguments, message):
    first = dumped("m.fg --emit graph")[0]
    first.write_text(first.read_text().replace(old, new))
    with pytest.raises(FusecError, match=message):
        opt(first, "--resume", *arguments)
