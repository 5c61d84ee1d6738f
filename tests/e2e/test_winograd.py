"""Winograd's convolution: where it is chosen, and what it costs in accuracy."""

import numpy as np
import pytest

from fusec import pipeline
from fusec.compiler import fg, reference
from tests.e2e.cases import windows
from tests.e2e.cases.windows import conv

pytestmark = pytest.mark.sampled(every=9)

CASES = [case for case in windows.CASES if case.name.startswith("winograd")]


def is_chosen(case, arch="x86-64-v3", **options):
    options = pipeline.Options(weights=case.weight_data(), arch=arch, threads=2, **options)
    return "winograd(" in pipeline.emit(fg.parse(case.source), options, "fused")


@pytest.mark.parametrize("arch", ["x86-64-v3", "x86-64-v4", "aarch64"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_table_reaches_it(case, arch):
    assert is_chosen(case, arch)


@pytest.mark.parametrize(
    "case",
    [
        conv("strided", "1, 64, 28, 28", (64, 64, 3, 3), "stride=2"),
        conv("few_channels", "1, 3, 56, 56", (16, 3, 3, 3)),
        conv("depthwise", "1, 64, 28, 28", (64, 1, 3, 3), "groups=64"),
    ],
    ids=lambda case: case.name,
)
def test_it_is_left_out_where_it_would_not_pay(case):
    assert not is_chosen(case)


def test_a_lower_level_leaves_it_out():
    assert not is_chosen(CASES[0], opt_level=1)


@pytest.mark.parametrize("mean", [0, 3], ids=["centred", "offset"])
@pytest.mark.parametrize(("channels", "side", "taps"), [(64, 56, 3), (256, 14, 3), (48, 35, 5)])
def test_its_error_is_a_few_millionths_of_the_largest_output(channels, side, taps, mean):
    case = conv("layer", f"1, {channels}, {side}, {side}", (64, channels, taps, taps), "padding=1")
    assert is_chosen(case)
    x = np.random.default_rng(0).normal(mean, 1, (1, channels, side, side)).astype(np.float32)
    exact = f"""graph g(x: f64[1, {channels}, {side}, {side}]) {{
      return conv(x, cast(weight("w"), f64), padding=1)
    }}"""
    module, weights = fg.build(fg.parse(exact), None, case.weight_data())
    (expected,) = reference.evaluate(module, weights, {"x": x.astype(np.float64)}).values()
    assert np.abs(case.compile()(x) - expected).max() < 4e-6 * np.abs(expected).max()
