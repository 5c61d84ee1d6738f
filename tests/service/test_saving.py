"""Whatever stops a save, the file that was there stays whole."""

import os
import signal
import stat

import pytest

import fusec
from fusec import FusecError
from tests.service.models import in_new_process, shared, works

OLD = b"what was there"


@pytest.fixture
def files(tmp_path):
    """A model to load, and in another folder, a file to replace with it."""
    shared(target="cpu").save(tmp_path / "new.fgx")
    (tmp_path / "served").mkdir()
    (tmp_path / "served/model.fgx").write_bytes(OLD)
    return tmp_path / "new.fgx", tmp_path / "served/model.fgx"


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trap", "leaves_draft"),
    [
        # The system ends the process at the write that crosses this size.
        ("signal(SIGXFSZ, SIG_DFL); setrlimit(RLIMIT_FSIZE, (50_000, 50_000))", False),
        ("os.fsync = kill", False),
        ("os.replace = kill", True),
        ("os.fsync = kill; vars(os).pop('O_TMPFILE', None)", True),
    ],
    ids=["writing", "flushing", "renaming", "with a named draft"],
)
def test_killing_a_save_loses_nothing(files, trap, leaves_draft):
    new, path = files
    script = f"""
        from resource import *
        from signal import *
        executable = fusec.load(sys.argv[1])
        kill = lambda *_: os.kill(os.getpid(), SIGKILL)
        setrlimit(RLIMIT_CORE, (0, 0))
        {trap}
        executable.save(sys.argv[2])
    """
    in_new_process(script, *files, status=-(signal.SIGKILL if "kill" in trap else signal.SIGXFSZ))
    assert path.read_bytes() == OLD
    drafts = list(path.parent.glob(".fusec-*.tmp"))
    assert len(drafts) == (leaves_draft or not has_nameless_files(path.parent))
    fusec.load(new).save(path)
    assert works(fusec.load(path))


@pytest.mark.parametrize("setup", ["pass", "vars(os).pop('O_TMPFILE', None)"])
def test_running_out_of_room_is_an_error_that_leaves_only_the_old_file(files, setup):
    _, path = files
    script = f"""
        from resource import *
        executable = fusec.load(sys.argv[1])
        setrlimit(RLIMIT_FSIZE, (50_000, 50_000))
        {setup}
        try:
            executable.save(sys.argv[2])
        except fusec.FusecError as error:
            print(error)
    """
    assert in_new_process(script, *files) == f"cannot write {path}: File too large\n"
    assert path.read_bytes() == OLD
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions_and_owner(files, mode):
    _, path = files
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    shared(target="cpu").save(path)
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )


def test_a_new_file_follows_the_umask(tmp_path):
    earlier = os.umask(0o027)
    try:
        shared(target="cpu").save(tmp_path / "model.fgx")
    finally:
        os.umask(earlier)
    assert stat.S_IMODE((tmp_path / "model.fgx").stat().st_mode) == 0o640


def test_the_contents_reach_the_disk_before_the_name_and_then_the_name_does(files, monkeypatch):
    new, path = files
    executable, flushed = shared(target="cpu"), []
    monkeypatch.setattr(os, "fsync", lambda fd: flushed.append((os.fstat(fd), path.read_bytes())))
    executable.save(path)
    (draft, during), (folder, after) = flushed
    assert (draft.st_size, during) == (new.stat().st_size, OLD)
    assert (folder.st_ino, after) == (path.parent.stat().st_ino, new.read_bytes())


def test_a_compiled_model_for_a_wider_chip_is_refused_here(files, monkeypatch):
    from fusec.runtime.cpu import jit

    _, path = files
    shared(arch="x86-64-v4").save(path)
    monkeypatch.setattr(jit.processor, "_listed", lambda: {"avx2"})
    monkeypatch.setattr(jit, "_host_features", lambda: {"avx2": True, "avx512f": False})
    with pytest.raises(FusecError, match=r"it (needs avx512f|is for x86_64).*compile it again"):
        works(fusec.load(path))
