"""A small model with all that a call can meet: a named size, a weight, 64 bits, and a failure."""

import numpy as np

import fusec

LOOKUP = """graph lookup(x: f32[n, 4], ids: i64[n]) {
  y = x * take(weight("table"), ids, axis=0) + 1
  large = ids + 2 ** 40
  return y, large
}"""
TABLE = np.arange(20, dtype=np.float32).reshape(5, 4)


def compiled(text, **options):
    return fusec.compile(fusec.parse(text), target="stablehlo", **options)


def lookup(**options):
    return compiled(LOOKUP, weights={"table": TABLE}, **options)


def write_lookup(folder):
    np.savez(folder / "table.npz", table=TABLE)
    (folder / "lookup.fg").write_text(f'weights "table.npz"\n{LOOKUP}')
    return folder / "lookup.fg"


def inputs(n=3):
    return {"x": np.arange(4 * n, dtype=np.float32).reshape(n, 4), "ids": np.arange(n) % 7 - 2}


def check_lookup(outputs, n=3):
    x, ids = inputs(n).values()
    expected = {"y": x * TABLE[ids] + 1, "large": ids + 2**40}
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(np.asarray(outputs[name]), array, strict=True)
