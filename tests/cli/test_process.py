"""Usage, exit statuses, and the streams of a real process."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

FUSEC = [sys.executable, "-m", "fusec"]


@pytest.mark.parametrize(
    "command",
    [
        "frobnicate",
        "compile",
        "compile model.fg -O3",
        "compile model.fg -t z80",
        "compile model.fg --emit nest",
        "compile model.fg --dim batch",
        "compile model.fg --dim batch=-1",
        "compile model.fg --dim batch=1 --dim batch=2",
        "run pair.fgx --threads 0",
        "run pair.fgx --input x.npy",
        "run pair.fgx --input w.npz --input w.npz",
        "run pair.fgx -O0",
        "run pair.fgx -t scalar",
        "bench pair.fgx --weights w.npz",
    ],
)
def test_wrong_usage_has_status_2(fusec, command):
    result = fusec(command, 2)
    assert "Error: " in result.stderr
    assert not result.stdout


def test_targets_says_what_runs_here(fusec):
    listing = fusec("targets").stdout
    assert re.search(r"^cuda +yes +(yes|no)", listing, re.MULTILINE)
    for row in (r"cpu +yes +yes", r"hip +yes", r"\S+ +\d+ bits +yes", r"\S+ +\d+ bits +no: "):
        assert re.search(f"^{row}", listing, re.MULTILINE)


@pytest.mark.slow
def test_progress_shows_on_a_terminal_and_nowhere_else(fusec):
    script = "from fusec.cli import main, progress; progress.QUIET_SECONDS = 0; main()"
    command = [sys.executable, "-c", script, "compile", "model.fg"]
    environment = os.environ | {"TERM": "xterm", "FORCE_COLOR": "1"}
    assert subprocess.run(command, capture_output=True, env=environment, check=True).stderr == b""
    ours, theirs = os.openpty()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as child:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # once the child ends
            while chunk := terminal.read(4096):
                shown += chunk
        assert b"wrote model.fgx" in child.stdout.read()
    assert b"model.fg: generating code" in shown
    assert shown.endswith(b"\x1b[2K")  # The line is erased.


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fusec", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("Usage: fusec run")
    assert not re.search(r"\b(numpy|rich|llvmlite|xdsl|lark)\b", result.stderr)


@pytest.mark.usefixtures("fusec")
def test_a_broken_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = subprocess.run([*FUSEC, "run", "pair.fgx"], stdout=pipe, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert all(line.startswith(b"note: ") for line in result.stderr.splitlines())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.usefixtures("fusec")
def test_a_full_disk_is_reported():
    with open("/dev/full", "wb") as full:
        result = subprocess.run([*FUSEC, "run", "pair.fgx"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(b"error: cannot write the results")


@pytest.mark.usefixtures("fusec")
def test_an_interrupt_has_no_traceback():
    with subprocess.Popen(
        [*FUSEC, "bench", "pair.fgx", "--dim", "n=64", "--runs", "100000000"],
        stderr=subprocess.PIPE,
        # A shell's background job starts with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith(b"note: ")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b"interrupted\n"
    assert process.returncode == 130
