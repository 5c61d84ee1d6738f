"""Reshaping, slicing, joining, and indexing by data."""

from tests.e2e.case import EXACT, Case, among, sizes, weight, whole


def out_of_range(name, expression, *indices, dtype="i64"):
    source = f"graph g(x: f32[10, 9], i: {dtype}[n, 9]) {{ return {expression} }}"
    inputs = {"i": among(*indices)}
    function = expression.partition("(")[0]
    return Case(name, source, inputs=inputs, runs=sizes(n=[1, 4000]), error=function)


CASES = [
    Case(
        "transposes",
        """graph g(x: f32[n, m], y: i8[3, n, 5, m]) {
          return x.T, transpose(y, [3, 0, 2, 1]), swapaxes(y, 0, 1) + 1
        }""",
        EXACT,
        runs=sizes(n=[1, 8, 0, 131], m=[1, 16, 3, 203]),
    ),
    Case(
        "reshapes_of_transposes",
        """graph g(x: f32[n, 6, m], y: f32[4, 6, 5]) {
          heads = reshape(transpose(reshape(x, [n, 2, 3, m]), [0, 2, 1, 3]), [n * 3, 2 * m])
          return heads + 1, flatten(x.T), reshape(reshape(y.T, [8, -1]).T, [10, 12])
        }""",
        EXACT,
        runs=sizes(n=[1, 3, 0, 2], m=[1, 11, 2, 0]),
    ),
    Case(
        "slices",
        """graph g(x: f32[n, m]) {
          return x[:, 1:-1:2, None], x[..., ::-1], x[::-2, 3:], x[-1], x[:, 0], x[1:] - x[:-1]
        }""",
        EXACT,
        runs=sizes(n=[1, 2, 5], m=[1, 18, 37]),
    ),
    Case(
        "split_and_join",
        """graph g(x: f32[n, 24], past: f32[m, 24]) {
          a, b, c = split(x, 3, axis=1)
          rotated = concat([-c, a[:, :3], b * a], axis=1)
          return (rotated, concat([past, x]) * 2, stack([a, b], axis=-1),
                  squeeze(expand_dims(c, 1), 1))
        }""",
        EXACT,
        runs=sizes(n=[1, 5, 0], m=[0, 3, 2]),
    ),
    Case(
        "padding_and_broadcasts",
        """graph g(x: f32[n, m], flags: bool[m]) {
          return (pad(x, [[0, 0], [1, 2]]), pad(x, [[2, 1], [9, 0]], value=-inf).T,
                  pad(flags, [[3, 20]], value=true), broadcast_to(flags, [2, n, m]))
        }""",
        EXACT,
        runs=sizes(n=[1, 4, 0, 2], m=[1, 19, 5, 0]),
    ),
    Case(
        "embedding",
        """graph g(ids: i32[batch, seq]) {
          return take(weight("words"), ids, axis=0) + weight("positions")[:seq]
        }""",
        EXACT,
        inputs={"ids": whole(-50, 49)},
        weights={"words": weight(50, 20), "positions": weight(16, 20)},
        runs=sizes(batch=[1, 3, 0], seq=[1, 16, 4]),
        kernels=1,
    ),
    Case(
        "gathers",
        """graph g(x: f32[n, 10], i: i64[n, m], j: u8[m], k: i16[]) {
          return (take_along_axis(x * 2, i, axis=1), take(x, j, axis=1), take(x.T, k, axis=0),
                  take(j, cast(j, i32) % m))
        }""",
        EXACT,
        inputs={"i": whole(-10, 9), "j": whole(0, 9), "k": among(-3)},
        runs=sizes(n=[1, 7, 0], m=[1, 21, 3]),
    ),
    Case(
        "scatters",
        """graph g(x: f32[6, m], i: i32[n, m], u: f32[n, m]) {
          return (scatter(x, i, u), scatter(x + 1, i, u * 2, reduce="sum") - 1,
                  scatter(x.T, i.T, u.T, axis=1, reduce="max"))
        }""",
        EXACT,
        inputs={"x": whole(), "i": whole(-6, 5), "u": whole(-9, 9)},
        runs=sizes(n=[0, 1, 20, 300], m=[3, 1, 11, 301]),
    ),
    out_of_range("take_past_the_end", "take(x, i, axis=0)", 0, 1, 9, 10),
    out_of_range("take_far_outside", "take(x, i, axis=1) * 2", 0, 2**32, -(2**62)),
    out_of_range("take_huge_unsigned", "take(x, i, axis=0)", 2**64 - 1, dtype="u64"),
    out_of_range("take_along_before_the_start", "take_along_axis(x, i, axis=0)", -10, -11, 3),
    out_of_range("scatter_past_the_end", "scatter(x, i, 1.0)", 2, 10, 2**40),
    Case(
        "padding_hides_no_index",
        "graph g(x: f32[n], i: i64[5]) { return pad(take(x, i - 100), [[4, 9]]) }",
        EXACT,
        inputs={"i": whole(100, 102)},
        runs=sizes(n=[3]),
    ),
]
