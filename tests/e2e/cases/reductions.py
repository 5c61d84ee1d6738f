"""Reductions, scans, sorting, and the norms made of them."""

from math import inf, nan

from tests.e2e.case import EXACT, Case, among, sizes, sprinkled, uniform, weight, whole

ROWS = sizes(n=[1, 3, 2, 9, 5], m=[1, 7, 16, 33, 131])
EMPTY = sizes(n=[0, 3], m=[5, 0])
AFFINE = {"scale": weight(77), "bias": weight(77)}


def reductions_of(dtype, make=None):
    return Case(
        f"reductions_{dtype}",
        f"""graph g(x: {dtype}[n, m]) {{
          return sum(x, axis=1), sum(x, axis=0), max(x, axis=1), min(x, axis=0), argmax(x, axis=1)
        }}""",
        EXACT,
        inputs={"x": make},
        runs=ROWS,
    )


CASES = [
    reductions_of("f32", whole(-99, 99)),
    reductions_of("f64", whole(-99, 99)),
    reductions_of("bf16", whole(0, 99)),  # Sums this large need an f32 accumulator.
    reductions_of("i8"),
    reductions_of("u32"),
    reductions_of("i64"),
    Case(
        "any_axes",
        """graph g(x: f32[n, 5, m]) {
          return sum(x), sum(x, axis=1), sum(x, axis=[0, 2], keepdims=true), sum(x.T, axis=[1, 2])
        }""",
        EXACT,
        inputs={"x": whole()},
        runs=ROWS + EMPTY,
    ),
    Case(
        "long_sums",
        "graph g(x: f32[n, m]) { return sum(x), sum(x * x, axis=0), sum(x, axis=1), max(x) }",
        EXACT,
        inputs={"x": whole()},
        runs=sizes(n=[1, 100_003, 517], m=[200_003, 3, 515]),
    ),
    Case(
        "products_and_logic",
        """graph g(x: f32[n, m]) {
          return prod(x, axis=1), any(x > 1, axis=0), all(x < 2, axis=1), any(x == 7)
        }""",
        EXACT,
        inputs={"x": among(1, -1, 1, 2, 0.5, 1, 1, -1, 1)},
        runs=ROWS + EMPTY,
    ),
    Case(
        "extremes_with_nan",
        """graph g(x: f32[n, m]) {
          return max(x, axis=1), min(x, axis=0), argmin(x, axis=1), argmax(x, axis=0), argmax(x)
        }""",
        EXACT,
        inputs={"x": sprinkled(nan, inf, -inf, share=0.05)},
        runs=[*ROWS, {"n": 40, "m": 19}],
    ),
    Case(
        "statistics",
        """graph g(x: f32[n, m]) {
          return mean(x, axis=1), var(x, axis=1), std(x, axis=0), mean(x), logsumexp(x, axis=1)
        }""",
        runs=ROWS + EMPTY,
    ),
    Case(
        "scans",
        """graph g(x: f32[n, m], i: i32[n, m]) {
          return cumsum(x, axis=1), cumsum(x * 2, axis=0) + x, cumprod(i, axis=1), cumsum(x > 0)
        }""",
        EXACT,
        inputs={"x": whole()},
        runs=ROWS + EMPTY,
    ),
    Case(
        "sorting",
        """graph g(x: f32[n, m], i: u8[n, m]) {
          return sort(x), argsort(x, descending=true), argsort(i, axis=0)
        }""",
        EXACT,
        inputs={"x": sprinkled(nan, inf, -inf, 0.0, -0.0, 1, share=0.4), "i": whole(125, 130)},
        runs=ROWS + EMPTY,
    ),
    Case(
        "top_k",
        """graph g(x: f32[n, m]) {
          values, positions = top_k(x, 5)
          return values, positions
        }""",
        EXACT,
        inputs={"x": whole(-20, 20)},
        runs=sizes(n=[1, 4], m=[5, 1000]),
    ),
    Case(
        "softmax",
        "graph g(x: f32[n, m]) { return softmax(x) }",
        runs=ROWS + EMPTY + sizes(n=[257, 2], m=[513, 70_001]),
        kernels=1,
    ),
    Case(
        "softmax_variants",
        """graph g(x: f32[n, 6, m], h: f16[n, m]) {
          return softmax(x, axis=1), log_softmax(x), softmax(x, axis=0), softmax(h)
        }""",
        runs=ROWS,
    ),
    Case(
        "layer_norm",
        """graph g(x: f32[batch, seq, 77], residual: f32[batch, seq, 77]) {
          return layer_norm(x + residual, weight("scale"), weight("bias"))
        }""",
        weights=AFFINE,
        runs=sizes(batch=[1, 0, 4], seq=[1, 3, 301]),
        kernels=1,
    ),
    Case(
        "layer_norm_spelled_out",
        """graph g(x: f32[n, 77]) {
          y = (x - mean(x, axis=1)[:, None]) / sqrt(var(x, axis=1) + 1e-5)[:, None]
          return gelu(y * weight("scale") + weight("bias"))
        }""",
        weights=AFFINE,
        runs=sizes(n=[1, 10]),
        kernels=1,
    ),
    Case(
        "other_norms",
        """graph g(x: f32[n, 6, 77], c: f32[6], v: f32[6]) {
          grouped = reshape(layer_norm(reshape(x, [n, 2, 3 * 77])), x.shape)
          return rms_norm(x, weight("scale"), eps=1e-6), batch_norm(x, c, -c, c, v), grouped
        }""",
        inputs={"v": uniform(0.5, 2)},
        weights=AFFINE,
        runs=sizes(n=[1, 3]),
    ),
]
