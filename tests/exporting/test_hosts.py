"""Exported kernels, run by hosts that know only the documented format."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from fusec import FusecError
from fusec.runtime import artifact
from tests.e2e.case import EXACT, Case, sizes, weight, whole
from tests.e2e.cases import CASES
from tests.e2e.gpus import EXHAUSTIVE
from tests.exporting import hosts
from tests.exporting.building import output_of

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OWN = [
    Case(
        "every_kind_of_buffer",
        """graph g(ids: i64[n], keep: bool[n], h: bf16[n + 1, 3]) {
          x = take(weight("table"), ids, axis=0)
          for i in 0..3 { x = cumsum(x, axis=0)[::-1] }
          return where(keep[:, None], x, 0), h[1:], ids > 2
        }""",
        EXACT,
        inputs={"ids": whole(0, 6)},
        weights={"table": weight(7, 3, make=whole())},
        runs=sizes(n=[5, 0, 18]),
    ),
    Case("nothing_to_launch", "graph g(x: f32[0, 3]) { return x + 1 }"),
]
TABLE = [
    case
    for case in CASES
    if EXHAUSTIVE or case.name in ("take_past_the_end", "independent_small_kernels")
]


@pytest.fixture(scope="module")
def dawn():
    with hosts.dawn() as load:
        yield load


@pytest.fixture(params=["opencl", "webgpu"])
def host(request):
    """Its target, and what loads an export."""
    is_opencl = request.param == "opencl"
    return request.param, hosts.on_opencl if is_opencl else request.getfixturevalue("dawn")


@pytest.mark.parametrize("case", OWN + TABLE, ids=lambda case: case.name)
def test_results(host, case, tmp_path):
    target, load = host
    if target == "webgpu" and "f64" in case.source:
        with pytest.raises(FusecError, match=r"f64.*, which this target lacks"):
            hosts.compiled(case, target)
    else:
        case.check(load(hosts.exported(hosts.compiled(case, target), tmp_path)))


def test_bad_calls(host, tmp_path):
    target, load = host
    case = Case("bad", "graph g(a: f32[n], b: f32[n, 2]) {\nreturn a[3] + b\n}")
    path = hosts.exported(hosts.compiled(case, target), tmp_path)
    for shapes, message in [
        ([(3,), (3, 2)], "index at <string>:2:"),
        ([(4,), (5, 2)], "b must have the shape"),
        ([(4, 1), (4, 2)], "a must have the shape"),
    ]:
        with pytest.raises(FusecError, match=message):
            load(path)({k: np.ones(x, np.float32) for k, x in zip("ab", shapes, strict=True)})


def test_a_file_from_another_export_is_noticed(host, tmp_path):
    target, load = host
    path = hosts.exported(hosts.compiled(OWN[1], target), tmp_path)
    with (tmp_path / "g.bin").open("ab") as file:
        file.write(b"\0")
    with pytest.raises((FusecError, ValueError), match=r"g\.bin is damaged"):
        load(path)({"x": np.ones((0, 3), np.float32)})


def test_indices_are_wide_where_the_reach_says_so(tmp_path):
    case = Case("far", "graph g(x: f32[n]) { return arange(n * 1000000)[::1000000] }")
    run = hosts.on_opencl(hosts.exported(hosts.compiled(case, "opencl"), tmp_path))
    (counted,) = run({"x": np.ones(3000, np.float32)}).values()
    np.testing.assert_array_equal(counted, np.arange(3000) * 1000000)


def test_a_file_of_the_first_release(tmp_path):
    """It does not say which buffers a kernel writes."""
    plan = artifact.read(ROOT / "tests/runtime/artifacts/version1_opencl.fgx")
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    run = hosts.on_opencl(hosts.exported(plan, tmp_path))
    y, picked = run({"x": x, "ids": np.int64([2, 0, 1])}).values()
    np.testing.assert_array_equal(y, x * np.arange(4) + 1)
    np.testing.assert_array_equal(picked, [20, 0, 10])


def test_the_examples_run_as_documented(host, tmp_path):
    target, _ = host
    pattern = rf"^fusec export \S+ -t {target} .*\n.*"
    commands = re.search(pattern, (ROOT / "docs/export.md").read_text(), re.MULTILINE)[0]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    python = f'"{sys.executable}"'
    script = f'fusec() {{ {python} -m fusec "$@" >&2; }}\npython() {{ {python} "$@"; }}\n{commands}'
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    printed = output_of("sh", "-ec", script, cwd=tmp_path, env=environment)
    assert printed == b"query 0 is 5 from point 0\nquery 1 is 2 from point 1\n"
    assert not re.search("(import|from) fusec", Path(hosts.opencl_host.__file__).read_text())
