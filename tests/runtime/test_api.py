import gc
import subprocess
import sys
import weakref
from importlib import metadata

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusec
from fusec import FusecError
from fusec.runtime import artifact
from tests.runtime import plans

TEXT = """
graph scale(x: f32[n, 3], keep: bool[n, 3]) {
  y = where(keep, x * weight("w"), 0)
  return y
}
"""
W = np.array([1, 2, 3], np.float32)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def modules_after(statement):
    script = f"import sys, fusec; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_only_the_public_names_are_exported():
    names = ["Executable", "FusecError", "FusedKernel", "FusedOperation", "Kernel", "Tuning"]
    names += ["compile", "export", "load", "parse", "register", "unregister"]
    assert sorted(fusec.__all__) == dir(fusec) == names
    assert [getattr(fusec, name).__name__ for name in names] == names
    assert not hasattr(fusec, "Plan")


def test_importing_loads_nothing_heavy():
    assert not modules_after("pass") & {"numpy", "llvmlite", "xdsl", "lark"}


def test_loading_and_running_need_no_compiler(tmp_path):
    artifact.write(plans.identity("f32"), path := tmp_path / "model.fgx")
    assert not modules_after(f"fusec.load({str(path)!r})(1.0)") & {"xdsl", "lark"}


def test_text_compiles_with_weights_by_name():
    executable = fusec.compile(fusec.parse(TEXT), weights={"w": W}, threads=np.int64(2))
    assert isinstance(executable, fusec.Executable)
    assert isinstance(executable.kernels[0], fusec.FusedKernel)
    assert executable.outputs[0].shape == ("n", 3)
    assert_array_equal(executable(X, keep=X > 1), np.where(X > 1, X * W, 0))


def test_a_file_compiles_with_fixed_dims_and_is_saved(tmp_path):
    (source := tmp_path / "scale.fg").write_text(TEXT)
    np.savez(weights := tmp_path / "w.npz", w=W)
    fusec.compile(source, "scalar", dims={"n": 2}, weights=str(weights)).save(tmp_path / "s.fgx")
    executable = fusec.load(tmp_path / "s.fgx")
    assert executable.inputs[0].shape == (2, 3)
    assert_array_equal(executable(X, X >= 0), X * W)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": 3}, "fusec.parse or an onnx.ModelProto, not int"),
        ({"source": TEXT}, "compile text with fusec.parse"),
        ({"source": "absent.fg"}, "absent.fg"),
        ({"source": "model.onnx"}, "cannot read model.onnx"),
        ({"source": "model.fgx"}, "open it with fusec.load"),
        ({"target": "hip", "arch": "sm_90"}, "unknown architecture 'sm_90' for hip"),
        ({"target": "cpuu"}, "did you mean 'cpu'"),
        ({"target": ["cpu"]}, "there is no target"),
        ({"arch": 4}, "arch must be a name"),
        ({"arch": "z80"}, "z80"),
        ({"device": 1}, "there is no device 1"),
        ({"dims": [2]}, "dims must be a dict"),
        ({"dims": {1: 2}}, "the keys of dims must be names"),
        ({"dims": {"n": -1}}, "dimension 'n' must be an integer from 0"),
        ({"dims": {"n": 2.0}}, "dimension 'n' must be an integer from 0"),
        ({"weights": 3}, "weights must be a path or a dict"),
        ({"weights": {"w": "W"}}, "weight 'w' must be a NumPy array"),
        ({"opt_level": 3}, "opt_level must be an integer from 0 to 2"),
        ({"threads": 0}, "threads must be an integer from 1"),
        ({"threads": True}, "threads must be an integer from 1"),
        ({"precision": "tf32"}, "precision 'tf32' cannot apply to target 'cpu'"),
        ({"algorithm": "tma"}, "algorithm 'tma' cannot apply to target 'cpu'"),
        ({"algorithm": "specialized"}, "did you mean 'specialised'"),
        ({"precision": "f8"}, "there is no precision named 'f8'"),
        ({"tune": "no"}, "tune must be True or False"),
    ],
)
def test_compile_checks_its_arguments(arguments, message):
    with pytest.raises(FusecError) as raised:
        fusec.compile(**{"source": fusec.parse(TEXT), "weights": {"w": W}, **arguments})
    assert message in str(raised.value)


def test_parse_and_load_check_their_arguments(tmp_path):
    with pytest.raises(FusecError, match="takes the text of a program, not bytes"):
        fusec.parse(TEXT.encode())
    with pytest.raises(FusecError, match="threads must be an integer"):
        fusec.load("model.fgx", threads="2")
    artifact.write(plans.identity("f32"), path := tmp_path / "model.fgx")
    with pytest.raises(FusecError, match="there is no device 'gpu'"):
        fusec.load(path, device="gpu")


@pytest.mark.parametrize("arch", [None, "portable"])
def test_opencl_compiles_runs_and_is_saved(tmp_path, arch):
    w = W.copy()
    executable = fusec.compile(fusec.parse(TEXT), "opencl", arch, weights={"w": w})
    w[...] = 0
    executable.save(tmp_path / "s.fgx")
    for each in (executable, fusec.load(tmp_path / "s.fgx")):
        assert each.kernels[0].platform == "opencl"
        assert_array_equal(each(each.to_device(X), X > 1).numpy(), np.where(X > 1, X * W, 0))


def test_weights_are_freed_with_the_executable():
    weight = W.copy()
    alive = weakref.ref(weight)
    fusec.compile(fusec.parse(TEXT), weights={"w": weight})
    del weight
    gc.collect()
    assert alive() is None


def test_a_name_may_be_only_a_number():
    executable = fusec.compile(fusec.parse("graph g(_1: f32[2, 3]) { return _1 + 1 }"))
    assert_array_equal(executable(_1=X), X + 1)


def test_the_version_is_the_installed_one():
    assert fusec.__version__ == metadata.version("fusec")


@pytest.mark.parametrize("inputs", ["x: f32[2]", "x: f32[2], y: f32[2]"])
def test_a_dict_of_inputs_is_pointed_to_run(inputs):
    executable = fusec.compile(fusec.parse(f"graph g({inputs}) {{ return -x }}"))
    with pytest.raises(fusec.FusecError, match="to the executable's `run`"):
        executable({"x": np.ones(2, np.float32)})
