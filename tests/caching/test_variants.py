"""An ONNX executable from the cache, or from a pickle, compiles what its calls need."""

import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusec
from tests.caching.models import W, X, adding, edit, python, reshaping, save
from tests.onnx.text_models import model

TO = np.array([3, -1])


@pytest.mark.parametrize("source", [reshaping, lambda: save(reshaping())])
def test_variants_are_cached_by_what_they_fix(source, compilations):
    shown = set()
    for _ in range(2):
        executable = fusec.compile(source())
        with pytest.raises(fusec.FusecError, match="given the value of input 'to'") as raised:
            _ = executable.kernels
        shown.add((repr(executable), str(raised.value)))
        for to in (TO, np.array([-1, 1])):
            assert_array_equal(executable(X, to), (X * W).reshape(to))
        assert compilations.call_count == 3
    assert len(shown) == 1


def warm(**options):
    fusec.compile(save(adding(), **options))
    return fusec.compile("model.onnx")


@pytest.mark.parametrize("external", [False, True])
def test_after_a_hit_the_files_may_be_replaced_or_deleted(external):
    executable = warm(external=external)
    for name in ("model.onnx", "w.data"):
        Path(name).unlink(missing_ok=True)
    save(adding(-W), external=external)
    assert_array_equal(executable(X, X[:1]), (X + X[:1]) * W)
    assert_array_equal(fusec.compile("model.onnx")(X, X[:1]), (X + X[:1]) * -W)
    os.remove("model.onnx")
    assert_array_equal(executable(X[:1], X), (X + X[:1]) * W)


@pytest.mark.parametrize("name", ["model.onnx", "w.data"])
@pytest.mark.parametrize(
    "change", [lambda path: edit(path, W.tobytes(), (-W).tobytes()), lambda x: os.truncate(x, 0)]
)
def test_after_a_hit_a_file_that_is_written_over_is_refused(name, change):
    executable = warm(external=name == "w.data")
    change(name)
    assert_array_equal(executable(X, X), (X + X) * W)
    for use in (lambda: executable(X, X[:1]), lambda: pickle.dumps(executable)):
        with pytest.raises(fusec.FusecError, match=f"{name} has changed since the model was read"):
            use()


def test_a_file_that_is_only_touched_still_serves():
    executable = warm(external=False)
    os.utime("model.onnx", (1, 1))
    assert_array_equal(pickle.loads(pickle.dumps(executable))(X, X[:1]), (X + X[:1]) * W)


def test_a_hit_imports_no_compiler():
    fusec.compile("model.fg")
    fusec.compile(save(reshaping(), external=True))(X, TO)
    script = """if True:
        import sys, numpy as np, fusec
        from fusec.cli import main
        x = np.ones((2, 3), np.float32)
        assert fusec.compile("model.fg")(x).tolist() == [[2, 3, 4]] * 2
        y = fusec.compile("model.onnx")(x, np.array([3, -1]))
        assert y.tolist() == [[1, 2], [3, 1], [2, 3]]
        main(["compile", "model.fg"], standalone_mode=False)
        assert not {"lark", "onnx", "xdsl"} & sys.modules.keys()
    """
    assert python(script).wait() == 0


def branching():
    """Only a variant reads the external data of its constant."""
    text = """g (float[n, 3] x, bool flag) => (float[?, ?] y) {
        y = If(flag) <
            then_branch = a () => (float[?, ?] t) { t = Transpose(x) },
            else_branch = b () => (float e) { c = Constant<value = float {0}>() e = Mul(x, c) }
        >
    }"""
    proto = model(text)
    constant = proto.graph.node[0].attribute[1].g.node[0].attribute[0].t
    constant.ClearField("float_data")
    constant.dims[:], constant.raw_data = W.shape, W.tobytes()
    return proto


@pytest.mark.slow
def test_a_pickle_compiles_variants_where_the_files_do_not_exist(tmp_path, monkeypatch):
    for folder in ("a", "b"):
        os.mkdir(folder)
    cold = fusec.compile(save(adding(), "a/model.onnx", external=True))
    calls = [
        (cold, (X, X[:1]), (X + X[:1]) * W),
        (fusec.compile("a/model.onnx"), (X[:1], X), (X + X[:1]) * W),
        (fusec.compile(save(branching(), "b/model.onnx", external=True)), (X, False), X * W),
        (fusec.compile(reshaping(), weights={"w": -W}), (X, TO), (X * -W).reshape(TO)),
        (fusec.compile(adding(), target="opencl", device=0), (X, X[:1]), (X + X[:1]) * W),
    ]
    assert Path("b/w.data").read_bytes() == W.tobytes()
    pickled = pickle.dumps(calls)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path / "elsewhere"))
    script = """if True:
        import pickle, sys
        for executable, inputs, expected in pickle.loads(bytes.fromhex(sys.stdin.read())):
            assert executable(*inputs).tolist() == expected.tolist()
    """
    process = python(script, stdin=subprocess.PIPE)
    process.communicate(pickled.hex())
    assert process.returncode == 0


@pytest.mark.parametrize("setting", "01")
def test_a_pickle_holds_the_weights_of_the_model_and_of_the_general_plan(setting, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_PLANS", setting)
    w = np.arange(3 * 50_000, dtype=np.float32).reshape(-1, 1, 3)
    executable = fusec.compile(save(adding(w), external=True))
    executable(X, X[:1])
    pickled = pickle.dumps(executable)
    assert len(pickled) < 2.2 * w.nbytes
    again = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert_array_equal(again(X[:1], X), (X + X[:1]) * w)
