"""Statements, scopes, imports and the spelling of source text."""

import re
from pathlib import Path

import numpy as np
import pytest

from fusec.compiler import fg
from fusec.compiler.fg.builtins import builtin_scope
from fusec.compiler.fg.loader import standard_library
from fusec.dialects import graph
from fusec.dialects.locations import lines_in, origins
from fusec.errors import FusecError
from tests.frontend.programs import build, normal, run

PRELUDE = """
const BASE = 10
const SIZES = [BASE, BASE * 2]
fn later(x) { return scaled(x) }
fn scaled(x, by=2, plus=by) { return x * by + plus }
fn both(x) { return x, x + 1 }
fn twice(f, x) { return f(f(x)) }
fn first_above(items, limit) {
  for item in items { if item > limit { return item } }
  return -1
}
fn gelu(x) { return 7 }
"""

BODIES = {
    "n = 0; for i in 0..4 { n += i }; return n, i": [6, 3],
    "n = 0; for i in 3..1 { n = 9 } return n": [0],
    "n = 1; for i in 1..2 + 1 { for j in 0..i { n *= 2 } }; return n": [8],
    "n = 0; for a, b in [[1, 2], [3, 4]] { n = n + a * b }; return n": [14],
    "if BASE < 5 { n = 1 } else if BASE < 50 { n = 2 } else { n = 3 }; return n": [2],
    "if false {\n  n = 1\n}\n\nelse\n{\n  n = 2\n}\nreturn n": [2],
    "return 1 if BASE > 3 and not BASE > 30 else unknown": [1],
    "return true or unknown, 0 < 1 < 1, None == None, [1, 2] == [1, 2]": [True, False, True, True],
    "return later(1), scaled(1, 3), scaled(plus=0, x=5)": [4, 6, 10],
    "a, b = both(3); a, b = b, a; c, = [5]; return a, b, c": [4, 3, 5],
    "return twice(scaled, 1), twice(abs, -2), first_above(SIZES, 10)": [10, 2, 20],
    "return [i * i for i in 0..4][1:] + [0] * 2, len(SIZES), SIZES[-1]": [1, 4, 9, 0, 0, 2, 20],
    "sum = sum([1, 2]); return sum + sum([3, 4])": [10],
    "weights = 2; graph = 3; return weights * graph": [6],
    "const K = 3; BASE = K; return BASE, SIZES[0]": [3, 10],
    "return gelu(0), relu(-3), sigmoid(0), int(2.9), minimum(3, 4)": [7, 0, 0.5, 2, 3],
    "return 0x10, 1_000, .5, 5., 25e-2, 2 ** 100 // 2 ** 99, -7 // 2": [
        16,
        1000,
        0.5,
        5,
        0.25,
        2,
        -4,
    ],
    "return ~true, ~5, 1 / 0, round(2.5)": [False, -6, np.inf, 2],
    """i = 2; return "a.{i + 1}.{{b}}\\"" == 'a.3.' + '{{b}}"', "{f32}#{[i]}" == "f32#[2]" """: [
        True,
        True,
    ],
}


@pytest.mark.parametrize("body", BODIES)
def test_body_returns(body):
    outputs = run(f"{PRELUDE}graph g() {{\n{body}\n}}")
    assert [each.item() for each in outputs.values()] == BODIES[body]


@pytest.mark.parametrize(
    ("returned", "names"),
    [
        ("x, y", ["x", "y"]),
        ("(y, -x)", ["y", "output1"]),
        ("y, y", ["y", "output1"]),
        ("-x, output0", ["output0_", "output0"]),
        ("top_k(x, 1), y", ["output0", "output1", "y"]),
    ],
)
def test_output_names(returned, names):
    module, _ = build(f"graph g(x: f32[2]) {{ y = x * x; output0 = y; return {returned} }}")
    assert list(graph.outputs_of(graph.model_of(module))) == names


def test_operations_know_where_they_were_written():
    module, _ = build(
        "fn f(x) {\n  return x @ x\n}\ngraph g(x: f32[2, 2]) {\n  return gelu(f(x)) - x.T\n}"
    )
    ops = list(graph.model_of(module).body.block.ops)[:-1]
    assert list(dict.fromkeys(str(origins(op.location)[0]) for op in ops)) == [
        "matmul at test.fg:2:12",
        "gelu at test.fg:5:10",
        "transpose at test.fg:5:25",
        "sub at test.fg:5:21",
    ]


PLAIN = """# Scales rows.
fn f(x, by=2) {
  return x * by
}
graph g(x: f32[n, 2], y: f32[n, 2]) {
  return f(x[:, ::-1], by=3), concat([x, y])
}
"""

SPELLINGS = {
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + PLAIN,
    "tabs": PLAIN.replace(" ", "\t"),
    "trailing commas": PLAIN.replace("]", ",]").replace(")", ",)"),
    "no final newline": PLAIN.rstrip(),
    "comment at the very end": PLAIN + "# fin",
    "non-ASCII comments": PLAIN.replace("\n", ' # größe ≤ 日本語 \u2028 ( " {\n'),
    "lines broken in brackets": PLAIN.replace("(", "(\n").replace("[", "[ # why\n\n"),
    "braces on their own lines": PLAIN.replace(" {", "\n{"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_changes_nothing(spelling, tmp_path):
    path = tmp_path / "model.fg"
    path.write_bytes(SPELLINGS[spelling].encode())
    for source in (fg.read(path), fg.parse(SPELLINGS[spelling])):
        assert str(fg.build(source)[0]) == str(build(PLAIN)[0])


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_imports_are_relative_to_the_importing_file(tmp_path, monkeypatch):
    main = 'import "lib/a.fg"\nimport "lib/b.fg"\nfn b() { return 0 }\n'
    main += "graph g(x: f32[N]) { return a() + b() + N + len(x) }"
    library = {
        "lib/a.fg": 'import "b.fg"\nfn a() { return b() * 10 }\ngraph unused() { return 0 }',
        "lib/b.fg": "const N = 3\nfn b() { return N }",
    }
    write(tmp_path, {"main.fg": main, **library})
    from_file = fg.build(fg.read(tmp_path / "main.fg"))[0]
    assert "value = 36" in str(from_file)
    monkeypatch.chdir(tmp_path)
    assert str(fg.build(fg.parse(main))[0]) == str(from_file)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, r"main.fg:1:8: error: cannot read .*a.fg: No such file"),
        (
            {"a.fg": 'import "main.fg"'},
            r"a.fg:1:8: error: .*cycle: .*main.fg -> .*a.fg -> .*main.fg",
        ),
        ({"a.fg": "\nfn f( {"}, r"a.fg:2:7: error: '\{' has no matching"),
        ({"a.fg": "const K = 1", "b.fg": "const K = 2"}, r"b.fg:1:7: error: 'K' is defined twice"),
        (
            {"a.fg": 'import "0.fg"'} | {f"{n}.fg": f'import "{n + 1}.fg"' for n in range(40)},
            "imports nest deeper than the limit of 32",
        ),
    ],
)
def test_wrong_imports(files, message, tmp_path):
    write(tmp_path, {"main.fg": 'import "a.fg"\nimport "b.fg"\ngraph g() { return 1 }', **files})
    with pytest.raises(FusecError, match=message):
        fg.build(fg.read(tmp_path / "main.fg"))


def test_a_file_that_is_not_text(tmp_path):
    (tmp_path / "model.fg").write_bytes(b"\x80\xff\x00")
    with pytest.raises(FusecError, match="it is not UTF-8 text"):
        fg.read(tmp_path / "model.fg")


REFERENCE = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")


def test_the_reference_names_everything_in_scope():
    names = {*builtin_scope(None).names, *(each.name for each in standard_library().declarations)}
    public = {name for name in names if not name.startswith("_")}
    assert public <= set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", REFERENCE))))


def test_the_first_example_of_the_reference_runs():
    weights = {f"layer.{i}.weight": normal(384, 384) for i in range(6)}
    weights |= {f"layer.{i}.bias": normal(384) for i in range(6)}
    outputs = run(REFERENCE.split("```")[1], weights, x=normal(2, 3, 384), keep=normal(2, 3) > 0)
    assert {name: y.shape for name, y in outputs.items()} == {"x": (2, 3, 384), "pooled": (2, 384)}


def test_an_operation_is_located_in_the_calls_that_led_to_it():
    text = (
        "fn f(x) { return relu(x) }\nfn h(x) { return f(x) }\ngraph g(x: f32[2]) { return -h(x) }"
    )
    *_, inner, outer, _ = graph.model_of(build(text)[0]).body.block.ops
    assert [line for _, line in lines_in(inner.location)] == [1, 2, 3]
    assert [line for _, line in lines_in(outer.location)] == [3]
