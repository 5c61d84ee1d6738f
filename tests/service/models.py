"""A small compiled model with weights, threads' worth of tasks, and a way to fail."""

import os
import signal
import subprocess
import sys
import traceback
from functools import cache
from pathlib import Path
from textwrap import dedent

import numpy as np

import fusec

ROOT = Path(__file__).parents[2]
TEXT = """
graph embed(ids: i64[n]) {
  y = relu(take(weight("table"), ids, axis=0)) + 1
  return y
}
"""
TABLE = np.random.default_rng(0).standard_normal((100, 256), np.float32)
IDS = np.arange(2000) % len(TABLE)
EXPECTED = np.maximum(TABLE[IDS], 0) + 1


def compiled(**options):
    return fusec.compile(fusec.parse(TEXT), weights={"table": TABLE}, **options)


shared = cache(compiled)


def works(executable):
    return np.array_equal(executable(IDS), EXPECTED)


def in_child(check):
    """Forks, and requires that `check` gives something true there."""
    if (child := os.fork()) == 0:
        signal.alarm(60)  # ends a deadlock
        try:
            os._exit(0 if check() else 1)
        except BaseException:
            traceback.print_exc()
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def in_new_process(script, *arguments, status=0):
    """Returns what it prints. A process that hangs fails the test."""
    prelude = "import os, sys, numpy as np, fusec\nfrom tests.service import models\n"
    command = [sys.executable, "-W", "ignore", "-c", prelude + dedent(script), *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (status, "")
    return result.stdout
