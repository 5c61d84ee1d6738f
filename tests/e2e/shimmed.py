"""Compiles and checks cases for the targets whose hardware is rarely at hand."""

from fusec import pipeline
from fusec.compiler import fg
from fusec.runtime.executable import Executable
from tests.e2e.isolated import isolated_runner


def plan_for(case, target, arch):
    options = pipeline.Options(target, arch, weights=case.weight_data())
    return pipeline.compile_plan(fg.parse(case.source), options)


def check_plan(case, plan, isolated, whole):
    """In poisoned memory on the first device, and through the runtime on the second."""
    case.check(isolated_runner(plan, device=isolated), Executable(plan, None, whole).run)
