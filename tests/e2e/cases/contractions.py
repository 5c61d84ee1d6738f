"""Matrix products, einsum and attention, with what fuses into them."""

from math import inf, nan

from tests.e2e.case import EXACT, Case, among, sizes, sprinkled, uniform, weight, whole

WHOLE = dict.fromkeys("abc", whole())
# Around the register tiles, then empty, then enough for threads and for blocks of k.
MATRICES = sizes(
    m=[1, 5, 6, 7, 13, 1, 29, 0, 3, 3, 131, 9],
    k=[1, 3, 8, 1, 17, 40, 9, 4, 0, 4, 150, 2051],
    n=[1, 15, 16, 17, 33, 65, 1, 5, 5, 0, 203, 50],
)
SEQUENCES = sizes(s=[1, 7, 33, 0, 150], t=[1, 19, 33, 4, 277])


def matmul_of(dtype, inputs=WHOLE):
    source = f"graph g(a: {dtype}[m, k], b: {dtype}[k, n]) {{ return a @ b }}"
    return Case(f"matmul_{dtype}", source, EXACT, inputs=inputs, runs=MATRICES)


def attention(name, expression, extra="", **options):
    inputs = f"q: f32[2, 3, s, 20], k: f32[2, 3, t, 20], v: f32[2, 3, t, 12]{extra}"
    return Case(name, f"graph g({inputs}) {{ return {expression} }}", runs=SEQUENCES, **options)


CASES = [
    *map(matmul_of, ("f32", "f64", "f16")),
    matmul_of("i32", inputs={}),
    matmul_of("u8", inputs={}),
    Case(
        "matmul_transposed",
        "graph g(a: f32[k, m], b: f32[n, k], c: f32[m, k]) { return a.T @ b.T, (c @ b.T).T }",
        EXACT,
        inputs=WHOLE,
        runs=MATRICES,
    ),
    Case(
        "matmul_batched",
        """graph g(a: f32[n, 1, 7, 9], b: f32[3, 9, 18], c: f32[9]) {
          return a @ b, a @ c, c @ b, c @ c
        }""",
        EXACT,
        inputs=WHOLE,
        runs=sizes(n=[0, 1, 4]),
    ),
    Case(
        "matmul_with_infinity",
        "graph g(a: f32[13, 11], b: f32[11, 19]) { return a @ b }",
        inputs=dict.fromkeys("ab", sprinkled(inf, -inf, nan, 0, share=0.04)),
    ),
    Case(
        "dense_layer",
        """graph g(x: f32[batch, seq, 600], skip: f32[batch, seq, 70]) {
          return gelu(x @ weight("w").T + weight("b")) + skip
        }""",
        weights={"w": weight(70, 600), "b": weight(70)},
        runs=sizes(batch=[1, 2, 0, 3], seq=[1, 7, 5, 67]),
        kernels=1,
    ),
    Case(
        "epilogue_after_every_block",
        "graph g(a: f32[14, 4099], b: f32[4099, 35]) { return relu(a @ b + 1) }",
        EXACT,
        inputs=WHOLE,
        kernels=1,
        gpu_kernels=2,  # It is split along the depth.
    ),
    Case(
        "prologues_leave_no_trace_in_padding",
        "graph g(a: f32[m, 5], b: f32[5, n]) { return (1 / a) @ exp(b) }",
        inputs={"a": uniform(0.5, 2)},
        runs=sizes(m=[1, 7], n=[3, 21]),
    ),
    Case(
        "small_weights",
        """graph g(x: f32[n, 200]) {
          quantised = cast(weight("q"), f32) * weight("scale")
          return x @ quantised.T, x @ cast(weight("h"), f32).T
        }""",
        weights={
            "q": weight(130, 200, dtype="i8", make=whole(-128, 127)),
            "scale": weight(130, 1, make=uniform(0.001, 0.002)),
            "h": weight(190, 200, dtype="bf16"),
        },
        runs=sizes(n=[1, 9]),
    ),
    Case(
        "scales_fold_into_weights",
        """graph g(x: f32[n, 10]) {
          columns = ((x @ weight("a").T + weight("b")) * weight("s") - 0.5) / 3
          rows = weight("s")[:, None] * (weight("c") @ x.T)
          return columns, rows, x @ weight("d").T / weight("zeros")
        }""",
        weights={name: weight(21, 10) for name in "acd"}
        | {"b": weight(21), "s": weight(21), "zeros": weight(21, make=among(0, 2))},
        runs=sizes(n=[1, 21]),
    ),
    Case(
        "einsum",
        """graph g(a: f32[n, 5, 6], b: f32[n, 6, 5], c: f32[5, 5]) {
          return (einsum("bij,bjk->kbi", a, b), einsum("bij,bji->b", a, b), einsum("ii->i", c),
                  einsum("bij,kl->jl", a, c), einsum("ij,kl->ikjl", c, c),
                  einsum("bij,bjk,kl->bil", a, b, c))
        }""",
        EXACT,
        inputs=WHOLE,
        runs=sizes(n=[0, 1, 11]),
    ),
    attention("attention", "attention(q, k, v)", kernels=1),
    attention("attention_causal", "attention(q, k, v, causal=true)", kernels=1),
    Case(
        "products_under_masks_of_positions",
        """graph g(a: f32[2, m, k], b: f32[2, k, n]) {
          i, j = arange(m)[:, None], arange(n)
          twice = (a + 1) @ b
          return (where(i >= j, a @ b, 0), where(i + 20 < 2 * j, 7, -a @ b) + 1,
                  where(i > j, twice, 0) + twice, where(i % 8 > j % 5, a @ -b, 0))
        }""",
        EXACT,
        inputs=WHOLE,
        runs=MATRICES,
    ),
    Case(
        "masks_of_positions_in_the_operands",
        """graph g(a: f32[m, k], b: f32[k, n]) {
          return where(arange(m)[:, None] < m // 2, a, 1) @ b, a @ where(arange(n) < n // 2, b, 1)
        }""",
        EXACT,
        inputs=WHOLE,
        runs=MATRICES,
    ),
    Case(
        "product_with_a_matrix_that_is_looked_up",
        "graph g(a: f32[25, 8], b: f32[3, 8, 160], i: i64[]) { return a @ take(b, i, axis=0) }",
        EXACT,
        inputs=WHOLE | {"i": whole(0, 2)},
    ),
    Case(
        "shallow_product_goes_along_its_rows",
        'graph g(a: f32[m, 5]) { return relu(a @ weight("w")) }',
        EXACT,
        inputs=WHOLE,
        weights={"w": weight(5, 700, make=whole())},
        runs=sizes(m=[1, 13, 200]),
    ),
    Case(
        "attention_keeps_its_keys_packed",
        """graph g(q: f32[3, 200, 32], k: f32[3, 300, 32], v: f32[3, 300, 48]) {
          return attention(q, k, v, causal=true)
        }""",
        kernels=1,
    ),
    attention(
        "attention_masked",
        "attention(q, k, v, mask=keep[:, None, None, :])",
        ", keep: bool[2, t]",
        kernels=1,
    ),
    attention(
        "attention_soft_capped",
        "softmax(5 * tanh(q @ k.mT / 20) + bias) @ v",
        ", bias: f32[3, s, t]",
        inputs={"bias": sprinkled(-inf, share=0.3)},
        kernels=1,
    ),
    Case(
        "attention_grouped_half",
        """graph g(q: f16[2, 3, s, 16], k: f16[2, 1, t, 16], v: f16[2, 1, t, 16]) {
          return attention(q, k, v)
        }""",
        runs=SEQUENCES,
    ),
    Case(
        "attention_scores_returned",
        """graph g(q: f32[s, 8], k: f32[t, 8], v: f32[t, 5]) {
          p = softmax(q @ k.T / 3)
          return p @ v, p
        }""",
        runs=[*SEQUENCES, {"s": 2, "t": 0}],
    ),
    Case(
        "encoder_layer",
        """fn heads(x) { return swapaxes(reshape(x, [x.shape[0], x.shape[1], 4, 8]), 1, 2) }

        graph g(x: f32[batch, seq, 32]) {
          q, k, v = split(x @ weight("qkv").T, 3, axis=-1)
          mixed = transpose(attention(heads(q), heads(k), heads(v)), [0, 2, 1, 3])
          x = layer_norm(x + reshape(mixed, x.shape) @ weight("out").T)
          x = layer_norm(x + gelu(x @ weight("up").T) @ weight("down").T)
          return x, mean(x, axis=1)
        }""",
        weights={
            "qkv": weight(96, 32),
            "out": weight(32, 32),
            "up": weight(72, 32),
            "down": weight(32, 72),
        },
        runs=sizes(batch=[1, 3], seq=[1, 21]),
    ),
]
