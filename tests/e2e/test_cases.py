"""Every case of the table, on the CPU, against the NumPy reference. GPUs have test_gpus.py."""

import pytest

from tests.e2e.cases import CASES

TARGETS = ["cpu", pytest.param("scalar", marks=pytest.mark.sampled(every=19, start=17))]
OTHER_OPTIONS = [("opt_level", 0), ("opt_level", 1), ("threads", 1)]


def cases(selection):
    return pytest.mark.parametrize("case", selection, ids=lambda case: case.name)


@pytest.mark.sampled(every=5)
@cases(CASES)
def test_graph_passes(case):
    case.check(case.optimised_reference())


@pytest.mark.parametrize("target", TARGETS)
@cases(CASES)
def test_target(case, target):
    executable = case.compile(target=target)
    case.check(executable.run)
    assert case.kernels in (None, len(executable.kernels))


@pytest.mark.sampled(every=17)
@pytest.mark.parametrize(("option", "value"), OTHER_OPTIONS)
@cases([case for case in CASES if case.kernels or case.name == "residual_network"])
def test_option(case, option, value):
    """The cases that fuse most, compiled in other ways."""
    case.check(case.compile(**{option: value}).run)
