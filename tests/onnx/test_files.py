"""Model files and their external data, whole and broken."""

import mmap
import os

import numpy as np
import onnx
import pytest

import fusec
from fusec.compiler import onnx as front_end
from tests.onnx.text_models import assert_matches, model, normal

W, X = normal(40, 30), normal(2, 40)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n"


def dense():
    return model("g (float[n, 40] x) => (float[n, 30] y) { y = MatMul(x, w) }", w=W)


def with_external_data(folder, location="w.data"):
    """The data is always in `w.data`. `location` is what the model says."""
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="w.data", size_threshold=0)
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())
    return path


def refused(path, message):
    with pytest.raises(fusec.FusecError, match=message):
        fusec.compile(path)


@pytest.mark.parametrize("name", ["model.onnx", "MODEL.ONNX", "a model, déjà vu.onnx"])
def test_a_file_compiles_and_saves(tmp_path, name):
    (tmp_path / name).write_bytes(dense().SerializeToString())
    fusec.compile(tmp_path / name).save(tmp_path / "model.fgx")
    assert_matches(fusec.load(tmp_path / "model.fgx")(X), X @ W)


def test_a_proto_is_left_as_it_is_and_may_then_change():
    proto = model(
        "g (float[n] x, float[m] y) => (float[n] z) { s = Add(x, y) z = Mul(s, w) }", w=2.0
    )
    before = proto.SerializeToString()
    executable = fusec.compile(proto)
    assert proto.SerializeToString() == before
    proto.Clear()
    assert_matches(executable(X[0], X[1, :1]), (X[0] + X[1, 0]) * 2)  # This compiles again.


def test_a_later_compilation_needs_neither_the_file_nor_the_arrays_given(tmp_path):
    text = "g (float[n] x, float[m] y) => (float[n] z) { s = Sum(x, y, b) z = Mul(s, w) }"
    onnx.save(model(text, w=2.0, b=0.0), tmp_path / "model.onnx")
    b = np.array(1, np.float32)
    executable = fusec.compile(tmp_path / "model.onnx", weights={"b": b})
    (tmp_path / "model.onnx").unlink()
    b[...] = 9
    assert_matches(executable(X[0], X[1, :1]), (X[0] + X[1, 0] + 1) * 2)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is not an ONNX model: it is empty"),
        (b"<!DOCTYPE html><html>Sign in</html>", "is not an ONNX model"),
        (b"PK\x03\x04" + bytes(100), "is not an ONNX model"),
        (b"graph g(x: f32[2]) { return x }", "is not an ONNX model"),
        (LFS_POINTER, "is a Git LFS pointer.*git lfs pull"),
    ],
)
def test_other_contents_are_named(tmp_path, contents, message):
    (tmp_path / "model.onnx").write_bytes(contents)
    refused(tmp_path / "model.onnx", f"model.onnx {message}")


def test_a_file_cut_anywhere_is_said_to_be_truncated(tmp_path):
    proto = model("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=[1.0, 2.0])
    del proto.opset_import[1:]
    whole = proto.SerializeToString()
    for length in range(1, len(whole)):
        (tmp_path / "model.onnx").write_bytes(whole[:length])
        refused(tmp_path / "model.onnx", "model.onnx is truncated or damaged")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    (tmp_path / "model.onnx").touch()
    os.truncate(tmp_path / "model.onnx", 2**31)
    refused(tmp_path / "model.onnx", "past protobuf's limit of 2 GiB")


def test_a_missing_file_and_a_folder(tmp_path):
    refused(tmp_path / "model.onnx", "cannot read .*model.onnx: No such file")
    (tmp_path / "model.onnx").mkdir()
    refused(tmp_path / "model.onnx", "cannot read .*model.onnx: Is a directory")


def test_a_tensor_with_too_little_data():
    proto = dense()
    proto.graph.initializer[0].raw_data = bytes(8)
    refused(proto, "the tensor 'w' is damaged")


def test_external_data_is_mapped(tmp_path, monkeypatch):
    path = with_external_data(tmp_path)
    memory = front_end.read(path).initializers["w"]
    while isinstance(memory, np.ndarray):
        memory = memory.base
    assert isinstance(memory, mmap.mmap)
    monkeypatch.chdir(tmp_path)
    assert_matches(fusec.compile("model.onnx")(X), X @ W)


def test_a_download_cache_links_both_files_into_another_folder(tmp_path):
    with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name, blob in {"model.onnx": "1a2b", "w.data": "3c4d"}.items():
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert_matches(fusec.compile(tmp_path / "snapshot/model.onnx")(X), X @ W)

    released = front_end.read(tmp_path / "snapshot/model.onnx").released()
    (tmp_path / "snapshot/model.onnx").unlink()
    assert_matches(released.constants()["w"], W)


@pytest.mark.parametrize(
    "location", ["../other/w.data", "{other}/w.data", "link", "a/../../w.data"]
)
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    with_external_data(tmp_path / "other")
    path = with_external_data(tmp_path / "own", location.format(other=tmp_path / "other"))
    (tmp_path / "own/link").symlink_to(tmp_path / "other/w.data")
    refused(path, "external data of 'w' is refused: .* leaves the model's folder")


def test_external_data_that_is_missing_short_or_a_pointer(tmp_path):
    path, data = with_external_data(tmp_path), tmp_path / "w.data"
    for size in (100, 0):
        os.truncate(data, size)
        refused(path, "w.data is truncated: it ends before the data of 'w'")
    data.write_bytes(LFS_POINTER)
    refused(path, "w.data is a Git LFS pointer")
    data.unlink()
    refused(path, "external data of 'w' is missing: there is no file .*w.data")


def test_a_proto_whose_external_data_is_not_loaded(tmp_path):
    proto = onnx.load(with_external_data(tmp_path), load_external_data=False)
    refused(proto, "'w.data', which is not loaded; give fusec the model's path")


def test_external_data_that_is_written_over_is_not_compiled_again(tmp_path):
    read = front_end.read(with_external_data(tmp_path))
    (tmp_path / "w.data").write_bytes(bytes(16))
    with pytest.raises(fusec.FusecError, match=r"w\.data has changed since the model was read"):
        front_end.build(read)


def test_a_sparse_initializer():
    proto = model("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    places = onnx.numpy_helper.from_array(np.int64([1, 5]))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 3]))
    assert_matches(fusec.compile(proto)(X[:, :3]), X[:, :3] + np.float32([[0, 5, 0], [0, 0, 7]]))
