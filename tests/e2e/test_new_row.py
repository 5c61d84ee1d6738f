"""A new row of the scalar table, and nothing else, is an operation of every target."""

import numpy as np
import pytest

from fusec import pipeline
from fusec.compiler import fg
from fusec.dialects.formula import Formula
from fusec.dialects.scalar import FLOATS, NUMBERS, SCALAR_OPS, ScalarOp
from fusec.lowering.gpu.families import FAMILIES
from fusec.targets import TARGETS
from tests.e2e.case import EXACT, Case

SOFTSIGN = ScalarOp(
    "softsign", 1, FLOATS, 8, lambda x: x / (1 + abs(x)), Formula("x / (1 + abs(x))")
)
IS_NEAR = ScalarOp(
    "is_near",
    3,
    NUMBERS,
    5,
    lambda x, y, z: (x - y <= z) & (x - y != np.array(-1).astype(x.dtype)),
    Formula("(x - y <= z) & (x - y != -1)"),
    predicate=True,
)

FUSED = Case(
    "fused",
    """graph g(x: f32[n], h: f16[n]) {
      return softsign(x * x) - softsign(3.0) + cast(softsign(h), f32)
    }""",
    EXACT,
    runs=[{"n": 77}],
)
TYPES = Case(
    "types",
    """graph g(a: u8[99], b: i64[99], c: f32[99]) {
      known = is_near(2, 1, 1) & is_near(0.5, 1, 0)
      return is_near(a, 1, 200), is_near(b % 4, 1, b), is_near(c, 1, c * c) & known
    }""",
    EXACT,
)


@pytest.fixture(autouse=True)
def rows(monkeypatch):
    for row in SOFTSIGN, IS_NEAR:
        monkeypatch.setitem(SCALAR_OPS, row.name, row)


@pytest.mark.parametrize("target", ["cpu", "opencl", "stablehlo"])
def test_it_fuses_and_agrees_with_the_reference(target):
    executable = FUSED.compile(target=target)
    assert len(executable.kernels) == 1
    FUSED.check(executable.run)


@pytest.mark.parametrize("target", ["cpu", "webgpu", "stablehlo"])
def test_any_arity_and_type(target):
    """WebGPU holds a u8 in a word, and an i64 in two."""
    TYPES.check(TYPES.compile(target=target).run)


@pytest.mark.parametrize("platform", TARGETS)
def test_every_language_has_it(platform):
    source = fg.parse("graph g(x: f32[8]) { return softsign(x) }")
    arch = FAMILIES[platform].any_chip if platform in FAMILIES else None
    text = pipeline.emit(source, pipeline.Options(platform, arch), "source")
    spelling = {"cpu": "fdiv", "scalar": "fdiv", "stablehlo": "stablehlo.abs"}
    assert spelling.get(platform, "softsign_of_f32(") in text
