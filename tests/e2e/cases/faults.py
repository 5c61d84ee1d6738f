"""Graphs on which a tempting rewrite, fusion or layout gives a wrong answer."""

from math import inf, nan

import numpy as np

from tests.e2e.case import EXACT, FUNCTION, Case, among, exactly, sizes, uniform, weight, whole
from tests.e2e.cases.windows import NORM, norm_weights


def around(centre, spread):
    """Rows whose mean is exactly `centre`, in any order of summation."""

    def make(rng, shape):
        half = rng.integers(16, 32, (shape[0], shape[1] // 2)) * spread / 16
        return centre + np.concatenate([half, -half], axis=1)

    return make


# Row r hides its first 23 * r columns, so the last row hides them all.
STAIRS = np.where(np.arange(69) < 23 * np.arange(4)[:, None], -inf, 0)

CASES = [
    Case(
        "nan_survives_clamping",
        """graph g(a: f32[27], b: f32[27]) {
          return maximum(a, b), minimum(b, a), relu(a), clip(b, 0, 1), maximum(0, a)
        }""",
        EXACT,
        inputs=dict.fromkeys("ab", among(nan, 2, -2)),
    ),
    Case(
        "false_identities",
        # A reciprocal shows the sign of a zero.
        """graph g(x: f32[14]) {
          return (x * 0, x - x, x / x, x == x, ~(x < 1), 1 / (x + 0), 1 / (0 - x), 1 / (x - 0),
                  1 / (x * -0.0), 1 / (x * 0.0), x / 3, x / 2.0 ** 127, x + 1e8 - 1e8)
        }""",
        EXACT,
        inputs={"x": among(inf, -inf, nan, 0.0, -0.0, 5, -0.3)},
    ),
    Case(
        "masked_rows",
        """graph g(x: f32[4, 69], mask: f32[4, 69], k: f32[69, 69], v: f32[69, 3]) {
          return softmax(x + mask), logsumexp(x + mask, axis=1), attention(x, k, v, mask=mask)
        }""",
        inputs={"mask": exactly(STAIRS)},
    ),
    Case(
        "log_softmax_with_ties_and_masks",
        "graph g(x: f32[40, 3]) { return log_softmax(x), log_softmax(x, axis=0) }",
        inputs={"x": among(inf, -inf, -inf, nan, 0, 0, 2, 2, 2, -30, 1)},
    ),
    Case(
        "log_of_a_total_with_a_rounded_maximum",
        """graph g(x: f32[9, 5]) {
          top = cast(max(cast(x, bf16), 1, true), f32)
          return log(sum(exp(x - top), 1, true))
        }""",
        inputs={"x": uniform(10_000, 10_200)},
    ),
    Case(
        "half_rounded_inside_a_product",
        # A conversion that aliased a half as a ushort gave PoCL leave to reorder it.
        """graph g(x: f16[n, 32], s: f32[n, 1], w: f16[32, 16]) {
          return cast(cast(x, f32) * s, f16) @ w
        }""",
        runs=sizes(n=[8, 33]),
    ),
    Case(
        "one_product_read_twice",
        # Were only one of the uses an FMA, the largest element would not cancel, and exp overflow.
        """graph g(x: f32[5, 27], y: f32[5, 27]) {
          p = x * y
          return softmax(x * 7.7e12), (p - max(p, axis=1, keepdims=true)) == 0
        }""",
    ),
    Case(
        "mask_is_not_distributed",
        "graph g(x: f32[4, 21], keep: f32[21]) { return softmax(x + (1 - keep) * -1e9) }",
        inputs={"keep": among(1, 1, 0)},
    ),
    Case(
        "variance_beside_a_large_mean",
        "graph g(x: f32[3, 64]) { return layer_norm(x), var(x, axis=1) }",
        inputs={"x": around(4096, 1)},
    ),
    Case(
        "half_squares_overflow",
        "graph g(x: f16[3, 32]) { return layer_norm(x), rms_norm(x), std(x, axis=1) }",
        inputs={"x": around(0, 512)},
    ),
    Case(
        "saturation",
        "graph g(x: f32[26]) { return tanh(x), erf(x), exp(x), expm1(x) }",
        FUNCTION,
        inputs={"x": among(*np.outer([1, -1], [1e-30, 1e-6, 9, 17, 44, 87, 88.5, 110, 3e38]).flat)},
    ),
    Case(
        "saturating_activations",
        """graph g(x: f32[26]) {
          return sigmoid(x), softplus(x) / abs(x), gelu(x, "tanh") / x, gelu(x) / x, silu(x) / x
        }""",
        inputs={"x": among(*np.outer([1, -1], [5, 12, 30, 90, 300, 1e6]).flat)},
    ),
    Case(
        "idle_lanes_hold_the_identity",
        """graph g(x: f32[3, m]) {
          return max(x, axis=1), min(exp(-x), axis=1), sum(exp(x), axis=1), sum(1 / x, axis=1)
        }""",
        inputs={"x": uniform(-2, -1)},
        runs=sizes(m=[1, 5, 17, 43]),
    ),
    Case(
        "first_of_equal_extremes",
        """graph g(a: i32[41, 18], b: i32[18, 41]) {
          return argmax(a.T + b, axis=1), argmin((a.T - b)[:, ::-1], axis=1), argmax(a.T)
        }""",
        inputs=dict.fromkeys("ab", whole(0, 2)),
    ),
    Case(
        "zeros_win_a_max_pool",
        """graph g(x: f32[1, 2, 6, 9]) {
          return max_pool(pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]]), 3, 2)
        }""",
        EXACT,
        inputs={"x": uniform(-2, -1)},
    ),
    Case(
        "borders_are_not_mapped",
        """graph g(x: f32[4, 6]) {
          return (cos(pad(log(x), [[2, 0], [1, 4]])),
                  sum(pad(1 / x, [[0, 0], [3, 3]], value=2), axis=1))
        }""",
        inputs={"x": uniform(1, 2)},
    ),
    Case(
        "norms_share_a_convolution",
        NORM
        + """graph g(x: f32[1, 4, 5, 6], z: f32[1, 4, 5, 6]) {
          w, raw = weight("w"), conv(x, weight("u"))
          return (norm(conv(x, w, groups=2), "a"), norm(conv(z, w, groups=2), "b"), w,
                  norm(raw, "a"), raw)
        }""",
        weights={"w": weight(6, 2, 3, 3), "u": weight(6, 4, 1, 1)}
        | norm_weights("a", 6)
        | norm_weights("b", 6),
    ),
    Case(
        "scales_that_cannot_fold",
        """graph g(x: f32[1, 3, 6, 6]) {
          gain, wild = weight("gain"), weight("wild")
          return (relu(conv(x, weight("a"))) * gain[:, None, None], conv(x, weight("b")) * gain,
                  conv(x, weight("c")) * wild[:, None, None])
        }""",
        weights={name: weight(4, 3, 3, 3) for name in "abc"}
        | {"gain": weight(4, make=among(-2, 0, 3)), "wild": weight(4, make=among(inf, 1, -inf))},
    ),
    Case(
        "channels_cut_between_convolutions",
        """graph g(x: f32[1, 8, 5, 7]) {
          wide = conv(x, weight("a"), padding=1)
          return conv(concat([wide[:, 30:2:-5], x[:, 1:4]], axis=1), weight("b"))
        }""",
        weights={"a": weight(32, 8, 3, 3), "b": weight(8, 9, 1, 1)},
    ),
    Case(
        "transposes_of_cubes",
        """graph g(a: f32[6, 6, 6], b: f32[6, 6, 6], v: f32[6]) {
          return (transpose(a, [1, 0, 2]) @ b.mT, a.T @ transpose(b, [2, 0, 1]),
                  a[0].T @ v, v @ b[1].T)
        }""",
        EXACT,
        inputs=dict.fromkeys("abv", whole()),
    ),
    Case(
        "every_stage_is_an_output",
        """graph g(x: f32[9, 7]) {
          product = x @ weight("w").T
          biased = product + weight("b")
          return relu(biased), product, biased, sum(biased, axis=1)
        }""",
        weights={"w": weight(19, 7), "b": weight(19)},
    ),
    Case(
        "outputs_that_are_not_computed",
        """graph g(x: f32[n, 6], unused: i8[3]) {
          twice = -x
          again = twice
          return x, reshape(x, [n * 6]), x * 1, twice, again, weight("w").T, full([2], 7, i16)
        }""",
        EXACT,
        weights={"w": weight(3, 5)},
        runs=sizes(n=[0, 5]),
    ),
    Case(
        "read_in_two_orders",
        """graph g(a: f32[n, 5], b: f32[5, n]) {
          square = a @ b
          skew = square - square.T
          return (skew + skew[::-1]) @ a, skew - max(skew, axis=0) - sum(skew, axis=1)
        }""",
        EXACT,
        inputs=dict.fromkeys("ab", whole()),
        runs=sizes(n=[1, 35]),
    ),
    Case(
        "signed_division_by_constants",
        "graph g(a: i32[23]) { return a // 8, a % 8, a // -4, a % -4, a // 3, a * 4 // 4 }",
        inputs={"a": among(*range(-10, 11), 2**31 - 1, -(2**31))},
    ),
    Case(
        "casts_round",
        """fn via(x, dtype) { return cast(cast(x, dtype), x.dtype) }

        graph g(x: f32[19], i: i32[19]) {
          return (via(x, i32), via(x, bool), via(x, f16), via(x, bf16) - x, via(x, f64),
                  via(i, f32), via(i, i8), via(i, u32), cast(cast(i, f64), i16))
        }""",
        EXACT,
        inputs={"x": uniform(-3, 3)},
    ),
    Case(
        "empty_operands",
        """graph g(none: f32[3, 0], x: f32[3, 4]) {
          e = exp(none)
          return e, concat([e, x, e], axis=1), sum(e, axis=1), e @ e.T, pad(e, [[0, 0], [1, 1]], 5)
        }""",
        EXACT,
    ),
]
