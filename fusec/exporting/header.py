"""Fills in model.h."""

import re
from collections.abc import Sequence
from importlib import resources
from string import Template

from fusec.dtypes import DType
from fusec.exporting.names import dim_members, members, printable
from fusec.runtime.host import MAX_THREADS
from fusec.runtime.plan import Argument, NativeCode, Plan

_FLOATS = {DType.F32: "float", DType.F64: "double", DType.F16: "uint16_t", DType.BF16: "uint16_t"}


def most_axes(plan: Plan) -> int:
    """C has no empty array."""
    return max([1, *(len(each.sizes) for each in (*plan.inputs, *plan.outputs))])


def header_text(plan: Plan, code: NativeCode, name: str) -> str:
    template = resources.files("fusec.exporting").joinpath("model.h").read_text("utf-8")
    dims = [f"int64_t {member};" for member in dim_members(plan.dims)]
    return Template(template).substitute(
        name=name,
        NAME=name.upper(),
        graph=_commented(plan.name),
        triple=_commented(code.triple),
        features=_commented(" ".join(code.features)) or "the baseline",
        most_threads=MAX_THREADS,
        most_axes=most_axes(plan),
        requirements=_requirements(plan),
        dims=_fields(dims, plan.dims),
        inputs=_pointers(plan.inputs, "input", "const "),
        outputs=_pointers(plan.outputs, "output", ""),
        shapes=_shapes(plan, name),
    )


def _requirements(plan: Plan) -> str:
    messages = dict.fromkeys(each.message for each in plan.requirements)
    lines = "".join(f" *   {_commented(message)}\n" for message in messages)
    return f" The model refuses some, saying:\n{lines}" if lines else ""


def _pointers(arguments: Sequence[Argument], role: str, qualifier: str) -> str:
    names = members([each.name for each in arguments], role)
    declarations = [
        f"{qualifier}{_element(each.dtype)} *{member};"
        for each, member in zip(arguments, names, strict=True)
    ]
    return _fields(declarations, list(map(str, arguments)))


def _shapes(plan: Plan, name: str) -> str:
    lines: list[str] = []
    for role, arguments in (("input", plan.inputs), ("output", plan.outputs)):
        if names := members([each.name for each in arguments], role):
            fields = (f"    struct {name}_shape {member};" for member in names)
            lines += "  struct {", *fields, f"  }} {role}s;"
    return "\n".join(lines) or _fields([], [])


def _fields(declarations: Sequence[str], comments: Sequence[str]) -> str:
    if not declarations:
        return "  char unused; /* There are none, so NULL may stand for this struct. */"
    width = max(map(len, declarations))
    pairs = zip(declarations, comments, strict=True)
    return "\n".join(f"  {field:{width}} /* {_commented(text)} */" for field, text in pairs)


def _element(dtype: DType) -> str:
    if dtype.is_integer:
        return f"{'u' if dtype.is_unsigned else ''}int{8 * dtype.bytes}_t"
    return "bool" if dtype is DType.BOOL else _FLOATS[dtype]


def _commented(text: str) -> str:
    """Breaks up what would start or end a comment, or be a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", printable(text))
