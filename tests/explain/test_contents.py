"""What the page holds, without a browser."""

import re
from pathlib import Path

import pytest

from fusec.report.changes import changes
from tests.commands import invoke
from tests.explain.pages import HOSTILE, contents_of, page_of, write_fg, write_onnx


def levels(contents, kernel):
    return {name: contents["texts"][n] for name, n in contents["kernels"][kernel]["levels"].items()}


def test_a_line_leads_to_its_own_kernels_and_a_call_to_those_of_the_function():
    files = contents_of(page_of(write_fg()))["files"]
    found = {x["name"]: {n: ids for n, (_, ids) in enumerate(x["lines"], 1) if ids} for x in files}
    assert found == {"net.fg": {3: [0], 4: [0], 5: [1]}, "layers.fg": {2: [0, 1]}}


@pytest.mark.parametrize(
    ("options", "source", "assembly"),
    [
        ("--arch x86-64-v3", "define void @", "retq"),
        ("--arch aarch64", "define void @", "ret"),
        ("-t cuda --arch sm_80", "__global__", ".entry"),
        ("-t metal", "kernel void", "There is no assembly"),
    ],
)
def test_each_kernel_has_its_own_text_at_every_level(options, source, assembly):
    contents = contents_of(page_of(f"{write_fg()} {options}"))
    scan, rest = levels(contents, 0), levels(contents, 1)
    assert list(scan) == ["graph", "fused", "kernel", "source", "asm"]
    assert [("graph.scan" in x["graph"], "scan" in x["fused"]) for x in (scan, rest)] == [
        (True, True),
        (False, False),
    ]
    own, other = (re.search(r"func.func @(\w+)", each["kernel"])[1] for each in (scan, rest))
    assert source in scan["source"] and own in scan["source"]
    assert assembly in scan["asm"] and other not in scan["asm"]


def test_an_output_with_the_name_of_an_input_is_another_tensor():
    Path("g.fg").write_text("graph g(x: f32[9]) {\n y = cumsum(x)\n x = y + x\n return x, y\n}")
    assert contents_of(page_of("g.fg"))["reads"] == [[], [0], [0, 1], [2], [1]]


def test_the_steps_of_a_split_operation_count_as_one():
    Path("g.fg").write_text("graph g(x: f32[16777216]) { return sum(x) }")
    contents = contents_of(page_of("g.fg"))
    assert (len(contents["kernels"]), contents["operations"]) == (2, 1)


def test_stablehlo_is_one_kernel():
    contents = contents_of(page_of(f"{write_fg()} -t stablehlo"))
    assert list(levels(contents, 0)) == ["graph", "source", "asm"]
    assert (contents["roof"], contents["arena"]) == (None, [])


def test_the_arena_holds_what_passes_between_kernels():
    contents = contents_of(page_of(f"{write_fg()} --dim n=5 -O0"))
    tensors = contents["arena"]
    assert [(x["first"], x["last"], x["bytes"]) for x in tensors] == [
        (n, n + 1, 1280) for n in range(5)
    ]
    assert [x["offset"] for x in tensors] == [0, 1280, 0, 1280, 0]
    assert contents["arenaBytes"] == 2560


def test_a_pass_shows_only_what_it_changed():
    Path("g.fg").write_text("graph g(x: f32[8]) {\n  unused = -x\n  return exp(x) * x\n}")
    dce, cse, *_ = contents_of(page_of("g.fg"))["passes"]
    ((kind, text),) = (run for run in dce["changes"] if run[0] != "same")
    assert kind == "removed" and text.startswith("%unused = ")
    assert cse["changes"] == []


def test_a_changed_operation_is_compared_line_by_line():
    same = [f"%s{n} = op" for n in range(9)]
    found = changes([*same, "%a = op {\n  one\n}"], [*same, "%a = op {\n  two\n}"])
    assert [kind for kind, _ in found] == ["same", "skipped", "same", "removed", "added", "same"]
    assert found[1][1] == "6" and found[3:5] == [("removed", "  one"), ("added", "  two")]


def test_names_cannot_leave_the_data():
    page = page_of(write_onnx(HOSTILE))
    assert contents_of(page)["name"] == HOSTILE
    assert (page.read_text().count("<script"), page.read_text().count("<img")) == (2, 0)


def test_what_it_refuses():
    invoke(f"compile {write_fg()}")
    assert "lacks" in invoke("explain net.fgx --html page.html", status=1).stderr
    assert "would overwrite" in invoke("explain net.fg --html layers.fg", status=1).stderr
    assert "no/page.html" in invoke("explain net.fg --html no/page.html", status=1).stderr
