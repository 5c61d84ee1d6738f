"""Cuts a module's assembly into its functions."""

import re
from collections.abc import Mapping
from itertools import pairwise

_START = re.compile(
    r"""^(?:
        (?!L(?:BB|CPI|func_|JTI|tmp))([A-Za-z_][\w.]*):  # LLVM's, but for Mach-O's local labels
      | [.a-z ]*\.(?:entry|func)\ (?:\(.*?\)\ )?(\w+)\(  # PTX
      | //\ (\w+)$  # SPIR-V, a module for each kernel
    )""",
    re.MULTILINE | re.VERBOSE,
)
_END = re.compile(r"^\.?Lfunc_end|^\t// \.globl", re.MULTILINE)
_WORD = re.compile(r"[A-Za-z_][\w.]*")


def functions_in(assembly: str) -> dict[str, str]:
    starts = list(_START.finditer(assembly))
    ends = (end for _, end in pairwise([*(each.start() for each in starts), len(assembly)]))
    texts = (assembly[each.start() : end] for each, end in zip(starts, ends, strict=True))
    names = ("".join(each.groups("")) for each in starts)
    return {name: _END.split(text)[0].rstrip() for name, text in zip(names, texts, strict=True)}


def with_callees(symbol: str, functions: Mapping[str, str]) -> str:
    """Mach-O puts an underscore before each name."""
    names = [name for name in (symbol, f"_{symbol}") if name in functions][:1]
    for name in names:
        words = dict.fromkeys(_WORD.findall(functions[name]))
        names += [word for word in words if word in functions and word not in names]
    return "\n\n".join(functions[name] for name in names)
