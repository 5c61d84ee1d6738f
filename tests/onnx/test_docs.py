"""The docs' tables of operators say what the importer does."""

import re
from collections import defaultdict
from pathlib import Path

from onnx import defs

from fusec.compiler.onnx.definitions import NEWEST_OPSET, definition
from fusec.compiler.onnx.errors import Unsupported
from fusec.compiler.onnx.operators import OPERATORS

PAGE = Path(__file__).parents[2] / "docs/onnx.md"


def rows():
    """For the operators of the installed `onnx`, up to the newest opset that the page covers."""
    opset, found = min(NEWEST_OPSET, defs.onnx_opset_version()), defaultdict(set)
    for name in {each.name for each in defs.get_all_schemas() if defs.has(each.name, opset)}:
        try:
            if definition("", name, opset):
                row = "ONNX's own function bodies"
            else:
                row = OPERATORS[name].__module__.rpartition(".")[2] if name != "If" else "branches"
        except Unsupported as reason:
            row = str(reason)
        found[row].add(name)
    return found


def test_the_tables_list_every_operator_in_its_row():
    section = PAGE.read_text().partition("## Operators")[2].partition("###")[0]
    listed = {
        title: {name for name in names.split(", ") if defs.has(name)}
        for title, names in re.findall(r"^\| (.+) \| (.+) \|$", section, re.MULTILINE)
    }
    assert {title: names for title, names in listed.items() if names} == rows()
