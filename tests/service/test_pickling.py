import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest
from dask.tokenize import tokenize
from numpy.testing import assert_array_equal

import fusec
from fusec import FusecError
from fusec.runtime import artifact
from fusec.runtime.cpu import runner
from tests.service.models import EXPECTED, IDS, TABLE, TEXT, in_new_process, shared, works

pytestmark = pytest.mark.sampled(every=6)

on_each_target = pytest.mark.parametrize("target", ["cpu", "opencl"])


@on_each_target
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_an_executable_survives_a_pickle(target, protocol):
    original = shared(target=target)
    assert works(original)
    restored = pickle.loads(pickle.dumps(original, protocol))
    assert works(restored)
    assert (repr(restored), restored.kernels) == (repr(original), original.kernels)


@on_each_target
def test_a_pickle_holds_the_fgx_file_and_lets_go_of_its_buffer(target, tmp_path):
    shared(target=target).save(tmp_path / "model.fgx")
    buffers = []
    pickled = pickle.dumps(shared(target=target), 5, buffer_callback=buffers.append)
    (contents,) = map(bytearray, buffers)
    assert contents == (tmp_path / "model.fgx").read_bytes()
    assert len(pickled) < 1000
    restored = pickle.loads(pickled, buffers=[contents])
    contents.clear()
    assert works(restored)


def test_a_damaged_pickle_is_refused():
    pickled = bytearray(pickle.dumps(shared(target="cpu")))
    pickled[len(pickled) // 2] ^= 1
    with pytest.raises(FusecError, match="checksum does not match"):
        pickle.loads(pickled)
    for contents in (b"", artifact.MAGIC):
        with pytest.raises(FusecError, match=r"not an \.fgx file|truncated"):
            artifact.loads(contents)


@pytest.mark.parametrize(("chosen", "used"), [(None, 7), (3, 3)])
def test_only_a_chosen_thread_count_travels(chosen, used, monkeypatch, tmp_path):
    shared(target="cpu").save(tmp_path / "model.fgx")
    original = fusec.load(tmp_path / "model.fgx", threads=chosen)
    assert works(original)
    pickled = pickle.dumps(original)
    monkeypatch.setattr(runner, "default_threads", lambda: 7)
    assert pickle.loads(pickled)._runner._call_for(IDS.shape)._program.threads == used


@on_each_target
def test_unpickling_needs_no_compiler_and_no_device_until_a_call(target, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(shared(target=target)))
    script = """
        import pickle
        executable = pickle.load(open(sys.argv[1], "rb"))
        assert "pyopencl" not in sys.modules
        assert models.works(executable)
        print(*sys.modules)
    """
    assert not {*in_new_process(script, tmp_path / "pickle").split()} & {"xdsl", "lark", "onnx"}


@pytest.mark.slow
def test_a_spawned_process_takes_an_executable():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(pool.submit(shared(target="cpu"), IDS).result(), EXPECTED)


@on_each_target
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_shares_the_weights_and_the_device(target, clone):
    assert clone(shared(target=target)) is shared(target=target)


@pytest.mark.slow
@on_each_target
def test_dask_tells_executables_apart_by_their_contents(target):
    original = shared(target=target)
    other = fusec.compile(fusec.parse(TEXT), target, weights={"table": -TABLE})
    token = tokenize(original, ensure_deterministic=True)
    assert works(original)
    assert token == tokenize(original) == tokenize(pickle.loads(pickle.dumps(original)))
    assert token != tokenize(other)
