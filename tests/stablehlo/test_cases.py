"""The end-to-end table and random graphs, on XLA's default device."""

import pytest

from tests.e2e.cases import CASES

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    case.check(case.compile(target="stablehlo").run)
