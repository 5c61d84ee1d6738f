import pytest

from fusec.exporting import export
from tests.exporting.building import net_plan


@pytest.fixture(autouse=True)
def default_linker(monkeypatch):
    monkeypatch.delenv("CC", raising=False)


@pytest.fixture(scope="session")
def plan():
    return net_plan()


@pytest.fixture(scope="session")
def net(plan, tmp_path_factory):
    return export(plan, tmp_path_factory.mktemp("net"))
