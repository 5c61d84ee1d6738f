"""Sizes at which a GPU changes its way of dividing the work among threads."""

from math import inf, nan

import numpy as np

from tests.e2e.case import EXACT, Case, exactly, sizes, sprinkled, weight, whole

WHOLE = dict.fromkeys("abxy", whole())

# Row r sees the keys from 16 * r on, so the last two rows see none.
LATE_KEYS = np.where(np.arange(150) < 16 * np.arange(12)[:, None], -inf, 0)
SPOILT_KEYS = LATE_KEYS.copy()
SPOILT_KEYS[[1, 2, 3, 4], [0, 140, 70, 149]] = nan, nan, inf, inf
GUARDED = "q: f32[2, 12, 8], k: f32[2, 150, 8], v: f32[2, 150, 12], bias: f32[12, 150]"

CASES = [
    Case(
        "aligned_maps",
        """graph g(x: f32[6, 64], h: f16[6, 64], keep: bool[6, 64]) {
          return where(keep, x, 0), h + h, x[:, 1:33] - x[:, 2:34], ~keep
        }""",
        EXACT,
    ),
    Case(
        "aligned_product",
        'graph g(a: f32[128, 32], x: f32[128, 128]) { return relu(a @ weight("w").T + x) }',
        EXACT,
        inputs=WHOLE,
        weights={"w": weight(128, 32, make=whole())},
        kernels=1,
    ),
    Case(
        "deep_product",
        "graph g(a: f32[9, 1100], b: f32[1100, 12], x: f32[12]) { return abs(a @ b + x) }",
        EXACT,
        inputs=WHOLE,
    ),
    Case(
        "small_convolution",
        'graph g(x: f32[2, 4, 7, 9]) { return conv(x, weight("w"), padding=1) }',
        EXACT,
        inputs=WHOLE,
        weights={"w": weight(12, 4, 3, 3, make=whole())},
    ),
    Case(
        "few_long_rows",
        "graph g(x: f32[2, 70004]) { return sum(x, axis=1) / 4 }",
        EXACT,
        inputs=WHOLE,
    ),
    Case(
        "column_sums",
        "graph g(x: f32[300, 72], y: f32[4100, 8]) { return sum(x, axis=0), sum(y, axis=0) }",
        EXACT,
        inputs=WHOLE,
    ),
    Case(
        "rows_that_fit_registers",
        "graph g(x: f32[5, 256], y: f16[3, 1000]) { return softmax(x), layer_norm(y) }",
    ),
    Case(
        "rows_too_long_for_registers",
        "graph g(x: f32[n, 16500]) { return softmax(x) }",
        runs=sizes(n=[2]),
    ),
    Case(
        "row_read_by_other_threads",
        """graph g(x: f32[n, 200]) {
          y = tanh(erf(sin(x - max(x, axis=1, keepdims=true))))
          return y[:, ::-1] - y / sum(abs(y), axis=1, keepdims=true)
        }""",
        runs=sizes(n=[1, 11]),
    ),
    Case(
        "static_transposes",
        """graph g(x: f32[72, 68], y: f32[68, 72], h: f16[2, 33, 19]) {
          return x.T + y, h.mT
        }""",
        EXACT,
    ),
    Case(
        "attention_with_late_keys",
        """graph g(q: f32[2, 12, 8], k: f32[2, 150, 8], v: f32[2, 150, 8], bias: f32[12, 150]) {
          return softmax(q @ k.mT / 4 + bias) @ v
        }""",
        inputs={"bias": exactly(LATE_KEYS)},
        kernels=1,
    ),
    Case(
        "attention_with_nan_replaced",
        f"""graph g({GUARDED}) {{
          weights = softmax(q @ k.mT / 4 + bias)
          return where(isnan(weights), 0, weights) @ v
        }}""",
        inputs={"bias": exactly(SPOILT_KEYS), "v": sprinkled(inf, nan, share=0.001)},
        kernels=1,
    ),
    Case(
        "attention_with_rows_dropped",
        f"""graph g({GUARDED}, drop: bool[12, 1]) {{
          return where(drop, 0, softmax(q @ k.mT / 4 + bias)) @ v
        }}""",
        inputs={"bias": exactly(SPOILT_KEYS), "v": sprinkled(inf, nan, share=0.001)},
        kernels=1,
    ),
    Case(
        "attention_without_a_maximum",
        """graph g(q: f32[s, 8], k: f32[t, 8], v: f32[t, 12]) {
          weights = sigmoid(q @ k.T)
          return (weights / sum(weights, axis=1, keepdims=true)) @ v
        }""",
        runs=sizes(s=[1, 9, 3], t=[1, 140, 0]),
    ),
    Case(
        "long_scans",
        "graph g(x: f32[2, 2501], y: i32[600, 5]) { return cumsum(x, axis=1), cumsum(y, axis=0) }",
        EXACT,
        inputs=WHOLE,
    ),
    Case(
        "long_sorts",
        "graph g(x: f32[3, 130], y: i32[2100]) { return argsort(x), argsort(y, descending=true) }",
        EXACT,
        inputs={"x": sprinkled(inf, 0.0, 1, share=0.4), "y": whole(-99, 99)},
    ),
    Case(
        "sorts_of_any_size",
        "graph g(x: i32[n, m]) { return argsort(x) }",
        inputs=WHOLE,
        runs=sizes(n=[2], m=[300]),
    ),
    Case(
        "many_updates",
        'graph g(x: f32[9], i: i32[520], y: f32[520]) { return scatter(x, i, y, reduce="sum") }',
        EXACT,
        inputs=WHOLE | {"i": whole(-9, 8)},
    ),
    Case(
        "one_weight_in_stages_of_other_lengths",
        """graph g(x: f32[8, 1024], s: f32[1024], y: f32[4, 64, 16], b: f32[4, 256, 16]) {
          return x * s + sum(x, 0) * s, b * s[:16] + sum(y * s[:16], [1, 2], keepdims=true)
        }""",
        EXACT,
        inputs=WHOLE | {"s": whole()},
    ),
    Case(
        "attention_with_heads_joined",
        """graph g(q: f32[2, s, 8], k: f32[2, s, 8]) {
          return reshape(transpose(attention(q, k, k), [1, 0, 2]), [s, 16])
        }""",
        runs=sizes(s=[21]),
        kernels=1,
    ),
    Case(
        "two_softmaxes_meet",
        """graph g(q: f32[20, 8], k: f32[40, 8], u: f32[40, 8]) {
          return softmax(q @ k.T) @ softmax(q @ u.T).T
        }""",
    ),
    Case(
        "scores_times_a_weight",
        """graph g(a: f32[16, 8], b: f32[12, 8], x: f32[12, 4]) {
          z = a @ b.T
          return (z * weight("w")) @ x + einsum("ik,ik->i", z, weight("w"))[:, None]
        }""",
        EXACT,
        inputs=WHOLE,
        weights={"w": weight(16, 12, make=whole())},
    ),
    Case(
        "large_weights_are_divided_first",
        """graph g(q: f32[n, 8], k: f32[32, 8], v: f32[32, 4]) {
          e = exp(q @ k.T)
          return (e / sum(e, -1, keepdims=true)) @ v
        }""",
        inputs={"q": exactly(10), "k": exactly(1), "v": exactly(1000)},
        runs=sizes(n=[5]),
    ),
    Case(
        "independent_small_kernels",
        """graph g(a: f32[n], b: i32[m, 3], x: f32[4, 96], y: f32[4, 80]) {
          return -a, b * 2, sum(x, axis=1), max(y, axis=1)
        }""",
        EXACT,
        inputs=WHOLE,
        runs=sizes(n=[1, 0, 1100], m=[700, 2, 0]),
    ),
]
