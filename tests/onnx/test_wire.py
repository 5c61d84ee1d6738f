"""Large initializers skip protobuf, which must not change what a file means."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, numpy_helper

from fusec import FusecError
from fusec.compiler import onnx as front_end
from fusec.compiler.onnx import wire
from tests.onnx.text_models import model, normal

TYPES = np.float32, np.float16, ml_dtypes.bfloat16, np.int64, np.uint8, np.bool_, ml_dtypes.int4


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch):
    monkeypatch.setattr(wire, "LARGE_BYTES", 0)


def with_tensors(*tensors):
    proto = model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    proto.graph.initializer.extend(tensors)
    return proto


def tensor(name, array):
    return numpy_helper.from_array(np.asarray(array), name)


def described(arrays):
    return [(name, x.dtype, x.shape, x.tobytes()) for name, x in arrays.items()]


def rebuilt(contents):
    proto, large = wire.parse(memoryview(contents))
    for position, array in large.items():
        assert array.flags.owndata and array.flags.aligned
        proto.graph.initializer[position].raw_data = array.tobytes()
    return proto


def test_a_file_gives_the_arrays_that_its_proto_does(tmp_path):
    proto = with_tensors(
        *(tensor(f"w{n}", abs(3 * normal(5, 3)).astype(each)) for n, each in enumerate(TYPES)),
        tensor("scalar", np.float32(2)),
        tensor("empty", normal(0, 3)),
        onnx.helper.make_tensor("listed", TensorProto.FLOAT, [2], [1, 2]),
        onnx.helper.make_tensor("w0", TensorProto.FLOAT, [1], [7]),
        tensor("listed", normal(4)),
    )
    onnx.save(proto, path := tmp_path / "model.onnx")
    assert list(wire.parse(memoryview(path.read_bytes()))[1]) == [0, 1, 2, 3, 4, 5, 7, 8, 11]
    expected, read = described(front_end.from_proto(proto).constants()), front_end.read(path)
    assert described(read.constants()) == described(read.released().constants()) == expected


@pytest.mark.parametrize("dims", [[5], [7], [-2, -3], [6] + [1] * 70])
def test_a_shape_that_does_not_fit_is_named(tmp_path, dims):
    proto = with_tensors(tensor("w", normal(6)))
    proto.graph.initializer[0].dims[:] = dims
    onnx.save(proto, tmp_path / "model.onnx")
    with pytest.raises(FusecError, match="the tensor 'w' is damaged"):
        front_end.read(tmp_path / "model.onnx")


def test_messages_in_a_row_are_merged():
    contents = b"".join(with_tensors(tensor(x, normal(3))).SerializeToString() for x in "ab")
    assert len(rebuilt(contents).graph.initializer) == 2
    assert rebuilt(contents) == ModelProto.FromString(contents)


def test_any_changed_byte_is_taken_as_protobuf_takes_it():
    def outcome(parse, contents):
        try:
            return parse(contents).SerializeToString()
        except DecodeError:
            return None

    whole = with_tensors(tensor("a", normal(2, 2)), tensor("b", [1, 2])).SerializeToString()
    for position in range(len(whole)):
        for bits in (1, 2, 3, 6, 7, 8, 0x10, 0x40, 0x80):
            contents = whole[:position] + bytes([whole[position] ^ bits]) + whole[position + 1 :]
            assert outcome(rebuilt, contents) == outcome(ModelProto.FromString, contents)
