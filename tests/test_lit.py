"""Each file under tests/lit as one test. Folders named `Inputs` hold what the tests read."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.warm import warm_tools

SUITE = Path(__file__).parent / "lit"
LIT = Path(sys.executable).with_name("lit")
FILES = sorted(
    path.relative_to(SUITE).as_posix()
    for path in SUITE.rglob("*")
    if path.suffix in (".mlir", ".fg") and "Inputs" not in path.parts
)
COLD = {"opt/dump.fg", "opt/errors.mlir"}
"""These start the tools as users do."""


@pytest.fixture(scope="session")
def tools():
    with warm_tools() as folder:
        yield folder


@pytest.mark.parametrize("file", FILES)
def test_lit(file, tmp_path, tools):
    warm = [] if file in COLD else [f"--param=tools={tools}"]
    command = [LIT, "--verbose", "--workers=1", f"--param=output={tmp_path}", *warm, SUITE / file]
    lit = subprocess.run(command, capture_output=True, text=True)
    if lit.returncode:
        pytest.fail(lit.stdout + lit.stderr, pytrace=False)
