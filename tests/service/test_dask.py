"""examples/batch_inference.py, on its own cluster and on one that is already running."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

from examples.batch_inference import local_cluster
from tests.service.models import EXPECTED, IDS, ROOT, TABLE, TEXT

pytestmark = pytest.mark.slow


def run_example(folder, *options):
    """Checks the results, and returns the example's process and those that did the work."""
    save_file({"table": TABLE}, folder / "table.safetensors")
    (folder / "model.fg").write_text(f'weights "table.safetensors"\n{TEXT}')
    np.save(folder / "ids.npy", IDS)
    script = ROOT / "examples/batch_inference.py"
    command = [sys.executable, script, "model.fg", "ids.npy", "y.npy", "--batch", "130", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as example:
        report = example.communicate()[0]
    assert example.returncode == 0
    assert_array_equal(np.load(folder / "y.npy"), EXPECTED, strict=True)
    return example.pid, set(map(int, re.findall(r"process (\d+) on .*: \d+ of 16 batches", report)))


def test_two_other_processes_do_the_work(tmp_path):
    example, workers = run_example(tmp_path)
    assert len(workers) == 2
    assert example not in workers


def test_the_workers_of_a_given_scheduler_do_the_work_with_no_compiler(tmp_path):
    with local_cluster() as cluster, Client(cluster) as client:
        _, workers = run_example(tmp_path, "--scheduler", cluster.scheduler_address)
        states = client.run(lambda: (os.getpid(), set(sys.modules))).values()
    assert workers == {process for process, _ in states}
    assert not any(modules & {"xdsl", "lark", "onnx"} for _, modules in states)
