"""`fusec export`, its files, and what it refuses."""

import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from fusec import FusecError
from fusec.exporting import export
from fusec.runtime import artifact
from tests.commands import invoke
from tests.exporting.building import needs, output_of
from tests.onnx.text_models import model, normal
from tests.runtime import plans

FILES = ["libtest.a", "libtest.so", "test.h", "test.weights"]

pytestmark = needs("cc")


@pytest.fixture
def fusec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    artifact.write(plans.add_bias(), "m.fgx")
    return invoke


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def test_an_fgx_is_exported_without_the_compiler(fusec):
    script = """
import sys
from fusec.cli import main
main(["export", "m.fgx", "-o", "a/b"], standalone_mode=False)
assert not {"xdsl", "lark", "onnx"} & set(sys.modules)
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    printed = output_of(sys.executable, "-c", script, env=environment).decode()
    first = contents("a/b")
    assert list(first) == FILES
    assert all(f"wrote a/b/{name} (" in printed for name in FILES)

    Path("a/b/notes.txt").write_text("mine")
    fusec("export m.fgx -o a/b")
    assert contents("a/b") == {**first, "notes.txt": b"mine"}


def test_without_a_linker_a_note_has_the_command(fusec, monkeypatch):
    fusec(["export", "m.fgx", "-o", "-my lib"])
    complete = contents("-my lib")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nonexistent")
        note = fusec(["export", "m.fgx", "-o", "-my lib"]).stderr
    assert "no shared library" in note
    assert list(contents("-my lib")) == [name for name in FILES if name != "libtest.so"]
    output_of(*shlex.split(note.splitlines()[-1]))
    assert contents("-my lib") == complete


@pytest.mark.parametrize(
    ("linker", "reason"),
    [("no-such-cc", "No such file"), ("false", "status 1"), ("cc -lmissing", "missing")],
)
def test_a_linker_that_fails_is_an_error(fusec, monkeypatch, linker, reason):
    fusec("export m.fgx -o .")
    before = contents(".")
    artifact.write(plans.two_by_two(), "m.fgx")
    monkeypatch.setenv("CC", linker)
    first, *said = fusec("export m.fgx -o .", status=1).stderr.splitlines()
    assert f"`{linker}` cannot link the shared library" in first
    assert reason in "".join(said)
    assert contents(".") | {"m.fgx": b""} == before | {"m.fgx": b""}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_no_export_wrote_is_kept(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FusecError, match=f"{name}, which no export wrote"):
        export(plans.add_bias(), tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_the_models_own_files_are_kept(fusec):
    text = "dense (float[n, 6] x) => (float[n, 50] y) { y = MatMul(x, w) }"
    proto = model(text, w=normal(6, 50))
    onnx.save(proto, "dense.onnx", save_as_external_data=True, location="dense.weights")
    os.symlink("m.fgx", "test.h")
    before = contents(".")
    assert "no export wrote" in fusec("export dense.onnx -o .", status=1).stderr
    assert "no export wrote" in fusec("export m.fgx -o .", status=1).stderr
    assert contents(".") == before


def test_an_onnx_model_whose_shapes_need_a_call(fusec):
    text = "g (float[n, 6] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }"
    onnx.save(model(text), "g.onnx")
    np.savez("to.npz", to=np.array([-1, 3]))
    assert "fix it with --weights" in fusec("export g.onnx -o out", status=1).stderr
    assert not Path("out").exists()
    fusec("export g.onnx -o out --weights to.npz --dim n=4 --name Rows")
    assert "float *y; /* y: f32[8, 3] */" in Path("out/Rows.h").read_text()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("unread.fg -o out --name 3d", 1, "must be a letter and then"),
        ("unread.fg -o m.fgx", 1, "it is not a directory"),
        ("m.fgx -o m.fgx/out", 1, "cannot create m.fgx/out"),
        ("m.fgx -o out --dim n=3", 2, "--dim cannot apply"),
        ("m.fgx -o out --threads 3", 2, "--threads cannot apply"),
        ("m.fgx -o out --arch aarch64", 2, "--arch cannot apply"),
        ("m.fgx", 2, "Missing option '-o'"),
    ],
)
def test_bad_requests(fusec, options, status, message):
    assert message in fusec(f"export {options}", status).stderr
    assert list(contents(".")) == ["m.fgx"]


def test_plans_that_cannot_be_exported(tmp_path):
    plan = plans.two_by_two()
    kernels = plan.kernels[0], replace(plan.kernels[1], name="my_norm")
    for changes, message in [
        (
            {"launches": (plan.launches[0], object()), "kernels": kernels},
            "step 'my_norm' runs Python",
        ),
        ({"code": replace(plan.code, triple="arm64-apple-darwin")}, "libraries are for Linux"),
        ({"code": replace(plan.code, triple="riscv64-unknown-linux-gnu")}, "only for aarch64"),
        ({"code": replace(plan.code, features=("amx-tile",))}, "needs amx-tile"),
        ({"formulas": (*plan.formulas, ("const", 2**63, 0))}, "does not fit in 64 bits"),
    ]:
        with pytest.raises(FusecError, match=message):
            export(replace(plan, **changes), tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
