"""Compiles and checks cases for the targets that run only under a shim."""

from fusec import pipeline
from fusec.compiler import fg
from fusec.runtime.executable import Executable
from tests.e2e.gpus import EXHAUSTIVE
from tests.e2e.isolated import isolated_runner


def share_of(cases, step, first=0):
    return cases if EXHAUSTIVE else cases[first::step]


def plan_for(case, target, arch):
    options = pipeline.Options(target, arch, weights=case.weight_data())
    return pipeline.compile_plan(fg.parse(case.source), options)


def check_plan(case, plan, *devices):
    """In poisoned memory on the first device, and through the runtime on the last."""
    case.check(isolated_runner(plan, device=devices[0]), Executable(plan, None, devices[-1]).run)
