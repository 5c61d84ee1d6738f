"""Spellings that must still become one kernel, and corners of the passes that fuse them."""

import numpy as np

from tests.e2e.case import EXACT, Case, exactly, sizes, weight, whole

CASES = [
    Case(
        "prologue_of_a_padded_conv",
        'graph g(x: f32[n, 8, 14, 14]) { return conv(relu(x), weight("w"), padding=1) }',
        weights={"w": weight(24, 8, 3, 3)},
        runs=sizes(n=[1, 3]),
        kernels=1,
    ),
    Case(
        "costly_prologue_of_a_narrow_product",
        'graph g(x: f32[n, 600]) { return gelu(x) @ weight("w").T }',
        weights={"w": weight(200, 600)},
        runs=sizes(n=[1, 13]),
        kernels=1,
    ),
    Case(
        "rms_norm_of_a_residual",
        """graph g(x: f32[n, 600]) {
          sum = x + x @ weight("w")
          return sum, rms_norm(sum)
        }""",
        weights={"w": weight(600, 600)},
        runs=sizes(n=[1, 13]),
        kernels=2,
    ),
    Case(
        "attention_on_scaled_slices",
        """graph g(x: f32[s, 600]) {
          q, k, v = split(x @ weight("w").T, 3, axis=1)
          return softmax((q * 0.25) @ (k * 0.25).T) @ v
        }""",
        weights={"w": weight(192, 600)},
        runs=sizes(s=[1, 37]),
        kernels=2,
    ),
    Case(
        "attention_with_repeated_heads",
        """fn repeat(x) {
          return reshape(broadcast_to(x[:, :, None], [b, 2, 3, s, 16]), [b, 6, s, 16])
        }

        graph g(q: f32[b, 6, s, 16], k: f32[b, 2, s, 16], v: f32[b, 2, s, 16]) {
          return attention(q, repeat(k), repeat(v))
        }""",
        runs=sizes(b=[1, 2], s=[1, 37]),
        kernels=1,
    ),
    Case(
        "attention_through_a_matrix",
        """graph g(q: f32[4, s, 16], k: f32[4, s, 16], v: f32[4, s, 16]) {
          return reshape(softmax(reshape(q @ k.mT, [4 * s, s])), [4, s, s]) @ v
        }""",
        inputs={"q": whole(-1, 1), "k": whole(-1, 1)},
        runs=sizes(s=[1, 37]),
        kernels=1,
    ),
    Case(
        "attention_with_a_bias_by_distance",
        """graph g(q: f32[b, 4, s, 16], k: f32[b, 4, s, 16], slopes: f32[4, 1, 1]) {
          return attention(q, k, k, mask=slopes * cast(arange(s) - arange(s)[:, None], f32))
        }""",
        runs=sizes(b=[1, 2], s=[1, 9]),
        kernels=1,
    ),
    Case(
        "norm_of_embeddings",
        'graph g(ids: i64[n]) { return layer_norm(weight("table")[ids]) }',
        inputs={"ids": whole(0, 49)},
        weights={"table": weight(50, 96)},
        runs=sizes(n=[1, 40]),
        kernels=1,
    ),
    Case(
        "one_element_joined_to_the_columns",
        """graph g(x: f32[64, 32], y: f32[32, 23], z: f32[32, 47], last: f32[32, 1]) {
          return x @ concat([y, last], axis=1), x @ concat([z, last], axis=1)
        }""",
    ),
    Case(
        "a_product_agrees_with_its_sum",
        """graph g(x: f32[n, 2], y: f32[n, 2]) {
          p = x * y
          return p / sum(p, axis=1, keepdims=true)
        }""",
        EXACT,
        inputs={"x": exactly(np.float32(3e38)), "y": exactly(np.array([-1, 2]))},
        runs=sizes(n=[1]),
    ),
    Case(
        "at_most_one_block_of_rows",
        "graph g(x: f32[n, 24, 40]) { return softmax(x[:1]) }",
        runs=sizes(n=[0, 1, 3]),
        kernels=1,
    ),
    Case(
        "reductions_in_parts",
        "graph g(x: f32[n, m]) { return sum(x), sum(x[:, ::2]), max(x[::3], initial=-9) }",
        EXACT,
        inputs={"x": whole()},
        runs=sizes(n=[1, 50000, 300, 0], m=[50000, 1, 301, 4]),
    ),
    Case(
        "totals_of_a_computed_tensor",
        """graph g(x: f32[n, 300], z: f32[b, m, 9, 8]) {
          y = x - max(x, axis=1, keepdims=true)
          turned = transpose(cumsum(z, axis=3), [0, 2, 1, 3])
          return y, min(y, initial=0), sum(y), max(turned, initial=0), sum(turned)
        }""",
        EXACT,
        inputs={"x": whole(), "z": whole()},
        runs=sizes(n=[1, 70, 0], b=[2, 1, 0], m=[37, 0, 5]),
    ),
    Case(
        "many_named_dimensions",
        "graph g(x: f32[a, b, c, d, e, f, g, h]) { return x.T * 2, pad(x, 1) }",
        EXACT,
        runs=[dict(zip("abcdefgh", (2, 1, 3, 1, 2, 2, 1, 9), strict=True))],
    ),
]
