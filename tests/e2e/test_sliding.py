"""Neighbouring windows that share their loads."""

from math import inf, nan

import pytest

from fusec import pipeline
from fusec.compiler import fg
from tests.e2e.case import EXACT, Case, sizes, sprinkled, whole
from tests.e2e.test_schedules import TARGETS, check

pytestmark = pytest.mark.sampled(every=27)

# Around a block of windows, and around the vectors.
PICTURES = sizes(h=[7, 8, 9, 17, 30], w=[7, 16, 9, 41, 8])


def depthwise(name, taps, options, dtype="f32"):
    source = f"""graph g(x: {dtype}[2, 5, h, w], f: {dtype}[5, 1, {taps}]) {{
      return conv(x, f, groups=5, {options})
    }}"""
    return Case(name, source, EXACT, inputs=dict.fromkeys("xf", whole()), runs=PICTURES)


CASES = [
    depthwise("large", "7, 7", "padding=3"),
    depthwise("strided", "5, 3", "stride=2, padding=1"),
    depthwise("dilated", "3, 3", "dilation=2, padding=2"),
    depthwise("half", "3, 3", "padding=1", "f16"),
    depthwise("integers", "3, 2", "padding=1", "i32"),
    Case(
        "channels_last_with_a_long_epilogue",
        """graph g(x: f32[1, 9, 19, 44], f: f32[44, 1, 3, 3], b: f32[44]) {
          y = gelu(conv(transpose(x, [0, 3, 1, 2]), f, b, padding=1, groups=44))
          return transpose(y, [0, 2, 3, 1]) + x
        }""",
    ),
    Case(
        "padding_meets_weights_that_are_not_finite",
        """graph g(x: f32[1, 6, 14, 40], f: f32[40, 1, 3, 3]) {
          return transpose(conv(transpose(x, [0, 3, 1, 2]), f, padding=1, groups=40), [0, 2, 3, 1])
        }""",
        inputs={"f": sprinkled(inf, nan, share=0.02)},
    ),
    Case(
        "reversed_taps",
        "graph g(x: f32[1, 4, h, w], f: f32[4, 1, 3, 3]) { return conv_transpose(x, f, groups=4) }",
        EXACT,
        inputs=dict.fromkeys("xf", whole()),
        runs=PICTURES,
    ),
    Case(
        "maximum",
        "graph g(x: f32[1, 3, h, w]) { return max_pool(x, 3, stride=1, padding=1) }",
        EXACT,
        inputs={"x": sprinkled(nan, -inf, share=0.03)},
        runs=PICTURES,
    ),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, target):
    check(case, target)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_its_windows_slide(case):
    options = pipeline.Options(arch="x86-64-v3")
    assert "slides = " in pipeline.emit(fg.parse(case.source), options, "fused")
