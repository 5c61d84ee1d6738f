"""The command line's use of the cache, and `fusec cache`."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fusec.runtime import disk_cache
from tests.caching.models import W, X, entries, reshaping, save
from tests.commands import invoke

NOTE = "note: the plan came from the cache\n"


def test_commands_share_plans_and_say_so(compilations):
    assert invoke("compile model.fg").stderr == ""
    for command in ("compile model.fg", "run model.fg --check", "bench model.fg --runs 1"):
        assert invoke(command).stderr.count(NOTE) == 1
    assert compilations.call_count == 1


def test_a_variant_and_a_weights_file():
    np.savez("inputs.npz", x=X, to=np.array([3, 2]))
    command = f"run {save(reshaping())} -i inputs.npz --weights w.npz --check -o y.npy"
    for w in (W, -W):
        np.savez("w.npz", w=w)
        for expected in ("", NOTE):
            assert invoke(command).stderr == expected
            assert_array_equal(np.load("y.npy"), (X * w).reshape(3, 2))


@pytest.mark.parametrize("option", ["--stats", "--dump steps", "--emit fused"])
def test_watching_the_passes_runs_them(option):
    invoke("compile model.fg")
    result = invoke(f"compile model.fg {option}")
    assert NOTE not in result.stderr
    assert re.search("graph-to-nest|nest.kernel", result.stdout) or any(Path("steps").iterdir())


def test_a_hit_still_protects_the_files_that_it_reads():
    invoke("compile model.fg")
    assert "would overwrite" in invoke("compile model.fg -o layers.fg", status=1).stderr


def test_showing(cache, monkeypatch):
    assert "size: 0 B of at most 4 GiB" in invoke("cache").stdout and not cache.exists()
    monkeypatch.setenv("FUSEC_CACHE_SIZE", "2M")
    invoke("compile model.fg")
    invoke("compile model.fg -O 0")
    disk_cache.store("tuning", ["t"], b"best")
    shown = invoke("cache").stdout
    assert f"folder: {cache}\n" in shown and "of at most 2 MiB" in shown
    for row in (r"plans +2 ", r"opencl +0 +0 B", r"tuning +1 +4 KiB", r"model\.fg +2 +\d+ KiB"):
        assert re.search(f"^{row}", shown, re.MULTILINE)


def test_clearing_and_eviction_spare_the_users_files(cache, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_SIZE", "8K")
    (cache / "plans").mkdir(0o700, parents=True)
    cache.chmod(0o700)
    own = [cache / "notes.txt", cache / "plans/model.fgx", cache / "plans" / ("0" * 64)]
    for path in own:
        path.write_bytes(bytes(10_000))
    for name in "abc":
        disk_cache.store("plans", [name], b"")
    count = len(entries(cache))
    assert 0 < count < 3 and f"deleted {count} file" in invoke("cache --clear").stdout
    assert entries(cache) == [] and all(path.exists() for path in own)


def test_an_untrusted_folder_and_a_bad_bound(cache, monkeypatch):
    cache.mkdir()
    cache.chmod(0o777)
    for command in ("cache", "compile model.fg"):
        assert "note: fusec's cache is not used, because others" in invoke(command).stderr
    monkeypatch.setenv("FUSEC_CACHE_SIZE", "big")
    assert "error: FUSEC_CACHE_SIZE must be a size" in invoke("cache", status=1).stderr
