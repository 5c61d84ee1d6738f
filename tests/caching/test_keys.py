"""Whatever decides a plan is in its key."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import DEFAULT, patch

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import fusec
from fusec import fingerprint, pipeline
from fusec.caching import keys
from fusec.compiler import snapshot
from fusec.lowering.gpu.limits import GPUS
from fusec.options import Options, Tuning
from fusec.runtime.gpu.discovery import find_device
from tests.caching.models import FG, LAYERS, W, X, edit, entries, save, scaling

SOURCES = {
    "an .fg file": lambda: "model.fg",
    "parsed text": lambda: fusec.parse(FG),
    "an .onnx file": lambda: save(scaling()),
    "a proto": scaling,
}


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_hit_is_what_the_miss_was(source, target, compilations):
    cold, warm = (fusec.compile(SOURCES[source](), target=target) for _ in range(2))
    assert compilations.call_count == 1
    assert (repr(warm), warm.kernels) == (repr(cold), cold.kernels)
    cold.save("cold.fgx")
    warm.save("warm.fgx")
    assert Path("warm.fgx").read_bytes() == Path("cold.fgx").read_bytes()


@pytest.mark.parametrize("source", [lambda: "model.fg", lambda: fusec.parse(FG)])
def test_imports_and_the_weights_file(source, compilations):
    assert_array_equal(fusec.compile(source())(X), X * W + 1)
    edit("layers.fg", b"+ 1", b"+ 2")
    assert_array_equal(fusec.compile(source())(X), X * W + 2)
    np.savez("w.npz", w=-W)
    assert_array_equal(fusec.compile(source())(X), X * -W + 2)
    edit("layers.fg", b"+ 2", b"+ 1")
    assert_array_equal(fusec.compile(source())(X), X * -W + 1)
    edit("layers.fg", b"+ 1", b"+ 2")
    assert_array_equal(fusec.compile(source())(X), X * -W + 2)
    assert compilations.call_count == 4


def test_the_text():
    fusec.compile("model.fg")
    fusec.compile(fusec.parse(FG))
    edit("model.fg", b"x * w", b"x - w")
    for source in ("model.fg", fusec.parse(FG.replace("x * w", "x - w"))):
        assert_array_equal(fusec.compile(source)(X), X - W + 1)


def test_parsed_text_keeps_the_imports_that_it_read():
    early = fusec.parse(FG)
    edit("layers.fg", b"+ 1", b"+ 2")
    assert_array_equal(fusec.compile(fusec.parse(FG))(X), X * W + 2)
    assert_array_equal(fusec.compile(early)(X), X * W + 1)


@pytest.mark.parametrize("source", ["an .fg file", "an .onnx file"])
def test_given_weights(source, compilations):
    path, shift = SOURCES[source](), source == "an .fg file"
    save_file({"w": W}, "given.safetensors")
    w = W.copy()
    for _ in range(2):
        for weights in ({"w": w}, "given.safetensors"):
            assert_array_equal(fusec.compile(path, weights=weights)(X), X * w + shift)
        edit("given.safetensors", w.tobytes(), (-w).tobytes())
        w *= -1
    compilations.reset_mock()
    fusec.compile(path, weights={"w": np.repeat(W, 2)[::2]})
    assert not compilations.called


@pytest.mark.parametrize("external", [False, True])
def test_onnx_weights(external):
    path = save(scaling(), external=external)
    assert_array_equal(fusec.compile(path)(X), X * W)
    edit("w.data" if external else path, W.tobytes(), (-W).tobytes())
    assert_array_equal(fusec.compile(path)(X), X * -W)


def test_a_protos_weights_and_nodes():
    proto = scaling(-W)
    fusec.compile(scaling())
    assert_array_equal(fusec.compile(proto)(X), X * -W)
    proto.graph.node[0].op_type = "Add"
    assert_array_equal(fusec.compile(proto)(X), X - W)


def test_the_names_of_files():
    shutil.copy("model.fg", "copy.fg")
    for name in ("model.fg", "copy.fg", os.path.abspath("model.fg")):
        (kernel,) = fusec.compile(name).kernels
        assert name in {operation.file for operation in kernel.operations}


def test_the_current_folder(tmp_path, monkeypatch):
    fusec.compile("model.fg")
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "other"))
    edit("layers.fg", b"+ 1", b"+ 2")
    assert_array_equal(fusec.compile("model.fg")(X), X * W + 2)


def point(link, target):
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(target)


def test_a_link_that_is_pointed_elsewhere():
    for shift in (1, 2):
        Path(f"{shift}.fg").write_text(LAYERS.replace("1", str(shift)))
        point("layers.fg", f"{shift}.fg")
        assert_array_equal(fusec.compile("model.fg")(X), X * W + shift)


def test_a_link_to_an_equal_file_can_be_an_error(tmp_path):
    Path("model.fg").write_text('import "again.fg"\n' + FG)
    point("again.fg", "layers.fg")
    fusec.compile("model.fg")
    point("again.fg", shutil.copy("layers.fg", "copy.fg"))
    with pytest.raises(fusec.FusecError, match="'shift' is defined twice"):
        fusec.compile("model.fg")

    fusec.compile(save(scaling(), external=True))
    point("w.data", shutil.copy("w.data", tmp_path))
    with pytest.raises(fusec.FusecError, match="leaves the model's folder"):
        fusec.compile("model.onnx")


@pytest.mark.parametrize("name", ["model.fg", "layers.fg", "w.npz"])
def test_a_missing_file_gets_the_error_of_a_cold_cache(name, monkeypatch):
    fusec.compile("model.fg")
    os.remove(name)
    messages = set()
    for setting in "10":
        monkeypatch.setenv("FUSEC_CACHE_PLANS", setting)
        with pytest.raises(fusec.FusecError, match=f"{name}: No such file") as raised:
            fusec.compile("model.fg")
        messages.add(str(raised.value))
    assert len(messages) == 1


@pytest.mark.parametrize("is_undone", [False, True])
def test_a_file_that_changes_during_the_compilation_stores_nothing(is_undone, cache):
    compile_model = pipeline.compile_model

    def with_other_weights(*arguments):
        os.rename("w.npz", "kept.npz")
        np.savez("w.npz", w=-W)
        compiled = compile_model(*arguments)
        if is_undone:
            Path("w.npz").write_bytes(Path("kept.npz").read_bytes())
        return compiled

    with patch.object(pipeline, "compile_model", with_other_weights):
        assert_array_equal(fusec.compile("model.fg")(X), X * -W + 1)
    assert entries(cache) == []


def test_an_array_that_changes_during_the_compilation_stores_nothing(cache, compilations):
    w = W.copy()
    compilations.side_effect = lambda *_: w.fill(0) or DEFAULT
    fusec.compile("model.fg", weights={"w": w})
    assert entries(cache, "plans") == []


def test_a_pipe_is_read_once_and_not_cached(cache):
    reading, writing = os.pipe()
    os.write(writing, b"graph g(x: f32[2, 3]) { return -x }")
    os.close(writing)
    assert_array_equal(fusec.compile(f"/dev/fd/{reading}")(X), -X)
    os.close(reading)
    assert entries(cache) == []


def test_a_plan_that_is_not_repeatable_is_not_stored(cache):
    compile_model = pipeline.compile_model
    with patch.object(pipeline, "compile_model") as stand_in:
        stand_in.side_effect = lambda *given: compile_model(*given)._replace(is_repeatable=False)
        fusec.compile("model.fg")
    assert entries(cache, "plans") == []


def test_code_that_is_edited_under_the_process_stores_nothing(cache, monkeypatch):
    monkeypatch.setattr(fingerprint, "_IMPORTED_NS", 0)
    fusec.compile("model.fg")
    assert entries(cache) == []


def test_each_option_has_its_own_plan(compilations):
    choices = [
        {},
        {"dims": {"n": 2}},
        {"dims": {"n": 3}},
        {"opt_level": 0},
        {"target": "scalar"},
        {"arch": "aarch64"},
        {"threads": 7},
        {"target": "opencl", "arch": "sm_80"},
        {"target": "opencl", "arch": "gfx90a"},
    ]
    for _ in range(2):
        for options in choices:
            fusec.compile("model.fg", **options)
        assert compilations.call_count == len(choices)


def key(**options):
    return keys.plan_key("source", None, None, Options(**options))


def test_the_chip():
    chip = Options().chip
    chips = [
        chip,
        replace(chip, name="aarch64" if chip.is_x86 else "x86-64-v2"),
        replace(chip, tune="other"),
        replace(chip, triple="other"),
        *(replace(chip, target=replace(chip.target, **{x: 999})) for x in vars(chip.target)),
    ]
    found = set()
    for each in chips:
        with patch.object(Options, "chip", each):
            found.add(key())
    assert len(found) == len(chips)

    before = key(target="opencl", arch="sm_90")
    with patch.object(Options, "gpu", replace(GPUS["sm_90"], local_bytes=1)):
        assert key(target="opencl", arch="sm_90") != before


def test_tuning_and_then_the_device():
    tunings = [
        None,
        Tuning(),
        Tuning(seconds=1),
        Tuning(sizes={"n": 4}),
        Tuning(sizes={"n": (4, 8)}),
    ]
    assert len({key(tune=each) for each in tunings}) == len(tunings)

    def both():
        return [key(target="opencl", tune=each) for each in (None, Tuning())]

    before = both()
    with patch.object(find_device("opencl"), "driver", "another"):
        assert [a == b for a, b in zip(before, both(), strict=True)] == [True, False]


def test_an_option_that_is_added_later():
    @dataclass(frozen=True)
    class Later(Options):
        novelty: object = 0

    assert len({keys.plan_key("", None, None, Later(novelty=n)) for n in (0, 1)}) == 2
    with pytest.raises(TypeError, match="a key cannot hold a function"):
        keys.plan_key("", None, None, Later(novelty=key))


def test_fusecs_code_and_its_libraries():
    found = {key()}
    with patch.object(fingerprint, "fingerprint", lambda: "edited"):
        found.add(key())
    libraries = "llvmlite", "xdsl", "lark", "onnx", "numpy", "ml_dtypes"
    version = keys._version
    for name in libraries:
        assert version(name)
        with patch.object(keys, "_version", lambda x, n=name: "0" if x == n else version(x)):
            found.add(key())
    assert len(found) == 2 + len(libraries)


def test_values_that_look_alike_have_other_digests():
    zeros = np.zeros(4, np.float16)
    values = [
        *(None, 1, True, 1.0, "1", b"1", Path("1"), [1], [[1]], ["a", "b"], ["ab"], ["a;b"]),
        *({"a": 1}, {"b": 1}, [["a", 1]], [[], []], [[[]]]),
        *(zeros, -zeros, zeros.reshape(2, 2), zeros[:0], zeros[:1].reshape(())),
        *(zeros.view(each) for each in (np.int16, ml_dtypes.bfloat16, ">f2")),
        *(np.array([text], object) for text in "ab"),
        *(np.broadcast_to(np.float32(x), (2**20, 2**20)) for x in (0, 1)),
    ]
    assert len(set(map(keys.digest, values))) == len(values)


def test_an_array_that_is_not_contiguous_is_hashed_in_parts(monkeypatch):
    monkeypatch.setattr(keys, "_COPIED_BYTES", 16)
    array = np.arange(3 * 5 * 7).reshape(3, 5, 7).T
    assert keys.digest(array) == keys.digest(array.copy())


def test_code_that_cannot_be_read_matches_no_entry(monkeypatch):
    monkeypatch.setattr(fingerprint, "_files", dict)
    assert fingerprint.fingerprint.__wrapped__() != fingerprint.fingerprint.__wrapped__()
    assert not fingerprint.is_of_running_code()


def test_each_piece_of_a_large_file_counts_in_its_place(monkeypatch):
    def identity(contents):
        Path("file").write_bytes(contents)
        (files := snapshot.Snapshot(hashed=True)).map(Path("file"))
        os.utime("file", ns=(0, 0))
        files.check_unchanged()  # by the digest of the mapping
        return files.identity()[0][-1]

    monkeypatch.setattr(snapshot, "_PIECE", 4)
    texts = b"", b"aaaa", b"aaaabbbb", b"bbbbaaaa", b"aaaabbbbc", b"aaaabbbbd", b"aaaabxbbc"
    digests = list(map(identity, texts))
    assert len(set(digests)) == len(texts)
    monkeypatch.setattr(os, "pread", lambda file, n, at, read=os.pread: read(file, min(n, 3), at))
    assert list(map(identity, texts)) == digests
