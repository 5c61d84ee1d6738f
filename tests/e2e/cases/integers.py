"""Sums of products of bytes, which a CPU takes several at a time. All of them are exact."""

from tests.e2e.case import EXACT, Case, among, exactly, sizes, weight, whole

CENTRED = "fn centred(x, zero) { return cast(x, i32) - cast(zero, i32) }\n"
LIMITS = {"u8": (0, 255), "i8": (-128, 127)}


def byte_weight(*shape, dtype="i8"):
    return weight(*shape, dtype=dtype, make=whole(*LIMITS[dtype]))


def case(name, source, **fields):
    return Case(f"bytes_{name}", CENTRED + source, EXACT, **fields)


SIGNS = [
    *(
        case(
            f"{left}_by_{right}_weights",
            f"""graph g(x: {left}[n, 71], p: {left}[], rows: {left}[n, 1]) {{
              w = weight("w")
              plain = cast(x, i32) @ cast(w, i32)
              by_tensor = centred(x, p) @ (cast(w, i32) - 128)
              by_line = centred(x, rows) @ centred(w, weight("q"))
              return plain, by_tensor, by_line
            }}""",
            weights={"w": byte_weight(71, 100, dtype=right), "q": byte_weight(100, dtype=right)},
            runs=sizes(n=[0, 1, 19]),
        )
        for left in LIMITS
        for right in LIMITS
    ),
    *(
        case(
            f"{left}_by_{right}_inputs",
            f"""graph g(a: {left}[2, n, k], b: {right}[k, m], c: {right}[m, k], q: {right}[m]) {{
              return (cast(a, i32) + 3) @ centred(b, q), cast(a, i32) @ cast(c, i32).T
            }}""",
            runs=sizes(n=[1, 9, 5, 3, 2], k=[1, 66, 131, 0, 2051], m=[1, 35, 16, 4, 7]),
        )
        for left in LIMITS
        for right in LIMITS
    ),
]
"""Each pair of byte types. The table takes two, and tests/e2e/test_dots.py all."""

CASES = [
    *(each for each in SIGNS if each.name.endswith(("u8_by_i8_weights", "i8_by_u8_inputs"))),
    case(
        "extremes_do_not_saturate",
        """graph g(high: u8[9, 4099], low: i8[9, 4099]) {
          w, v = cast(weight("w"), i32), cast(weight("v"), i32)
          return cast(high, i32) @ w, cast(low, i32) @ w, cast(high, i32) @ v, cast(low, i32) @ v
        }""",
        inputs={"high": exactly(255), "low": exactly(-128)},
        weights={
            "w": weight(4099, 18, dtype="i8", make=exactly([-128, 127] * 9)),
            "v": weight(4099, 18, dtype="u8", make=exactly([255, 0] * 9)),
        },
    ),
    case(
        "sums_wrap",
        """graph g(x: u8[3, 70000], far: i32[3, 1]) {
          w = cast(weight("w"), i32)
          return cast(x, i32) @ w, (cast(x, i32) - far) @ (w - 1000000007)
        }""",
        inputs={"x": among(254, 255)},
        weights={"w": weight(70000, 9, dtype="i8", make=exactly(-128))},
    ),
    case(
        "shallow",
        """graph g(x: u8[n, 2], y: i8[n, 3], v: u8[130]) {
          a, b = cast(weight("a"), i32), cast(weight("b"), i32)
          return (cast(x, i32) - 7) @ a, cast(y, i32) @ b, b @ (cast(v, i32) - 9)
        }""",
        weights={"a": byte_weight(2, 130), "b": byte_weight(3, 130)},
        runs=sizes(n=[1, 20]),
    ),
    case(
        "two_depths",
        """graph g(x: u8[3, n, 10], y: i8[10, 3, 21], p: u8[]) {
          w = cast(weight("w"), i32)
          turned = einsum("hnd,dho->on", cast(x, i32), cast(y, i32))
          return einsum("hnd,ohd->no", centred(x, p), w), turned
        }""",
        weights={"w": byte_weight(40, 3, 10)},
        runs=sizes(n=[1, 37]),
    ),
    case(
        "zero_points_along_the_depth",
        """graph g(x: u8[n, 40], p: u8[40]) { return centred(x, p) @ cast(weight("w"), i32) }""",
        weights={"w": byte_weight(40, 33)},
        runs=sizes(n=[5]),
    ),
    case(
        "padding_with_zero_points_by_row",
        """graph g(x: u8[5, 40], p: u8[5, 1]) {
          w = cast(weight("w"), i32)
          below = pad(centred(x, p), [[30, 30], [0, 0]])
          beside = pad(centred(x[:, 3:], p), [[0, 0], [1, 2]])
          return below @ w, beside @ w, pad(cast(x[:, 1:], i32) - 300, [[0, 0], [1, 0]]) @ w
        }""",
        weights={"w": byte_weight(40, 33)},
    ),
    case(
        "looked_up",
        """graph g(ids: i64[n]) {
          table = weight("table")
          return (cast(take(table, ids, axis=0), i32) - 5) @ (cast(table, i32) - 120).T
        }""",
        inputs={"ids": whole(0, 49)},
        weights={"table": byte_weight(50, 70, dtype="u8")},
        runs=sizes(n=[1, 13]),
    ),
    case(
        "convolutions",
        """graph g(x: u8[n, 3, 13, w], p: u8[]) {
          first = conv(centred(x, p), centred(weight("a"), weight("q")), padding=1)
          y = cast(first, i8)
          second = conv(cast(y, i32) + 5, cast(weight("b"), i32), padding=2, stride=2, groups=2)
          third = conv(cast(cast(second, u8), i32) - 3, cast(weight("c"), i32) - 100)
          return third
        }""",
        weights={
            "a": byte_weight(20, 3, 3, 3),
            "q": byte_weight(20, 1, 1, 1),
            "b": byte_weight(36, 10, 3, 3),
            "c": byte_weight(17, 36, 1, 1, dtype="u8"),
        },
        runs=sizes(n=[1, 2], w=[1, 37]),
    ),
    case(
        "long_windows",
        """graph g(x: i8[1, 1, n], y: u8[1, 8, 5, 6]) {
          sound = conv(cast(x, i32) - 2, cast(weight("a"), i32) - 1, padding=5, stride=3)
          return sound, conv_transpose(cast(y, i32) - 9, cast(weight("b"), i32), stride=2)
        }""",
        weights={"a": byte_weight(19, 1, 12), "b": byte_weight(8, 9, 3, 3)},
        runs=sizes(n=[2, 150]),
    ),
    case(
        "quantised_on_the_way",
        """graph g(x: f32[n, 50]) {
          q = cast(round(x * 32) + 100, u8)
          hidden = cast(round(cast((cast(q, i32) - 100) @ cast(weight("a"), i32), f32) / 256), i8)
          return cast(hidden, i32) @ cast(weight("b"), i32)
        }""",
        weights={"a": byte_weight(50, 67), "b": byte_weight(67, 20)},
        runs=sizes(n=[1, 30]),
    ),
]
