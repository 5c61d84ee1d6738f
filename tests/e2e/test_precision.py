"""`precision="f16"` and `"bf16"`: close to f32, and fused as a model written in halves is."""

from dataclasses import replace

import numpy as np
import pytest

import fusec
from fusec.comparing import LOWERED_TYPES, compare, tolerance_for
from tests.e2e.case import Case, among, uniform, weight

LOWEST = float(np.finfo(np.float32).min)


class Lowered:
    """The tolerance of `--check`."""

    def __init__(self, precision):
        self.share = tolerance_for([LOWERED_TYPES[precision]])

    def check(self, name, actual, expected):
        assert actual.dtype == expected.dtype, name
        assert compare(actual, expected, self.share).matches, name


NORM = {"s": weight(16, make=uniform(0.5, 1.5)), "t": weight(16)}
RESIDUAL_BLOCK = Case(
    "residual_block",
    """fn layer(x, name, padding) {
      y = conv(x, weight(name), padding=padding)
      return batch_norm(y, weight("s"), weight("t"), weight("t"), weight("s"))
    }
    graph g(x: f32[4, 16, 12, 12]) {
      x = max_pool(relu(layer(x, "stem", 1)), 2)
      y = layer(relu(layer(x, "first", 1)), "second", 1)
      return relu(y + layer(x, "shortcut", 0))
    }""",
    weights={
        **dict.fromkeys(("stem", "first", "second"), weight(16, 16, 3, 3)),
        "shortcut": weight(16, 16, 1, 1),
        **NORM,
    },
)
ENCODER = Case(
    "encoder",
    """fn heads(x, name) {
      return transpose(reshape(x @ weight(name), [2, 48, 2, 32]), [0, 2, 1, 3])
    }
    graph g(x: f32[2, 48, 64], keep: bool[2, 48]) {
      mixed = attention(heads(x, "q"), heads(x, "k"), heads(x, "v"), mask=keep[:, None, None, :])
      x = layer_norm(x + reshape(transpose(mixed, [0, 2, 1, 3]), x.shape) @ weight("o"))
      return rms_norm(x + gelu(x @ weight("up")) @ weight("down"))
    }""",
    inputs={"keep": among(True, True, False)},
    weights=dict.fromkeys(("q", "k", "v", "o", "up", "down"), weight(64, 64)),
)
BEYOND_F16 = [
    Case(
        "rows_that_are_all_masked",
        f"""graph g(q: f32[2, 24, 16], k: f32[2, 24, 16], v: f32[2, 24, 16], keep: bool[24, 1]) {{
          scores = q @ k.mT / 4
          return softmax(where(keep, scores, {LOWEST})) @ v, softmax(where(keep, scores, -1e9)) @ v
        }}""",
        inputs={"keep": among(True, False)},
    ),
    Case(
        "a_mask_on_logits",
        f"""graph g(x: f32[8, 16], mask: f32[8, 1]) {{
          return softmax(x @ weight("w") + mask), softmax(x @ weight("w") + {LOWEST})
        }}""",
        inputs={"mask": among(0, LOWEST)},
        weights={"w": weight(16, 16)},
    ),
    Case(
        "large_squares",
        'graph g(x: f32[8, 16]) { return rms_norm(x @ weight("w")) @ weight("w") }',
        inputs={"x": uniform(-2000, 2000)},
        weights={"w": weight(16, 16)},
    ),
    Case(
        "a_large_sum_that_is_scaled",
        "graph g(x: f32[512, 8]) { gram = x.T @ x \n return gram / sum(gram) }",
        inputs={"x": uniform(20, 30)},
    ),
    Case(
        "large_weights",
        'graph g(x: f32[8, 16]) { return layer_norm(x @ weight("w")) }',
        weights={"w": weight(16, 16, make=uniform(-1e6, 1e6))},
    ),
    Case(
        "rotary_angles",
        """graph g(positions: f32[32, 1]) { return sin(positions @ weight("rates")) }""",
        inputs={"positions": uniform(3000, 4000)},
        weights={"rates": weight(1, 8, make=uniform(0.1, 1))},
    ),
]


@pytest.mark.sampled(every=12)
@pytest.mark.parametrize(
    ("target", "precision"), [("cpu", "f16"), ("scalar", "bf16"), ("opencl", "f16")]
)
@pytest.mark.parametrize("case", [RESIDUAL_BLOCK, ENCODER, *BEYOND_F16], ids=lambda case: case.name)
def test_results_stay_close(case, target, precision):
    lowered = case.compile(target=target, precision=precision)
    replace(case, tolerance=Lowered(precision)).check(lowered.run)


@pytest.mark.parametrize("opt_level", [0, 2])
def test_operands_are_rounded_and_their_sum_is_not(opt_level):
    source = fusec.parse("graph g(a: f32[5, 8], b: f32[8, 6]) { return a @ b }")
    a, b = np.full((5, 8), 2049, np.float32), np.full((8, 6), 33, np.float32)
    result = fusec.compile(source, precision="f16", opt_level=opt_level)(a, b)
    np.testing.assert_array_equal(result, np.full((5, 6), 8 * 2048 * 33, np.float32), strict=True)


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("target", [{}, {"target": "opencl", "arch": "sm_90"}], ids=["cpu", "gpu"])
@pytest.mark.parametrize("case", [RESIDUAL_BLOCK, ENCODER], ids=lambda case: case.name)
def test_it_fuses_as_the_model_in_halves_does(case, target):
    """Both start by rounding their input, which may take a kernel."""
    head, body = case.source.rsplit(") {\n", 1)
    weights = {name: each.astype(np.float16) for name, each in case.weight_data().items()}
    source = fusec.parse(f"{head}) {{\n x = cast(x, f16)\n{body}")
    by_hand = fusec.compile(source, weights=weights, **target)
    lowered = case.compile(precision="f16", **target)
    assert [each.pattern for each in lowered.kernels] == [each.pattern for each in by_hand.kernels]
