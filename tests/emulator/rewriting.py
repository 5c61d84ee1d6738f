"""Turns preprocessed CUDA C++ into C++ for the machine, line for line."""

import re

from fusec import FusecError
from tests.emulator import ptx

ENTRY_PREFIX = "emu_entry_"

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_ASM = re.compile(rf"{_STRING}|\b(?P<asm>asm|__asm__)\s*(?:volatile|__volatile__)?\s*\(")
_TOKEN = re.compile(rf"{_STRING}|[():]")
_DYNAMIC_SHARED = re.compile(
    r"extern\s+__shared__\s+(?:__align__\(\d+\)\s+)?(?P<type>[\w ]+?)\s+(?P<name>\w+)\[\]"
)
_KERNEL = re.compile(
    r"__global__\s+(?:void\s+)?(?:__launch_bounds__\((?P<bounds>[^)]*)\)\s*)?(?:void\s+)?"
    r"(?P<name>\w+)\s*\("
)
_INPUT_TYPES = {"h": "emu::u16", "r": "emu::u32", "l": "emu::u64", "f": "float", "d": "double"}


def rewrite(text, arch):
    pieces, position = [], 0
    for match in _ASM.finditer(text):
        if match["asm"]:
            sections, end = _sections(text, match.end())
            code = _statement(*sections[:3], arch).replace("\n", " ")
            pieces += [text[position : match.start()], code]
            pieces.append("\n" * text.count("\n", match.start(), end))
            position = end
    text = "".join(pieces) + text[position:]
    start = r"\g<type> *const \g<name> = (\g<type> *)(emu::window + emu::SHARED_START)"
    entries = (entry(name, name, bounds or 1024) for bounds, name in _KERNEL.findall(text))
    return _DYNAMIC_SHARED.sub(start, text) + "".join(entries)


def entry(symbol, function, bounds):
    """The line that lets a launch find a function."""
    return (
        f'extern "C" __attribute__((visibility("default"))) const emu::Entry {ENTRY_PREFIX}{symbol}'
        f" = emu::Caller<{function}>::entry({bounds});\n"
    )


def _sections(text, position):
    """Of the asm statement that opens before `position`: its strings and what is in parentheses."""
    sections, depth, opened = [[]], 0, 0
    for token in _TOKEN.finditer(text, position):
        if token[0] == "(":
            opened = opened if depth else token.start()
            depth += 1
        elif token[0] == ")":
            if not depth:
                return [*sections, [], []], token.end()
            depth -= 1
            if not depth:
                sections[-1].append(text[opened : token.end()])
        elif not depth and token[0] == ":":
            sections.append([])
        elif not depth:
            sections[-1].append(token[0][1:-1])
    raise FusecError("an asm statement does not end")


def _statement(strings, outputs, inputs, arch):
    """Outputs are used in place, because a wgmma writes them long after its statement."""
    operands, copies = outputs[1::2], []
    for constraint, value in zip(inputs[::2], inputs[1::2], strict=True):
        if constraint == "n":
            operands.append(value)
        elif kind := _INPUT_TYPES.get(constraint):
            operands.append(f"emu_operand{len(operands)}")
            copies.append(f"{kind} {operands[-1]} = ({kind}){value}; ")
        else:
            raise FusecError(f"the emulator does not know the constraint '{constraint}'")
    code = ptx.translate(re.sub(r"\\[nt]", " ", "".join(strings)), operands, arch)
    return f"do {{ {''.join(copies)}{code} }} while (0)"
