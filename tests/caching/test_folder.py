"""The folder: damage, the bound, other processes, kills and trust."""

import os
import shutil
import signal
import stat
import subprocess
from unittest.mock import Mock, patch

import pytest
from numpy.testing import assert_array_equal

import fusec
from fusec.runtime import artifact, disk_cache
from fusec.runtime.cache_folder import CacheFolder
from tests.caching.models import W, X, entries, python, save, scaling

DAMAGES = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "altered": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_made_again(damage, cache, compilations):
    fusec.compile(save(scaling()))
    intact = {path: path.read_bytes() for path in entries(cache)}
    assert len(intact) == 2
    for path, data in intact.items():
        path.write_bytes(DAMAGES[damage](data))
        assert_array_equal(fusec.compile("model.onnx")(X), X * W)
        assert path.read_bytes() == data
    assert compilations.call_count == 2


def test_swapped_entries_are_made_again(cache, compilations):
    paths = save(scaling(), "plus.onnx"), save(scaling(-W), "minus.onnx")
    for path in paths:
        fusec.compile(path)
    for section in ("plans", "sources"):
        first, second = entries(cache, section)
        data = first.read_bytes()
        first.write_bytes(second.read_bytes())
        second.write_bytes(data)
    for _ in range(2):
        for path, w in zip(paths, (W, -W), strict=True):
            assert_array_equal(fusec.compile(path)(X), X * w)
    assert compilations.call_count == 4


def store(section, name, blocks=1):
    disk_cache.store(section, [name], bytes(4096 * blocks - 100))


def held(section, names):
    return [name for name in names if disk_cache.load(section, [name])]


def test_the_least_recently_used_goes_first_and_tuning_last(monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_SIZE", "24K")
    store("tuning", "t")
    for name in "abcde":
        store("opencl", name)
    assert held("opencl", "a") == ["a"]
    store("sources", "f")
    assert held("opencl", "abcde") == ["a", "d", "e"]
    store("sources", "g", blocks=4)
    assert held("opencl", "abcde") + held("sources", "fg") + held("tuning", "t") == ["g", "t"]


def test_an_entry_past_the_bound_is_not_stored_and_evicts_nothing(cache, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_SIZE", "8K")
    store("opencl", "small")
    store("opencl", "large", blocks=3)
    assert_array_equal(fusec.compile("model.fg")(X), X * W + 1)
    assert held("opencl", ["small", "large"]) == ["small"]
    assert entries(cache, "plans") == drafts(cache) == []


def test_many_small_stores_share_a_scan(cache, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_SIZE", "800K")
    listing = CacheFolder.entries
    with patch.object(CacheFolder, "entries", autospec=True, side_effect=listing) as scan:
        for number in range(600):
            store("tuning", str(number))
    assert 180 <= len(entries(cache)) <= 200
    assert scan.call_count <= 21


@pytest.mark.parametrize("total", [b"", b"garbage"])
def test_a_damaged_total_is_counted_again(total, cache, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_SIZE", "16K")
    for name in "abcdefgh":
        store("opencl", name)
        (cache / ".fusec/total").write_bytes(total)
    assert len(entries(cache)) <= 4


@pytest.mark.parametrize(
    ("text", "size"),
    [("", 4 << 30), ("123", 123), ("2G", 2 << 30), ("1.5k", 1536), ("500 MiB", 500 << 20)],
)
def test_the_bound(text, size, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_SIZE", text)
    assert disk_cache.bound() == size


@pytest.mark.parametrize("variable", ["FUSEC_CACHE_SIZE", "FUSEC_CACHE_PLANS"])
@pytest.mark.parametrize("text", ["lots", "-1", "2X", "1e9"])
def test_a_bad_setting(variable, text, monkeypatch):
    monkeypatch.setenv(variable, text)
    with pytest.raises(fusec.FusecError, match=f"{variable} must be .*, not '{text}'"):
        fusec.compile("model.fg")


@pytest.mark.parametrize("variable", ["FUSEC_CACHE_SIZE", "FUSEC_CACHE_PLANS"])
def test_zero_turns_it_off(variable, cache, compilations, monkeypatch):
    fusec.compile("model.fg")
    monkeypatch.setenv(variable, "0")
    fusec.compile("model.fg")
    shutil.rmtree(cache)
    fusec.compile("model.fg")
    assert compilations.call_count == 3 and not cache.exists()
    store("tuning", "t")
    assert cache.exists() == (variable == "FUSEC_CACHE_PLANS")


@pytest.mark.parametrize("folder", ["model.fg", "model.fg/cache"])
def test_a_folder_that_cannot_be_made_is_a_miss(folder, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", folder)
    assert_array_equal(fusec.compile("model.fg")(X), X * W + 1)


def test_a_full_disk_is_a_miss(cache):
    with patch.object(artifact, "dump", side_effect=OSError(28, "No space left on device")):
        assert_array_equal(fusec.compile("model.fg")(X), X * W + 1)
    assert entries(cache, "plans") == drafts(cache) == []


def test_it_is_private_whatever_the_umask(cache):
    before = os.umask(0)
    try:
        fusec.compile("model.fg")
    finally:
        os.umask(before)
    assert {stat.S_IMODE(x.stat().st_mode) for x in (cache, *cache.rglob("*"))} == {0o700, 0o600}


@pytest.mark.parametrize(("part", "mode"), [("", 0o777), ("plans", 0o770)])
def test_a_folder_that_others_can_write_to_is_not_trusted(part, mode, cache, compilations):
    fusec.compile("model.fg")
    (cache / part).chmod(mode)
    with pytest.warns(RuntimeWarning, match=f"others can write to {cache / part}; run `chmod"):
        fusec.compile("model.fg")
    assert compilations.call_count == 2


def test_another_users_folder_is_not_trusted(cache):
    store("opencl", "a")
    if os.geteuid() == 0:
        os.chown(cache, 12345, -1)
    with (
        patch("os.geteuid", return_value=54321),
        pytest.warns(RuntimeWarning, match="belongs to another user"),
    ):
        assert held("opencl", "a") == []


def drafts(cache):
    return list((cache / ".fusec/drafts").iterdir())


HALTING_WRITER = """if True:
    import sys, fusec
    from fusec.runtime import artifact

    def half_of(plan, file):
        dump(plan, file)
        file.truncate(file.tell() // 2)
        print("writing", flush=True)
        sys.stdin.read()

    dump, artifact.dump = artifact.dump, half_of
    fusec.compile("model.fg", opt_level=0)
"""


@pytest.mark.slow
def test_a_killed_writer_loses_nothing_and_its_draft_is_swept(cache, compilations):
    fusec.compile("model.fg")
    store("tuning", "t")
    before = {path: path.read_bytes() for path in entries(cache)}
    with python(HALTING_WRITER, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == "writing\n"
        store("tuning", "t")
        assert len(drafts(cache)) == 1
        writer.kill()
    assert writer.returncode == -signal.SIGKILL
    assert {path: path.read_bytes() for path in entries(cache)} == before
    assert_array_equal(fusec.compile("model.fg")(X), X * W + 1)
    assert compilations.call_count == 1
    assert_array_equal(fusec.compile("model.fg", opt_level=0)(X), X * W + 1)
    assert drafts(cache) == []


def test_a_kill_while_an_entry_is_replaced_leaves_the_old_one_and_no_lock():
    disk_cache.store("tuning", ["t"], b"old")
    script = """if True:
        import os, pathlib, signal
        from fusec.runtime import disk_cache
        pathlib.Path.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        disk_cache.store("tuning", ["t"], b"new")
    """
    assert python(script).wait() == -signal.SIGKILL
    assert disk_cache.load("tuning", ["t"]) == b"old"
    disk_cache.store("tuning", ["t"], b"newer")
    assert disk_cache.load("tuning", ["t"]) == b"newer"


@pytest.mark.slow
def test_processes_share_a_cache_that_is_too_small(cache, monkeypatch):
    bound = 80 << 10
    monkeypatch.setenv("FUSEC_CACHE_SIZE", str(bound))
    script = """if True:
        import sys, numpy as np, fusec
        from fusec.runtime import disk_cache
        x = np.ones((1, 3), np.float32)
        fusec.parse("")
        print("ready", flush=True)
        sys.stdin.read()
        for step in range(16):
            scale = step % 4 if step % 2 else int(sys.argv[1]) + step % 6
            weights = {"w": np.full(3, scale, np.float32)}
            assert fusec.compile("model.fg", weights=weights)(x).tolist() == [[scale + 1] * 3]
            disk_cache.store("opencl", [str(scale)], bytes([scale]))
            assert disk_cache.load("opencl", [str(scale)]) in (None, bytes([scale]))
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [python(script, 10 * number, **pipes) for number in (1, 2, 3)]
    assert [each.stdout.readline() for each in processes] == ["ready\n"] * 3
    for each in processes:
        each.stdin.close()
    assert [each.wait() for each in processes] == [0] * 3
    assert 0 < sum(entry.size for entry in CacheFolder(cache, bound).entries()) <= bound
    assert drafts(cache) == []


def test_without_a_home_there_is_no_cache(monkeypatch):
    monkeypatch.delenv("FUSEC_CACHE_DIR")
    with patch("platformdirs.user_cache_path", side_effect=RuntimeError("no home")):
        disk_cache.store("opencl", ["key"], b"data")
        assert disk_cache.load("opencl", ["key"]) is None
        with pytest.raises(fusec.FusecError, match="set FUSEC_CACHE_DIR"):
            disk_cache.folder()


def test_a_tilde_is_the_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FUSEC_CACHE_DIR", "~/kept")
    assert disk_cache.folder() == tmp_path / "kept"


@pytest.mark.parametrize(("members", "is_trusted"), [([], True), (["me", "you"], False)])
def test_only_a_group_of_ones_own_may_write(members, is_trusted, tmp_path):
    tmp_path.chmod(0o775)
    with (
        patch("pwd.getpwuid", return_value=Mock(pw_name="me", pw_gid=7)),
        patch("grp.getgrgid", return_value=Mock(gr_name="me", gr_gid=7, gr_mem=members)),
    ):
        assert (CacheFolder(tmp_path, 1).distrust() is None) == is_trusted


def test_the_binaries_of_earlier_releases_are_entries(tmp_path):
    (tmp_path / "opencl").mkdir()
    for name in "a" * 64, "notes":
        (tmp_path / "opencl" / name).touch()
    assert [each.path.name for each in CacheFolder(tmp_path, 1).entries()] == ["a" * 64]
