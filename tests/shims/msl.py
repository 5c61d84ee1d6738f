"""Reads the Metal Shading Language without Metal: to check it, and to run it as C++."""

import re
import subprocess
from typing import NamedTuple

from fusec import FusecError
from tests import toolchains
from tests.emulator.rewriting import entry
from tests.shims.building import HERE, library

SLOTS = 31
LOCAL_BYTES = 32 << 10

_HEADER = "#include <metal_stdlib>"
_KERNEL = re.compile(
    r"\[\[max_total_threads_per_threadgroup\((\d+)\)\]\]\s*kernel void (\w+)\((.*?)\) \{(.*?)^\}",
    re.DOTALL | re.MULTILINE,
)
_SLOT = re.compile(r"\[\[buffer\((\d+)\)\]\]")
_ARRAY = re.compile(r"alignas\((\d+)\) threadgroup (\w+) (\w+)\[(\d+)\];")
_GLOBAL_INPUT = re.compile(r"^uint (\w+) \[\[(\w+)\]\];", re.MULTILINE)
_INPUTS = {
    "thread_index_in_threadgroup": "emu::thread_index.x",
    "threadgroup_position_in_grid": "emu::block_index.x",
}
_BYTES = {"char": 1, "short": 2, "int": 4, "float": 4, "long": 8}

_PROSE = re.compile(r'//.*|/\*(?s:.*?)\*/|"[^"\n]*"')
_TYPE = r"(?:u?(?:char|short|int|long)|float|half|bool|index_t|atomic_int)\d?"
_POINTER = re.compile(rf"(?:\w+ +)*\b{_TYPE} *(?:const *)?[*&]")
_SPACE = re.compile(r"\b(?:device|constant|threadgroup|thread)\b")
_ABSENT = re.compile(r"\b(?:double|long long|goto|restrict|\d+[uU]?(?:ll|LL))\b")


class Interface(NamedTuple):
    threads: int
    slots: set[int]
    local_bytes: int


def interfaces(text):
    """By the symbols of the kernels."""
    return {
        symbol: Interface(
            int(threads),
            {*map(int, _SLOT.findall(parameters))},
            _place_arrays(body)[1],
        )
        for threads, symbol, parameters, body in _KERNEL.findall(text)
    }


def check(text):
    """Refuses much of what Metal would, and a C++ compiler would not."""
    code = _PROSE.sub(" ", text)
    if found := _ABSENT.search(code):
        raise FusecError(f"Metal has no `{found[0]}`")
    # To OpenCL, a pointer with no address space is generic.
    for pointer in _POINTER.findall(code):
        if not _SPACE.search(pointer):
            raise FusecError(f"`{pointer}` has no address space")
    for symbol, each in interfaces(code).items():
        if max(each.slots) >= SLOTS:
            raise FusecError(f"{symbol} has more than {SLOTS} buffers")
        if each.local_bytes > LOCAL_BYTES:
            raise FusecError(f"{symbol} has {each.local_bytes} bytes of threadgroup memory")
    command = [
        *(toolchains.program("clang", "clang"), "-xclcpp", "-fsyntax-only", "-cl-no-stdinc"),
        *("-Wno-everything", "-Wc++11-narrowing", "-Werror=double-promotion"),
        *("-include", HERE / "metal.h", "-"),
    ]
    result = subprocess.run(command, input=_bare(text), capture_output=True, text=True)
    if result.returncode:
        raise FusecError(f"clang refuses the text:\n{result.stderr[:4000]}")


def build(text):
    """A library whose kernels take one address for each slot."""
    return library(_bare(text), "metal.h", [], _as_cpp)


def _bare(text):
    assert _HEADER in text
    return text.replace(_HEADER, "")


def _place_arrays(body):
    """Puts them in the machine's guarded memory, and tells how much they take."""
    end = 0

    def place(match):
        nonlocal end
        alignment, type, name, size = match.groups()
        start = end + -end % int(alignment)
        end = start + int(size) * _BYTES[type.removeprefix("u")]
        return f"{type} *const {name} = ({type} *)(emu::window + emu::SHARED_START + {start});"

    return _ARRAY.sub(place, body), end


def _as_cpp(text):
    callers = []

    def translate(match):
        threads, symbol, parameters, body = match.groups()
        arguments = (f"slot{slot}" for slot in _SLOT.findall(parameters))
        slots = ", ".join(f"emu::Binding slot{slot}" for slot in range(SLOTS))
        callers.append(f"void emu_{symbol}({slots}) {{ {symbol}({', '.join(arguments)}); }}\n")
        callers.append(entry(symbol, f"emu_{symbol}", threads))
        return f"\nvoid {symbol}({_SLOT.sub('', parameters)}) {{{_place_arrays(body)[0]}}}"

    text = _GLOBAL_INPUT.sub(lambda x: f"static uint &{x[1]} = {_INPUTS[x[2]]};", text)
    return _KERNEL.sub(translate, text) + "".join(callers)
