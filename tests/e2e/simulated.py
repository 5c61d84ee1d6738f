"""What runs inside oclgrind: `python -m tests.e2e.simulated CASE [FAULT]`."""

import re
import sys
from dataclasses import replace
from math import prod

from fusec.runtime.gpu.discovery import find_device
from tests.e2e.cases import CASES
from tests.e2e.gpus import plan_for
from tests.e2e.isolated import isolated_runner

SMALL_RUN = 2000
"""The product of a run's named dimensions. The simulator takes seconds for each such run."""
MOST_RUNS = 3

FAULTS = {
    "race": lambda text: re.sub(r"\bbarrier\(.*\);", "", text),
    "stray": lambda text: re.sub(r"\bx\[", "x[4 + ", text),
}
"""Edits of the kernels' text, which show that the simulator's checks can fail."""


def small_runs(case):
    """The largest of them. A case that has none gets its first run, cut down."""

    def elements(run):
        return prod(max(1, size) for size in run.values())

    small = sorted((run for run in case.runs if elements(run) <= SMALL_RUN), key=elements)
    cut = {name: min(size, SMALL_RUN) for name, size in case.runs[0].items()}
    return small[-MOST_RUNS:] or [cut]


def main(name, fault=None):
    assert "Oclgrind" in find_device("opencl").name, "the kernels would run unchecked"
    (case,) = (case for case in CASES if case.name == name)
    plan = plan_for(case)
    if fault:
        plan = replace(plan, code=replace(plan.code, text=FAULTS[fault](plan.code.text)))
    replace(case, runs=small_runs(case)).check(isolated_runner(plan, margin=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
