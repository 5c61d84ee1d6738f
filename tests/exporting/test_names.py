"""Whatever users call things, the header compiles and the messages keep their text."""

import re
from dataclasses import replace

import pytest

import fusec
from fusec import FusecError
from fusec.dtypes import DType
from fusec.exporting import export
from fusec.exporting.names import library_name, members
from tests.exporting.building import ARGUMENT, REQUIREMENT, STRICT, Loaded, needs, output_of
from tests.runtime import plans

MEMBERS = {
    "input.1": "input_1",
    "a*/b": "a_b_2",
    "a/*b": "a_b_4",
    "a.b.3": "a_b_3",
    "a_b": "a_b",
    "int": "int_2",
    "int_": "int_",
    "class": "class_",
    "EOF": "eof",
    "I": "i",
    "errno": "errno_",
    "linux": "linux_",
    "int64_t": "int64_t_",
    "odd_shape": "odd_shape",
    "__x__": "x",
    "495": "input_495",
    "Größe": "gro_e",
    "été": "ete",
    "入力": "input",
    "出力": "input_2",
    "": "input_3",
    "what??/": "what",
    'line\nbreak\0"\\': "line_break",
    "\u202e${name}%n\udcff": "name_n",
}


def test_members():
    assert members(list(MEMBERS), "input") == list(MEMBERS.values())


@needs("cc", "gcc", "g++")
def test_odd_names_stay_text(tmp_path):
    b = plans.Builder("(past + seq)", "%s*/", "N", "n")
    types = list(DType)
    for position, name in enumerate(MEMBERS):
        b.input(name, types[position % len(types)], *b.dims)
        b.output(name, "f32", 0)
    b.require(("add", "n", -1), 'at mod\udcffèle */ "%d\n.fg:3: too small\\')
    library = export(replace(b.plan(), name="Odd */ 100%"), tmp_path, "odd")

    uses = "".join(f"inputs.{member} = 0; " for member in MEMBERS.values())
    headers = "".join(f"#include <{x}.h>\n" for x in ("complex", "errno", "math", "stdio", "odd"))
    program = tmp_path / "program.c"
    program.write_text(f"{headers}odd_inputs inputs;\nint main(void) {{ {uses} return 0; }}\n")
    for language in ("c99", "gnu11", "c++11"):
        compiler = "g++" if "++" in language else "gcc"
        output_of(compiler, f"-std={language}", *STRICT, "-fsyntax-only", f"-I{tmp_path}", program)
    assert "/* 入力: " in library.header.read_text("utf-8")

    loaded = Loaded(library)
    model, nothing = loaded.model(), [None] * len(MEMBERS)
    message = (
        'at mod\\udcffèle */ "%d\\n.fg:3: too small\\ '
        "(in 'Odd */ 100%' with (past + seq)=1, %s*/=2, N=3, n=0)"
    )
    assert loaded.run(model, [1, 2, 3, 0], nothing, nothing) == (REQUIREMENT, message)
    assert loaded.run(model, [1] * 4, nothing, nothing) == (ARGUMENT, "input 'input.1' is NULL")


@needs("cc", "gcc", "g++")
def test_a_model_with_nothing_has_a_valid_header(tmp_path):
    header = export(plans.Builder().plan(), tmp_path, "fusec").header
    for compiler, language in (("gcc", "c99"), ("g++", "c++11")):
        output_of(compiler, f"-std={language}", *STRICT, "-fsyntax-only", header)


@pytest.mark.parametrize(
    ("graph", "name"),
    [
        ("torch-jit.Export", "torch_jit_export"),
        ("../3d", "model_3d"),
        ("", "model"),
        ("m", "m_model"),
    ],
)
def test_the_default_name(graph, name):
    assert library_name(replace(plans.add_bias(), name=graph), None) == name


@pytest.mark.parametrize("name", ["", "3d", "a-b", "../x", "_x", "é", "x\n", "m", "stdint", 3])
def test_bad_names_are_refused(name, tmp_path):
    with pytest.raises(FusecError, match="name"):
        export(plans.add_bias(), tmp_path, name)
    assert list(tmp_path.iterdir()) == []


def test_a_dimension_that_is_a_formula_says_so(tmp_path):
    text = "graph g(x: f32[past + seq], y: f32[past, 2 * m], z: f32[n - 1]) { return -x, -y, -z }"
    fusec.export(fusec.compile(fusec.parse(text)), tmp_path)
    found = re.findall(r"int64_t (\w+); +/\*", (tmp_path / "g.h").read_text())
    assert {"past_plus_seq", "past", "m_times_2", "n_minus_1"} <= set(found)
