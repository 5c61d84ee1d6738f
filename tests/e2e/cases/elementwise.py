"""Operators, functions, activations and casts, in every type."""

from math import inf, nan

from tests.e2e.case import EXACT, FUNCTION, Case, among, exactly, sizes, sprinkled, uniform, whole

RAGGED = sizes(n=[0, 1, 7, 8, 9, 15, 16, 17, 33, 67])
SPECIAL = (nan, inf, -inf, 0.0, -0.0, 0.5, -1.5, 2.5)
FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")


def float_arithmetic(dtype):
    return Case(
        f"arithmetic_{dtype}",
        f"""graph g(a: {dtype}[n], b: {dtype}[n]) {{
          return (a + b, a - b, a * b, a / b, -a, abs(a), sign(a), sqrt(a), floor(a), ceil(a),
                  round(a), maximum(a, b), minimum(a, b), clip(a, -1, 0.5), where(a < b, a, 2),
                  isnan(a), a == b, a != b, a <= b, a > b, a >= b)
        }}""",
        EXACT,
        inputs=dict.fromkeys("ab", sprinkled(*SPECIAL, share=0.5)),
        runs=RAGGED,
    )


def functions(dtype):
    return Case(
        f"functions_{dtype}",
        f"""graph g(x: {dtype}[n], y: {dtype}[n]) {{
          return (exp(x), expm1(x), log(x), log1p(x), rsqrt(x), sin(x), cos(x), tanh(x), erf(x),
                  x ** y)
        }}""",
        FUNCTION,
        inputs=dict.fromkeys("xy", sprinkled(*SPECIAL, -1, 3, 1e-4, 20, -20, share=0.4)),
        runs=sizes(n=[1, 203]),
    )


def integer_arithmetic(dtype):
    """Sums and products wrap, and division by zero gives zero."""
    return Case(
        f"arithmetic_{dtype}",
        f"""graph g(a: {dtype}[n], b: {dtype}[n], small: {dtype}[n]) {{
          return (a * b + a - b, a // small, a % small, a ** (small & 3), abs(a) ^ sign(b) ^ -b,
                  a & b | ~small, maximum(a, b) - minimum(a, small), a < b, a >= small)
        }}""",
        inputs={"small": whole(-4 if dtype.startswith("i") else 0, 4)},
        runs=sizes(n=[3, 64, 131]),
    )


def casts_from(dtype, make=None):
    casts = ", ".join(f"cast(x, {other})" for other in (*FLOATS, *INTEGERS, "bool"))
    source = f"graph g(x: {dtype}[75]) {{ return {casts} }}"
    return Case(f"casts_from_{dtype}", source, EXACT, inputs={"x": make})


CASES = [
    *map(float_arithmetic, FLOATS),
    *map(functions, FLOATS),
    *map(integer_arithmetic, INTEGERS),
    casts_from("f32", sprinkled(*SPECIAL, 127.9, -129, 256, 65520, 2**31, -3e9, 2**64, share=0.7)),
    casts_from("f16", sprinkled(*SPECIAL, 300, -65504, 6e-8, share=0.7)),
    casts_from("i32"),
    casts_from("u64"),
    casts_from("bool"),
    Case(
        "logic",
        """graph g(a: bool[n], b: bool[n], x: f64[n]) {
          return a & b, a | ~b, a ^ (x > 0), a == b, where(a, b, true), where(b, x, -x)
        }""",
        EXACT,
        runs=RAGGED,
    ),
    Case(
        "float_floor_division",
        "graph g(a: f32[45], b: f32[45]) { return a // b, a % b }",
        EXACT,
        inputs={"a": among(-7.5, -3, 0, 0.25, 6, 100), "b": among(-2, 0.5, 3, 0, inf)},
    ),
    Case(
        "division_overflows",
        "graph g(a: i32[9], b: i32[9]) { return a // b, a % b, -a, abs(a) }",
        inputs={"a": exactly(-(2**31)), "b": among(-1, 0, 1)},
    ),
    Case(
        "activations",
        """graph g(x: f32[n, 19]) {
          return (relu(x), leaky_relu(x, 0.2), sigmoid(x), silu(x), softplus(x), gelu(x),
                  gelu(x, approximate="tanh"))
        }""",
        inputs={"x": uniform(-6, 6)},
        runs=sizes(n=[1, 12]),
    ),
    Case(
        "gelu_on_all_threads",
        "graph g(x: f32[n, 771], bias: f32[771]) { return gelu(x + bias) }",
        runs=sizes(n=[0, 1, 301]),
        kernels=1,
    ),
    Case(
        "long_chain",
        """graph g(x: f32[8, 33], y: f32[33]) {
          for i in 0..10 { x = tanh(x * 0.75 + y) }
          return x
        }""",
        kernels=1,
    ),
    Case(
        "broadcasting",
        """graph g(a: f32[n, 1, m], b: f32[5, 1], c: f32[m], s: f32[]) {
          return (a - b) / s + c, b - s, s * s
        }""",
        EXACT,
        runs=sizes(n=[1, 3, 0, 2], m=[1, 17, 4, 0]),
    ),
    Case(
        "dimensions_as_numbers",
        """graph g(x: f32[n, m]) {
          return x / m, arange(n)[:, None] * m + arange(m), full([n + 1, 3], 2.5, f32)
        }""",
        EXACT,
        runs=sizes(n=[0, 1, 6], m=[3, 1, 21]),
    ),
]
