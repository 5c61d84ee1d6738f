import os
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusec
from fusec import FusecError, parallel
from fusec.dtypes import DType
from fusec.runtime import artifact, checksum
from fusec.runtime.cpu import jit
from fusec.runtime.executable import Executable
from fusec.runtime.plan import Requirement
from tests.runtime import plans
from tests.runtime.mutations import with_description
from tests.runtime.plans import BIAS, rows


@pytest.fixture
def path(tmp_path):
    artifact.write(plans.add_bias(), tmp_path / "model.fgx")
    return tmp_path / "model.fgx"


def edit_description(path, edit):
    path.write_bytes(with_description(path.read_bytes(), edit))


def test_a_file_of_version_1_still_opens_and_runs():
    path = Path(__file__).with_name("artifacts") / "version1.fgx"
    executable = fusec.load(path)
    assert executable.inputs == (("x", np.float32, ("n", 4)), ("ids", np.int64, ("n",)))
    assert executable.kernels[0].operations[0].file == "version1.fg"
    code = artifact.read(path).code
    if obstacle := jit.obstacle(code.triple, code.features):
        pytest.skip(obstacle)
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    y, picked = executable(x, np.array([2, 0, 1]))
    assert_array_equal(y, x * np.arange(4) + 1)
    assert_array_equal(picked, [20, 0, 10])
    with pytest.raises(FusecError, match="take"):
        executable(x, np.array([2, 0, 3]))


def test_a_file_of_version_2_still_opens_and_runs():
    path = Path(__file__).with_name("artifacts") / "version2.fgx"
    code = artifact.read(path).code
    if obstacle := jit.obstacle(code.triple, code.features):
        pytest.skip(obstacle)
    a, b = (np.arange(rows * 64, dtype=np.float32).reshape(rows, 64) % 7 for rows in (900, 24))
    assert_array_equal(fusec.load(path)(a, b), a @ b.T)


def test_a_plan_survives_whole(path):
    weights = (
        *(np.arange(6).reshape(2, 3).astype(dtype.numpy) for dtype in DType),
        np.array(2.5, np.float32),
        np.zeros((0, 3), np.float32),
    )
    plan = replace(
        plans.mirrors(4),
        weights=weights,
        requirements=(Requirement(0, "n ≥ 0"),),
        failures=("bad index",),
    )
    artifact.write(plan, path)
    restored = artifact.read(path)
    assert replace(restored, weights=()) == replace(plan, weights=())
    for weight, original in zip(restored.weights, weights, strict=True):
        assert_array_equal(weight, original, strict=True)
        assert weight.size == 0 or weight.ctypes.data % 64 == 0


def test_the_name_of_a_source_need_not_be_utf8(path):
    artifact.write(replace(plans.add_bias(), failures=("take at \udcff.fg",)), path)
    assert artifact.read(path).failures == ("take at ?.fg",)


def test_loaded_weights_are_not_copied_again(path):
    plan = artifact.read(path)
    assert Executable(plan)._runner.plan.weights[1] is plan.weights[1]


def test_a_loaded_executable_runs_and_saves_the_same_bytes(path):
    before = path.read_bytes()
    executable = fusec.load(str(path), threads=3, device="cpu")
    assert_array_equal(executable(rows(5)), rows(5) + BIAS)
    executable.save(path)
    assert path.read_bytes() == before


def test_overwriting_the_file_in_place_leaves_a_loaded_executable_alone(path):
    executable = fusec.load(path)
    path.write_bytes(b"")
    assert_array_equal(executable(rows(5)), rows(5) + BIAS)


def test_a_change_anywhere_is_refused(path):
    contents = path.read_bytes()
    for position in (*range(48), *range(48, len(contents), 97), len(contents) - 1):
        altered = bytearray(contents)
        altered[position] ^= 1
        path.write_bytes(altered)
        with pytest.raises(FusecError, match=r"cannot load .*model\.fgx: "):
            fusec.load(path)


@pytest.mark.parametrize("size", [1, 2**21, 2**21 + 1, 3 * 2**21 - 1, 7_654_321])
def test_the_checksums_of_pieces_combine_into_that_of_zlib(size, monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 3)
    source, target = np.random.default_rng(0).integers(256, size=(2, size), dtype=np.uint8)

    def copy_at(start, piece):
        piece[:] = source[start : start + len(piece)]

    assert checksum.copy_and_sum(copy_at, target) == zlib.crc32(source)
    assert_array_equal(target, source)


def test_a_large_file_is_read_whole_and_checked_in_every_piece(path, monkeypatch):
    weight = np.arange(2_000_000, dtype=np.int32)
    artifact.write(replace(plans.mirrors(2), weights=(weight,)), path)
    assert_array_equal(artifact.read(path).weights[0], weight)
    contents = path.read_bytes()
    for position in range(2**20, len(contents), 2**21):
        altered = bytearray(contents)
        altered[position] ^= 1
        with pytest.raises(FusecError, match="checksum does not match"):
            artifact.loads(altered)

    def shrink(*arguments, preadv=os.preadv):
        os.truncate(path, 2**22)
        return preadv(*arguments)

    monkeypatch.setattr(os, "preadv", shrink)
    with pytest.raises(FusecError, match="truncated while it was being read"):
        artifact.read(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b"", "not an .fgx file"),
        (lambda b: b"graph f(x: f32[]) { return x }" * 9, "not an .fgx file"),
        (lambda b: b[:5], "truncated"),
        (lambda b: b[:50], "truncated"),
        (lambda b: b[:-1], "truncated"),
        (lambda b: b + b"\0", "damaged"),
        (lambda b: b[:-9] + b"?" + b[-8:], "checksum does not match"),
        (lambda b: b[:8] + b"\3" + b[9:], "format version 3, and this fusec reads up to 2"),
    ],
)
def test_refusals_say_why(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(FusecError, match=message):
        fusec.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d["needs"].append("sparse"), "the extension 'sparse'"),
        (lambda d: d["code"].update(kind="abacus"), "code of the kind 'abacus'"),
        (lambda d: d["steps"][0].update(operation="acme.fft"), "the operation 'acme.fft'"),
        (lambda d: d.pop("inputs"), "description is invalid"),
        (lambda d: d["weights"][1].update(shape=[10**6]), "description is invalid"),
        (lambda d: d["weights"][1].update(data=[1, 1024]), "description is invalid"),
    ],
)
def test_what_this_version_does_not_understand_is_named(path, edit, message):
    edit_description(path, edit)
    with pytest.raises(FusecError, match=message):
        fusec.load(path)


def test_unknown_keys_are_ignored(path):
    edit_description(path, lambda d: (d.update(tuned=True), d["steps"][0].update(hint=1)))
    assert_array_equal(fusec.load(path)(rows(2)), rows(2) + BIAS)


def test_an_interrupted_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        artifact.write(plans.mirrors(2), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_through_a_link_keeps_the_link(path):
    link = path.with_name("latest.fgx")
    link.symlink_to(path)
    artifact.write(plans.mirrors(2), link)
    assert link.is_symlink()
    assert len(fusec.load(path).kernels) == 2


def test_unusable_paths_are_refused(path):
    executable = fusec.load(path)
    for unusable in (path.parent, path.parent / "no" / "such.fgx", path / "x", "", "a\0b", 3):
        with pytest.raises(FusecError):
            executable.save(unusable)
        with pytest.raises(FusecError):
            fusec.load(unusable)
