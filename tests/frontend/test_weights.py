"""Weights from files and from mappings."""

import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from fusec.compiler import fg
from fusec.dtypes import DType
from tests.frontend.programs import assert_same, build, error_of, normal, operations, run

USES_W = 'graph g() { w = weight("w"); return w }'


def save(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        save_file(arrays, path, metadata={"format": "np"})
    return path


@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_every_type_and_shape_comes_from_the_file(suffix, tmp_path):
    arrays = {f"layer.{dtype}": np.arange(6).reshape(2, 3).astype(dtype.numpy) for dtype in DType}
    arrays |= {"scalar": normal(), "empty": normal(0, 3), "größe/0": normal(1)}
    text = f"graph g() {{ return [weight(name) for name in {list(arrays)}] }}"
    outputs = run(text, save(tmp_path / f"model{suffix}", arrays))
    assert_same(list(outputs.values()), list(arrays.values()), tolerance=0)


def test_safetensors_are_mapped_and_only_used_ones_are_kept(tmp_path):
    arrays = {"w": normal(4, dtype=ml_dtypes.bfloat16), "unused": normal(4)}
    _, data = build(USES_W, weights=save(tmp_path / "model.safetensors", arrays))
    assert list(data) == ["w"]
    owner = data["w"]
    while not isinstance(owner, np.memmap):
        owner = owner.base
    assert owner.mode == "r"


def test_the_declared_file_is_beside_the_source_and_can_be_replaced(tmp_path):
    save(tmp_path / "model.npz", {"w": normal(2)})
    (tmp_path / "model.fg").write_text(f'weights "model.npz"\n{USES_W}')
    source = fg.read(tmp_path / "model.fg")
    assert_same(fg.build(source)[1]["w"], normal(2))
    (tmp_path / "model.npz").unlink()
    assert_same(fg.build(source, weights={"w": normal(3)})[1]["w"], normal(3))


def test_byte_order_is_made_native():
    assert_same(run(USES_W, {"w": normal(3).astype(">f4")})["w"], normal(3))


def test_a_weight_is_one_operation_and_may_be_optional():
    text = """graph g() {
      return weight("w") * weight("w") + (weight("b") if has_weight("b") else weight("w"))
    }"""
    assert operations(text, weights={"w": normal(2)}) == ["weight", "mul", "add"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (None, "'w' needs a weights file"),
        ({"W": normal(1)}, "'w' is not in the given weights; did you mean 'W'?"),
        ({"w": np.zeros(1, np.complex64)}, "'w' has the unsupported type complex64"),
        ({"w": [[1], [2, 3]]}, "cannot read 'w' from the given weights"),
        ("missing.npz", "cannot read the weights file missing.npz: No such file"),
        ("missing.safetensors", "cannot read the weights file missing.safetensors: No such file"),
        ("model.pt", "model.pt is neither .safetensors nor .npz"),
    ],
)
def test_wrong_weights(weights, message):
    assert message in error_of(USES_W, weights=weights)


@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
@pytest.mark.parametrize("kept", [0, 5, 30, -1])
def test_a_truncated_file(suffix, kept, tmp_path):
    path = save(tmp_path / f"model{suffix}", {"w": normal(64)})
    path.write_bytes(path.read_bytes()[:kept])
    assert f"it is not a whole {suffix} file" in error_of(USES_W, weights=path)


def test_a_clone_made_without_git_lfs(tmp_path):
    (path := tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec")
    assert "is a Git LFS pointer" in error_of(USES_W, weights=path)


def test_a_damaged_array_in_a_whole_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.npz", "w") as archive:
        archive.writestr("w.npy", b"\x93NUMPY\x01\x00\x10\x00{'descr': ('<f4\n")
    assert "cannot read 'w'" in error_of(USES_W, weights=tmp_path / "model.npz")


def test_pickled_arrays_are_not_loaded(tmp_path):
    path = save(tmp_path / "model.npz", {"w": np.array([{}], object)})
    assert "cannot read 'w'" in error_of(USES_W, weights=path)
