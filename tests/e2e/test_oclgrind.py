"""The H100's schedules in a simulator that reports races and stray accesses.

PoCL runs a group's threads one after another, so it hides both. `make test-races` runs these.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.cases import CASES, threads
from tests.e2e.gpu_paths import PATHS, paths_of
from tests.e2e.gpus import EXHAUSTIVE

OTHERS = {"scatters", "take_past_the_end", "softmax"}
SUBSET = [*threads.CASES, *(case for case in CASES if case.name in OTHERS)]


def simulate(folder, *arguments):
    """The process, and the log. Oclgrind exits with 0 whatever it finds."""
    log = folder / "oclgrind.log"
    command = [
        *("oclgrind", "--data-races", "--uniform-writes", "--uninitialized"),
        *("--log", log, "--max-errors", 10_000, "--num-threads", 1, "--local-mem-size", 48 << 10),
        # Its optimiser makes instructions that its interpreter lacks.
        *("--build-options", "-cl-opt-disable"),
        *(sys.executable, "-m", "tests.e2e.simulated", *arguments),
    ]
    process = subprocess.run(
        list(map(str, command)),
        cwd=Path(__file__).parents[2],
        env=os.environ | {"FUSEC_CACHE_DIR": str(folder), "PYOPENCL_NO_CACHE": "1"},
        capture_output=True,
        text=True,
    )
    return process, log.read_text() if log.exists() else ""


@pytest.mark.slow
def test_the_subset_reaches_every_skeleton_and_pass():
    """If tuning moves a case off its path, give tests/e2e/cases/threads.py one that takes it."""
    assert PATHS - set().union(*(paths_of(case, "sm_90") for case in SUBSET)) == set()


@pytest.mark.oclgrind
@pytest.mark.parametrize("name", [case.name for case in (CASES if EXHAUSTIVE else SUBSET)])
def test_nothing_is_reported(name, tmp_path):
    process, log = simulate(tmp_path, name)
    if log or process.returncode or process.stderr:
        pytest.fail(f"{log[:4000]}{process.stderr}exit status {process.returncode}", pytrace=False)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("name", "fault", "report"),
    [
        ("rows_that_fit_registers", "race", "data race"),
        ("rows_that_fit_registers", "race", "Uninitialized value"),
        ("aligned_maps", "stray", "Invalid read"),
    ],
)
def test_a_planted_fault_is_reported(name, fault, report, tmp_path):
    _, log = simulate(tmp_path, name, fault)
    assert report in log
